"""Every constant that shapes the fusion center's results, in one record: `TUNING`.

A deviation is a standard deviation, and a step is the usual time between rounds. A memory is the
share of an old value that outlasts one update. A prior's weight is in samples.
"""

from typing import NamedTuple


class _Fit(NamedTuple):
    fewest_rounds: int = 8  # for a full fit; fewer are only sketched from their moments
    sketched_rounds: int = 32  # without history, the rounds until the first full fit
    sketch_readings: int = 40  # a patch with fewer is sketched from the whole network's moments
    most_rounds: int = 20_000  # of history that are kept,
    most_cells: int = 2_000_000  # or fewer in a large network,
    least_kept: int = 1000  # but at least this many
    longest_gap: int = 6  # steps; a longer break is cut to this
    fast_steps: float = 2.0  # the fast layer's time scale
    slow_histories: float = 0.75  # the slow layer's, in lengths of the history,
    slow_steps: float = 50.0  # and at least this
    sketch_steps: tuple[float, ...] = (1000, 12, 2)  # the three time scales of a sketch
    guess_share: float = 0.3  # of a total variance, that a part of it is guessed at; and its weight
    curvatures: tuple[float, ...] = (1e-6, 0.5, 1.5, 4.0, 10.0, 25.0)  # of the warps tried
    curvature_penalty: float = 0.01  # nats a reading, for each unit of log(1 + curvature)
    own_spread: float = 0.8  # the weight of a sensor's variance against the patch's, for the warp
    curvature_share: float = 0.6  # of the likeliest, which is too strong for a squared error
    lengths: tuple[float, ...] = (0.04, 0.12, 0.35, 1.0)  # of the kernels, in patch extents
    length_shares: tuple[float, ...] = (0.12, 0.25, 0.35, 0.3)  # their first variances,
    nugget_share: float = 0.3  # and that of a sensor alone
    step_powers: tuple[float, float] = (0.8, 0.45)  # that damp a step on a variance, on a factor
    gain_step: tuple[float, float] = (0.7, 0.2)  # a scale's share of Newton's step, and its limit
    cycle_shrinkage: tuple[float, float] = (3.0, 2.4)  # James and Stein's: common, for each sensor
    across_floors: float = 0.2  # the first share of each kernel that passes through floors
    weight_prior: float = 0.2  # keeps a variance from vanishing on thin evidence
    noisiness_priors: tuple[float, float] = (3, 8)  # hold the nuggets of sensors, layers alike
    gain_priors: tuple[float, float] = (8, 80)  # the same for their scales
    least_strength: float = 0.25  # samples a sensor that the smooth form is always worth
    strength_share: float = 0.5  # of the worth that the evidence gives that form
    refining_prior: float = 0.3  # samples a sensor, added to each band's weight
    passes: int = 5  # of stochastic EM,
    gap_passes: int = 6  # and more, times the share of gaps
    steps: int = 4  # on the smooth form in each pass
    refinements: tuple[int, int] = (3, 5)  # steps beyond that form: before the last draw, after it
    sweeps: int = 15  # of conjugate gradients, to fill the gaps
    horizon_prior: float = 30.0  # the weight of the model against its errors over long lags
    horizon_margin: float = 1.25  # on the variance of those errors, which were seen in the fit
    refit_rounds: float = 2.0  # the wait until a refit, in rounds so far,
    refit_full_rounds: float = 3.0  # plus this many for each full round of history
    renewal_rounds: int = 9  # that a renewal of all the patches' sketches is spread over
    replayed_rounds: int = 100  # that a new filter is run over,
    replayed_readings: int = 30  # or fewer if they hold this many readings a sensor


class _Adaptation(NamedTuple):
    volatility_memory: float = 0.9
    largest_misfit: float = 20.0  # of one round, as a factor on the volatility
    sudden_readings: float = 30.0  # with many more, one round sets the volatility
    volatilities: tuple[float, float] = (1e-4, 1e12)  # the least and greatest
    least_blurred: float = 0.8  # volatility, while silent sensors' estimates stand in for readings
    noise_scales: tuple[float, float] = (0.2, 10.0)  # the least and greatest
    sensor_memory: float = 0.85  # of a sensor's volatility, at each of its readings
    sensor_fade: float = 0.98  # the power that takes it toward 1 in each round
    largest_square: float = 15.0  # of a residual, for that volatility
    sensor_power: float = 0.15  # of that volatility, which scales the sensor's noise
    correction_memory: float = 0.95
    correction_share: float = 0.25  # of the corrections' covariance, added to the noise
    persistence_memory: float = 0.98
    persistence_prior: float = 10.0
    persistences: tuple[float, float] = (-1.0, 6.0)  # the least and greatest
    persistence_powers: tuple[float, ...] = (0.5, 0.5, 0.0, -0.5)  # slow, middle, fast, white
    first_width: float = 2.2  # deviations in half a 95% interval
    widths: tuple[float, float] = (1.9, 3.0)  # the least and greatest
    miss_rate: float = 0.04  # that the width is steered to
    width_rate: float = 0.3  # deviations that it moves if every reading misses
    width_prior: float = 15.0
    largest_step: float = 2.0  # deviations that one residual adds to a run of one sign
    run_allowance: float = 0.5  # and those that are taken off again
    biased_run: float = 1.2  # the run past which an interval takes in the sensor's last error


class _Faults(NamedTuple):
    odd: float = 3.5  # deviations given all else, past which a reading counts for less
    shifted_run: float = 6.0  # a run of residuals past which a sensor's level has shifted
    shift_share: float = 0.5
    surprising: float = 4.0  # deviations past which it is polled again at once
    wild: float = 7.0  # past which it is withheld,
    still_wild: float = 4.0  # until it is back within this
    lone_doubt: float = 4.0  # on the variance that a round's only reading is judged by
    twin_margin: float = 0.25  # ranges outside the history's, past which a shared value is wild
    brief_streak: int = 3  # readings, up to which the senders of such a value recover together
    outvoting: float = 0.25  # the share of wild sensors past which one or two readings are believed
    event: float = 4.0  # deviations given the past alone, past which it may be in an event
    neighbours: int = 6  # that may bear an event out,
    alike: tuple[float, float] = (0.3, 3.0)  # by moving this many times as far
    event_nugget: float = 0.02  # of the bump in covariance that makes room for it
    largest_event: float = 100.0  # in ranges of the whole history
    fence: float = 4.0  # ranges beyond what most sensors read, past which nothing is learnt
    agreement: float = 5.0  # unless the nearest sensor's excess is within this factor
    lone_fence: float = 3.0  # the same fence for departures from the round's median,
    fence_rounds: int = 24  # in a history of at least this many rounds
    lasting: float = 6.0  # deviations of those, past which a history's end is not fitted
    noise_pairs: int = 6  # of successive readings, that can show a sensor to be mostly noise
    own_level: float = 2.0  # ranges off the others, past which a sensor's median is set apart
    relapse: float = 0.1  # the chance a round that a change ends, over its readings squared
    recheck_share: float = 0.125  # of a new offset's square, that a poll near it is worth
    change_memory: float = 0.7  # of the variance of a wild sensor's changes
    stuck_evidence: float = 12.0  # nats against a run of equal readings
    least_chance: float = 0.02  # of a repeat
    repeat_memory: float = 0.9  # of the network's share of repeats
    repeat_prior: float = 10.0  # the weight of the network's share of repeats in a sensor's own
    calm_repeats: float = 5.0  # the most that a calm spell raises the odds of a repeat
    cache_run: int = 3  # equal readings that are enough if many sensors stop at once
    cache_steps: float = 15.0  # that a patch has heard nothing new, once most of it is stuck


class _Polls(NamedTuple):
    first: int = 6  # the fewest readings that say how much a field varies
    first_roots: float = 2.0  # or this many times the root of the number of sensors
    margin: float = 1.2  # on the variance that a stated error is judged by,
    tail: float = 8.0  # plus this over the root of the number of unread sensors,
    tail_rounds: float = 3.0  # which is halved after so many rounds
    checks: int = 3  # the fewest that test a fitted model, when an error is stated
    sensors_a_check: int = 8  # but no more than one in so many sensors
    check_prior: float = 2.0  # the weight of the model against them
    young_rounds: float = 3.0  # over the rounds seen, the share added to a model's variance
    horizon: float = 2.0  # steps ahead that a poll should also help,
    lookahead: float = 1.2  # and the weight on errors then
    impatience: float = 1.5  # the appeal that a sensor gains by its waiting limit
    refit_growth: float = 1.25  # of a first round's readings, at which its kernels are refitted
    reused_readings: int = 32  # from which those kernels also serve the estimates
    patch_share: float = 1.5  # of an even share of the polls, the most that a patch offers,
    spare: int = 3  # and this many more


class _Kriging(NamedTuple):
    lengths: tuple[float, ...] = (0.04, 0.08, 0.16, 0.32, 0.64, 1.5)  # in network extents
    likeliest_length: float = 0.45
    smooth_penalty: float = 0.6  # nats against Matern 3/2, beside 1/2
    nuggets: tuple[float, ...] = (0.001, 0.03, 0.12, 0.5)  # over the sill
    curvatures: tuple[float, ...] = (1e-6, 2.0, 8.0)
    curvature_chances: tuple[float, ...] = (0.7, 0.2, 0.1)
    ellipses: tuple[tuple[float, int], ...] = ((2.0, 4), (4.0, 6))  # elongation, directions
    directed_readings: int = 16  # from which ellipses are tried
    widths: tuple[float, ...] = (2, 5, 10)  # half an interval is a + b/f + c/f^2 deviations
    direction_penalty: float = 3.0  # nats against an ellipse, where a map takes a single kernel
    lone_size: float = 10.0  # with one reading, the deviation is about half of it or of this
    plan_length: float = 0.3  # of the kernel that the very first polls are planned on,
    plan_nugget: float = 0.15  # and its nugget
    plan_prior: float = 12.0  # over the readings, the share added to a planned variance
    least_freedom: int = 3  # readings beyond one a floor, to say how much a floor varies


class _Trend(NamedTuple):
    steps: float = 24.0  # the time scale of its means
    swing_margin: float = 1.5  # on the swings, whose mean lags a rough spell


class _Drift(NamedTuple):
    least_size: float = 0.4  # of a drift, in deviations of the sensor's own history
    deviations: float = 4.0  # and in those of its level's departure from the others
    origin_share: float = 0.25  # of the fitted rounds, that show where a sensor began
    origin_deviations: float = 4.0  # of the sensors' moves since then, past which one has drifted,
    origin_size: float = 1.0  # if that is also this many deviations of a typical history
    most_usual: float = 3.0  # times the median sensor's, the most that its deviation counts as
    fewest_rounds: int = 100  # that the model must have been fitted to
    erratic_noise: float = 5.0  # in the median sensor's steps: white noise that is wild,
    erratic_step: float = 20.0  # and steps of any kind


class _Locating(NamedTuple):
    rounds: int = 2000  # the latest, that sensors without a position are compared on
    fewest_readings: int = 4  # that a sensor needs for that
    lags: tuple[tuple[int, float], ...] = ((0, 0.2), (1, 0.4), (4, 0.4))  # of changes; weights
    neighbours: int = 4  # the most similar sensors, that paths lead through
    axes: int = 12  # of the inferred positions
    placed_share: float = 0.4  # of the sensors, from which the given positions are kept
    sharpness: float = 12.0  # of a placed sensor's pull, in nats over the correlation


class _Bounds(NamedTuple):
    fewest_ties: int = 10  # readings at one extreme that show a bound,
    tied_share: float = 0.025  # and their least share
    approach: float = 0.25  # deviations within which the readings must come to 0 or 100


class _Coupling(NamedTuple):
    starved: int = 4  # a patch with fewer readings hears from the others
    rounds: int = 500  # that the patches' correlation is found from,
    lag: int = 1  # by their changes over this many
    usual: float = 0.6  # correlation beforehand,
    prior: float = 3.0  # and its weight
    unheard_margin: float = 0.35  # the share added to the intervals of a patch with no reading
    least_variance: float = 0.5  # the least share of its level's variance that a patch keeps


class Tuning(NamedTuple):
    """The constants, by the part of the engine that uses them."""

    fit: _Fit = _Fit()
    adaptation: _Adaptation = _Adaptation()
    faults: _Faults = _Faults()
    trend: _Trend = _Trend()
    drift: _Drift = _Drift()
    locating: _Locating = _Locating()
    bounds: _Bounds = _Bounds()
    coupling: _Coupling = _Coupling()
    polls: _Polls = _Polls()
    kriging: _Kriging = _Kriging()


TUNING = Tuning()
