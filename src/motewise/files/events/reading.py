"""From the documents of some files of JSON to one record."""

import gc
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from motewise._runtime.progress import log
from motewise.files.events.gathering import Events
from motewise.files.events.plain import Rows
from motewise.files.events.sorting import PLAIN, sort_events
from motewise.files.options import ReadOptions
from motewise.files.parsing.table import NoSuchTableError
from motewise.readings.merging import merged
from motewise.readings.record import Record


def read_events(
    blocks: Iterable[tuple[str, list[Any]]], source: str, known: Collection[str], read: ReadOptions
) -> Record:
    """The record in blocks of documents. With each comes the sensor of those that name none."""
    events, rows = Events(source, read), Rows(source)
    # Documents hold no cycles, and looking for some would take as long as parsing them.
    collects = gc.isenabled()
    gc.disable()
    try:
        for block in blocks:
            batches: defaultdict[str, tuple[list[Any], list[str]]] = defaultdict(lambda: ([], []))
            for writer, sensor, documents in sort_events(*block, events.bridge):
                held, sensors = batches[writer]
                held += documents
                sensors += [sensor] * len(documents)
            for writer, batch in batches.items():
                rows.add(*batch) if writer == PLAIN else events.add(writer, *batch)
    finally:
        if collects:
            gc.enable()
    records = [events.record()] if events.count else []
    try:
        records += [rows.record(known, read)] if rows.sensors else []
    except NoSuchTableError:
        if not records:
            raise
        log.warning(f"{source}: left out {len(rows.sensors):,} entries that are no device's event.")
    if not records:
        raise NoSuchTableError(f"{source} is empty: it has no events")
    return merged(records, source) if len(records) > 1 else records[0]
