"""Finding and listing the lowest of a cloud's scores, in passes that have no branch to mispredict."""

import numpy as np

from .runtime import Array, kernel

_GUESSES = 12  # then bisection, which bounds the passes whatever the scores are

# Eight marks are one word. A multiplication gathers them into a byte, and another adds them up.
_ONES, _GATHER, _TOP_BYTE = np.uint64(0x0101010101010101), np.uint64(0x0102040810204080), np.uint64(56)
_SET_BITS = np.array([sorted(range(8), key=lambda bit: ~byte >> bit & 1) for byte in range(256)], np.uint8)


@kernel()
def _count_up_to(scores: Array, limit: np.int32) -> int:
    count = np.int32(0)
    for i in range(len(scores)):
        count = np.int32(count + (scores[i] <= limit))
    return int(count)


@kernel()
def _cut_off(scores: Array, count: int) -> tuple[np.int32, int]:
    """A limit that `count` scores reach, 1 or more, and by how many those that equal it overshoot the count.

    It searches by false position, in the Illinois variant, where each try is one vectorised pass.
    """
    least = most = scores[0]
    for i in range(len(scores)):
        least, most = min(least, scores[i]), max(most, scores[i])
    low, high, surplus = least - 1, np.int64(most), len(scores) - count
    short, over, side, tries = float(count), float(surplus), 0, 0
    while surplus > 0 and high - low > 1:
        share = short / (short + over) if tries < _GUESSES else 0.5
        middle = min(max(low + int(share * (high - low)), low + 1), high - 1)
        excess = _count_up_to(scores, np.int32(middle)) - count
        if excess >= 0:
            high, surplus, over, short, side = middle, excess, float(excess), short / 2 if side > 0 else short, 1
        else:
            low, short, over, side = middle, float(-excess), over / 2 if side < 0 else over, -1
        tries += 1
    return np.int32(high), surplus


@kernel()
def mark_lowest_of(scores: Array, count: int, marks: Array) -> int:
    """Marks the `count` lowest of int32 `scores`, ties to the lowest index. Returns a score that none exceeds."""
    if count <= 0 or len(scores) == 0:
        marks[:] = False
        return 0
    limit, surplus = _cut_off(scores, min(count, len(scores)))
    for i in range(len(scores)):
        marks[i] = scores[i] <= limit
    at = len(scores)
    while surplus > 0:
        at -= 1
        tie = scores[np.uint64(at)] == limit
        marks[np.uint64(at)] &= not tie
        surplus -= tie
    return int(limit)


@kernel()
def list_marked(marks: Array, out: Array) -> int:
    """Starts `out`, which is as long as `marks`, with the marked rows, and may spoil the rest. Returns their number."""
    whole, count = len(marks) // 8, 0
    words = marks[: 8 * whole].view(np.uint64)
    for word in range(whole):
        flags = words[word] & _ONES
        byte = flags * _GATHER >> _TOP_BYTE
        for slot in range(8):
            out[np.uint64(count + slot)] = 8 * word + _SET_BITS[byte, slot]
        count += int(np.int64(flags * _ONES >> _TOP_BYTE))
    for i in range(8 * whole, len(marks)):
        out[count] = i
        count += marks[i]
    return count
