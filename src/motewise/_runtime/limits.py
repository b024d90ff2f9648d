"""The largest inputs that Motewise accepts."""

from motewise._runtime.errors import InputError

MAX_DEVICES = 100_000
MAX_FUSED_SENSORS = 20_000
MAX_CHANNELS = 16
MAX_SLOTS = 8
MAX_ROWS = 50_000_000
MAX_READING_CELLS = 200_000_000
MAX_GRID_POINTS = 16_000_000
MAX_SWEEP_RUNS = 1_000_000
MAX_EXPORTED_WEIGHTS = 20_000_000
MAX_TEST_VECTORS = 100_000
MAX_STATE_BYTES = 4 * 2**30


def require_at_most(count: int, limit: int, what: str) -> None:
    """Refuse a job that is past a limit, before any work is spent on it."""
    if count > limit:
        raise InputError(f"{count:,} {what} is more than the limit of {limit:,}")
