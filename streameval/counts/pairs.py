"""Two-class outcomes as a count window holds them: two bits each, truth above prediction."""

from typing import Any

import numpy as np

PAIRS_PER_WORD = 32


def pack_pairs(truth: Any, predicted: Any) -> Any:
    """As many whole words as two arrays of booleans fill."""
    words = np.empty(len(truth) // PAIRS_PER_WORD, "<u8")
    size = PAIRS_PER_WORD * len(words)
    _pack_fours(_by_fours(truth[:size]), _by_fours(predicted[:size]), words.view(np.uint8).data)
    return words.astype(np.uint64, copy=False).data


def _by_fours(flags: Any) -> Any:
    return np.require(flags.view("<u4"), np.uint32, "A").data


def _pack_fours(truth: Any, predicted: Any, packed: Any) -> None:
    if not len(truth) == len(predicted) == len(packed):
        raise ValueError("the arrays do not fill the bytes")
    low_bits = 0x0101_0101
    for i in range(len(packed)):
        four = (truth[i] & low_bits) << 1 | predicted[i] & low_bits
        four |= four >> 6
        packed[i] = (four | four >> 12) & 0xFF


def count_pairs(words: Any) -> list[int]:
    """How many of each of the four codes the words hold."""
    truths = calls = both = 0
    for start in range(0, len(words), 60):  # so few that no byte of a running sum overflows
        truth_sums = call_sums = both_sums = 0
        for i in range(start, min(start + 60, len(words))):
            truth_sums += _low_bits_by_byte(words[i] >> 1)
            call_sums += _low_bits_by_byte(words[i])
            both_sums += _low_bits_by_byte(words[i] >> 1 & words[i])
        truths += _sum_of_bytes(truth_sums)
        calls += _sum_of_bytes(call_sums)
        both += _sum_of_bytes(both_sums)
    neither = PAIRS_PER_WORD * len(words) - truths - calls + both
    return [neither, calls - both, truths - both, both]


def _low_bits_by_byte(word: int) -> int:
    """In each byte, how many of its two-bit fields have their low bit set."""
    every_fourth, nibbles = 0x1111_1111_1111_1111, 0x0F0F_0F0F_0F0F_0F0F
    word = (word & every_fourth) + (word >> 2 & every_fourth)
    return (word + (word >> 4)) & nibbles


def _sum_of_bytes(word: int) -> int:
    total = 0
    for byte in range(8):
        total += word >> 8 * byte & 0xFF
    return total
