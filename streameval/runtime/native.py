"""Stand-ins for the C definitions in native.pxd, used when the package is not compiled."""

from operator import eq as same_text
from operator import index as as_index
from struct import pack
from threading import get_ident as thread_id
from time import time as system_time

__all__ = [
    "COMPILED",
    "HOLDS_GIL",
    "as_index",
    "check_signals",
    "float_bits",
    "same_text",
    "system_time",
    "thread_id",
]

COMPILED = False
HOLDS_GIL = False  # whether code runs without a thread switch until it calls into Python


def check_signals() -> int:
    """The interpreter runs signal handlers by itself, which compiled code must ask for."""
    return 0


def float_bits(value: float) -> int:
    return int.from_bytes(pack(">d", value), "big", signed=True)
