"""The former home of `motewise._runtime.formatting`."""

from motewise._runtime.formatting import cell_text, counted, duration, joined, number, percent
from motewise._runtime.formatting import with_unit as with_unit

__all__ = ["cell_text", "counted", "duration", "joined", "number", "percent"]
