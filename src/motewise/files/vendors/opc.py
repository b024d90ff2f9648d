"""OPC's quality codes: classic OPC's byte, and OPC UA's 32 bits."""

from collections.abc import Callable, Collection

CLASSIC_GOOD = 192
_SUBSTATUS = 0b111111
_UA_SEVERITY = 0b11 << 30


def is_bad_in_ua(code: int) -> bool:
    """Whether the top two bits say bad or uncertain. The code may be written with a sign."""
    return abs(code) > 0xFFFF and bool(code & _UA_SEVERITY)


def rule_for(codes: Collection[int]) -> Callable[[int], bool]:
    """The test for a bad code in a column that holds these. 0 is good in UA, and bad before it."""
    if any(code & ~_SUBSTATUS == CLASSIC_GOOD for code in codes):
        return lambda code: code & CLASSIC_GOOD != CLASSIC_GOOD or is_bad_in_ua(code)
    return is_bad_in_ua
