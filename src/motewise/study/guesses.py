"""What a study had to assume, and how to tell it better."""

from collections.abc import Iterator

from motewise._runtime.formatting import duration, joined, number
from motewise.readings.quantities import UNNAMED
from motewise.study.radio import ASSUMED_ROUND
from motewise.study.running import Study


def guesses(study: Study) -> Iterator[str]:
    """A sentence for each input that was guessed."""
    inputs, settings = study.inputs, study.scenario.settings
    has = inputs.sensors.columns.str.startswith
    if bare := [name for name, rounds in inputs.readings.items() if not rounds.quantity.unit]:
        yield (
            f"The file gives no unit for {'the readings' if bare == [UNNAMED] else joined(bare)}, "
            "so those figures are in the file's own units. To show a unit, put it in the column's "
            "title, as in temperature (°C)."
        )
    on_change = any(rounds.on_change for rounds in inputs.readings.values())
    if study.schedule and not (inputs.log or on_change or has("deadband").any()):
        yield (
            "Each row of readings is taken to be one message now. If the sensors already "
            "report on change, give their deadband in the sensors file."
        )
    if study.schedule and settings.budget is None:
        yield "The budget is one message for every five readings (--budget)."
    if inputs.readings and study.watched.sensors.empty and not inputs.unused:
        yield "No limits were given, so none were checked (--limits)."
    if study.burst and study.burst.site and settings.alarm.reach is None:
        yield f"The reach is {study.reach:g} m, from the spacing of the sensors (--reach)."
    if study.burst and not settings.deadline:
        yield f"An alarm's message is late after {study.burst.settings.deadline:g} s (--deadline)."
    if not study.radio:
        return
    network, measured = study.radio.network, inputs.site["links"] is not None
    if network.gateways_guessed:
        middle = f"in the middle of {'each floor' if len(network.floors) > 1 else 'the site'}"
        where = f"at {joined(network.gateways.ids)}" if measured else middle
        yield f"A gateway stands {where} (--gateways)."
    if not network.radio.phy.has_range:
        yield "The collision radio takes every device to be in range (--radio)."
    elif not measured:
        yield "The radios are 802.15.4 (--radio), and their links follow from distance (--links)."
    if not study.plant:
        return
    if settings.alarm.reach is None:
        yield f"The reach is {study.reach:g} m, from the spacing of the sensors (--reach)."
    if inputs.hazards is None:
        yield "An alarm is equally likely to start anywhere among the sensors (--hazards)."
    if not study.schedule:
        yield f"Each sensor reports every {duration(ASSUMED_ROUND.total_seconds())}."
    if "battery_mah" not in {*settings.energy.model_fields_set, *inputs.sensors}:
        yield (
            f"Each battery holds {number(settings.energy.battery_mah)} mAh. The energy settings "
            "hold the other assumptions behind battery life."
        )
