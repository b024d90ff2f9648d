"""Which values in a Zigbee2MQTT message are new.

By default the bridge adds all that it last knew of a device to each of its reports, and does not
say which value the device sent.
"""

import json
import zlib
from collections.abc import Sequence
from math import inf, nan

from motewise.service.gateways.messages import Payload

_OTHERS, _HEARTBEAT_DUE = "", 0.9


def without_cached(
    payload: Payload,
    fields: Sequence[str],
    cache: str | None,
    now: float,
    polled: float | None,
    heartbeats: Sequence[float],
) -> tuple[tuple[float, ...], str]:
    """The payload's values with NaN for the repeated ones, and the device's `cache` after it.

    A changed value is new, and so is a message's only value. If nothing at all has changed, the
    device has sent one value again. That is known only if one is due: it was `polled` a moment
    ago, or its heartbeat has come.
    """
    known = json.loads(cache) if cache else {}
    given = {f: value for f, value in zip(fields, payload.values, strict=True) if value == value}
    others = zlib.crc32(payload.others.encode(errors="replace"))
    new = [field for field, value in given.items() if known.get(field, [nan])[0] != value]
    if len(given) == 1 and not payload.others:
        new = list(given)
    elif not new and known.get(_OTHERS) == others:
        beats = dict(zip(fields, heartbeats, strict=True))
        asked = -inf if polled is None else polled
        due = (
            f
            for f in given
            if known[f][1] < asked or now - known[f][1] >= _HEARTBEAT_DUE * beats[f]
        )
        new = list(due)[:1]
    known |= {field: [given[field], now] for field in new} | {_OTHERS: others}
    return tuple(given[field] if field in new else nan for field in fields), json.dumps(known)
