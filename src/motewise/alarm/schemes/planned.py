"""A fixed pattern for each device and slot, optimised offline from the floor plan."""

from typing import NamedTuple

from pydantic import Field

from motewise._runtime.arrays import Complexes, Ints
from motewise._runtime.settings import Settings
from motewise.alarm.contract import Setup
from motewise.alarm.plan.patterns import pattern_at


class PlannedSettings(Settings):
    """The plan that `planned` follows."""

    multi_channel: bool = False
    """Let a device send on several channels at once, as in the paper."""
    effort: float = Field(1.0, gt=0, le=100)
    """Time spent on the search, as a multiple of the usual."""


class Planned(NamedTuple):
    """Each device follows its row of a table, which the planner makes as `alarm plan` does.

    Parameters: the `planned` settings (`PlannedSettings`).

    Reference: it minimises the miss rate of arXiv:2407.16877, equation 8, over fixed patterns.

    >>> from motewise import compare_alarms
    >>> result = compare_alarms(schemes="planned", devices=10, alarms=3000, runs=1)
    >>> bool(result.summary["success"][0] > 0.9)
    True
    """

    patterns: Ints  # (devices, columns), as `pattern_at` reads them

    @classmethod
    def create(cls, setup: Setup) -> "Planned":
        from motewise.alarm.plan.search.planner import plan_site

        patterns = plan_site(
            setup.site,
            setup.channels,
            setup.slots,
            network=setup.network,
            every_message=setup.ack == "own",
            multi_channel=setup.options.multi_channel,
            packet_loss=setup.packet_loss,
            seed=setup.seed,
            effort=setup.options.effort,
        )
        return cls(patterns)

    def pilot(self, device: int) -> int:
        return 0

    def act(self, device: int, slot: int, context: Complexes) -> int:
        return pattern_at(self.patterns, device, slot)

    def learn(self, device: int, slot: int, context: Complexes, pattern: int, ack: bool) -> None:
        """Nothing is learnt."""
