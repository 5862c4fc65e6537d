"""Turns a list of labels into the tensors that the file stores.

Those include the labels' index. `load` could build it, but embag/remote needs it to find a label in a few small reads.
So this is a second writer beside src/tables/labels.c, and tests/export/export.test.js holds it to that one.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .errors import ExportError
from .limits import MAX_LABEL_BYTES, MAX_LABELS

Words = NDArray[np.uint64]
Integers = NDArray[np.int64]

Labels = Sequence[str | int] | NDArray[Any] | Tensor


def is_column(values: object) -> bool:
    """Whether it holds values in an order."""
    return isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping | Set)


def plain(value: Any) -> Any:
    """A scalar of NumPy or PyTorch, or an enum of strings, as Python's own."""
    if isinstance(value, np.generic | Tensor) and value.ndim == 0:
        value = value.item()
    return str.__str__(value) if isinstance(value, str) else value  # An enum's own `str` gives its name.


def label_tensors(labels: Labels, ids: int, forgotten: Tensor | None = None) -> dict[str, Tensor]:
    """The labels and their index. `forgotten` is true for each id without a label, where `labels` must have 0."""
    is_array = isinstance(labels, np.ndarray | Tensor)
    if not is_column(labels):
        raise ExportError(f"labels must be a list in the order of the ids, got {type(labels).__name__}")
    if is_array and labels.ndim != 1:
        raise ExportError(f"labels must have one axis, got the shape {list(labels.shape)}")
    if ids > MAX_LABELS:
        raise ExportError(f"it has {ids:,} ids, and at most {MAX_LABELS:,} can have labels")
    labels = labels.tolist() if is_array else list(labels)
    if len(labels) != ids:
        raise ExportError(f"expected {ids} labels, one for each id, got {len(labels)}")

    stored, starts = _encoded(labels)
    arrays = {"labels": stored}
    flags = np.zeros(ids, np.uint8)
    if forgotten is not None:
        flags = arrays["forgotten"] = forgotten.numpy().astype(np.uint8)
    arrays["index"] = label_index(stored, starts, flags)
    return {role: torch.from_numpy(array) for role, array in arrays.items()}


def _encoded(labels: list[Any]) -> tuple[NDArray[Any], Integers | None]:
    """Integers of the first type that holds them all, or else JSON and the starts of its strings."""
    kinds = set(map(type, labels))
    if not kinds <= {str, int}:
        labels = [_checked(plain(label), at) for at, label in enumerate(labels)]
        kinds = set(map(type, labels))
    if kinds == {int}:
        with suppress(OverflowError):
            return np.array(labels, np.int64), None
        if min(labels) >= 0 and max(labels) < 2**64:
            return np.array(labels, np.uint64), None
    return as_json(list(map(str, labels)) if int in kinds else labels, "labels")


def _checked(label: object, at: int) -> str | int:
    if isinstance(label, str):
        return label
    if isinstance(label, int) and not isinstance(label, bool):
        return int(label)
    raise ExportError(f"labels[{at}] must be a string or an integer, got the {type(label).__name__} {label!r}")


def as_json(strings: list[str], subject: str) -> tuple[NDArray[np.uint8], Integers]:
    """Spelled as JSON.stringify spells it, and where each string starts."""
    # JSON escapes every newline in a string, so one can mark the place of each comma.
    text = json.dumps(strings, ensure_ascii=False, separators=("\n", ":"))
    try:
        encoded = text.encode()
    except UnicodeEncodeError:
        # To JavaScript, two adjacent halves are one character. Python's escape for a lone half is JSON's too.
        paired = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
        encoded = paired.encode("utf-8", "backslashreplace")
    if len(encoded) > MAX_LABEL_BYTES:
        raise ExportError(f"its {subject} take {len(encoded):,} bytes as JSON, and the limit is {MAX_LABEL_BYTES:,}")
    data = np.frombuffer(bytearray(encoded), np.uint8)
    commas = np.flatnonzero(data == ord("\n"))
    data[commas] = ord(",")
    return data, np.concatenate([[1], commas + 1, [len(data)]])


# The index, as docs/file-format.md specifies it


REPEATED = 1 << 25
FINGERPRINT_SHIFT = 26
MAX_PROBES = 128


def label_index(
    labels: NDArray[np.generic], starts: Integers | None, forgotten: NDArray[np.uint8]
) -> NDArray[np.uint32]:
    """`labels` are 64-bit integers, or the bytes of JSON with its `starts`."""
    count = len(forgotten)
    if starts is None:
        keys = Keys(labels, np.arange(0, 8 * count, 8), np.broadcast_to(8, count))
    else:
        keys = Keys(labels, starts, np.diff(starts) - 1)
    index = np.zeros(2 + 2 * count + 1, np.uint32)
    ids = np.flatnonzero(forgotten == 0)
    while len(ids) and not _fill(index[2:], keys, ids, int(index[1])):
        index[1] += 1
    if starts is not None:
        index = np.concatenate([index, starts.astype(np.uint32)])
    index[0] = hash_bytes(labels, hash_bytes(forgotten, hash_bytes(index[1:], 0))) % 2**32
    return index


def _fill(slots: NDArray[np.uint32], keys: Keys, ids: Integers, seed: int) -> bool:
    """Gives each key a slot, unless the seed crowds them or gives different keys one hash."""
    hashes = keys.hashes(ids, seed)
    order = np.argsort(hashes)
    hashes, ids = hashes[order], ids[order]
    is_repeat = hashes[1:] == hashes[:-1]
    if not keys.are_equal(ids[1:][is_repeat], ids[:-1][is_repeat]):
        return False
    firsts = np.flatnonzero(np.append(True, ~is_repeat))
    hashes, ids = hashes[firsts], np.minimum.reduceat(ids, firsts)

    homes = ((hashes >> 32) * len(slots) >> 32).astype(np.int64)
    places = _probed_slots(homes, len(slots))
    if (places - homes).max() >= MAX_PROBES:
        return False
    flags = np.append(is_repeat, False)[firsts] * np.uint32(REPEATED)
    slots[places % len(slots)] = hashes.astype(np.uint32) << FINGERPRINT_SHIFT | flags | (ids + 1).astype(np.uint32)
    return True


def _probed_slots(homes: Integers, size: int) -> Integers:
    """Linear probing of sorted homes, for all keys at once: each takes its home, or the slot after the key before."""
    ranks = np.arange(len(homes))
    leads = np.maximum.accumulate(homes - ranks)
    # Keys that pass the end take the first slots. Half of all slots are empty, so the push dies out before the end.
    wrapped = leads[-1] + len(homes) - size
    return np.maximum(leads, wrapped) + ranks


# Its hash, for many keys at once


# Words are hashed about this many at a time, so that every step's result stays in the cache.
CHUNK_WORDS = 2**15


def hash_bytes(data: NDArray[np.generic], seed: int) -> int:
    words = _padded(data).view("<u8")[: (data.nbytes + 7) // 8]
    total = np.array([data.nbytes], np.uint64)
    for first in range(0, len(words), CHUNK_WORDS):
        chunk = words[first : first + CHUNK_WORDS]
        total += _terms(chunk, np.arange(first, first + len(chunk)), seed).sum(keepdims=True)
    return int(_mix(total)[0])


class Keys:
    """Runs of bytes in one array, none of them empty."""

    def __init__(self, data: NDArray[np.generic], starts: Integers, lengths: Integers) -> None:
        self.starts, self.lengths = starts, lengths
        self._word_at = np.ndarray(data.nbytes, "<u8", _padded(data), strides=1)

    def hashes(self, ids: Integers, seed: int) -> Words:
        sums = [np.add.reduceat(_terms(words, places, seed), firsts) for words, places, firsts in self._chunks(ids)]
        return _mix(np.concatenate(sums) + self.lengths[ids].astype(np.uint64))

    def are_equal(self, ids: Integers, others: Integers) -> bool:
        return np.array_equal(self.lengths[ids], self.lengths[others]) and all(
            np.array_equal(left, right)
            for (left, _, _), (right, _, _) in zip(self._chunks(ids), self._chunks(others), strict=True)
        )

    def _chunks(self, ids: Integers) -> Iterator[tuple[Words, Integers, Integers]]:
        """The words of some whole keys, the place of each word in its key, and where each key begins among them."""
        ends = np.cumsum((self.lengths[ids] + 7) // 8)
        cuts = np.searchsorted(ends, np.arange(0, ends.max(initial=0), CHUNK_WORDS), side="right")
        for chunk in np.split(ids, np.unique(cuts))[1:]:
            lengths = self.lengths[chunk]
            counts = (lengths + 7) // 8
            firsts = np.cumsum(counts) - counts
            places = np.arange(counts.sum()) - np.repeat(firsts, counts)
            words = self._word_at[np.repeat(self.starts[chunk], counts) + 8 * places]
            words[firsts + counts - 1] &= ~np.uint64(0) >> (8 * (-lengths % 8)).astype(np.uint64)
            yield words, places, firsts


def _padded(data: NDArray[np.generic]) -> NDArray[np.uint8]:
    """Whole words, with zeros enough to read one from any byte of the data."""
    return np.pad(data.view(np.uint8), (0, 8 + -data.nbytes % 8))


def _terms(words: Words, places: Integers, seed: int) -> Words:
    step = _mix(np.array([seed], np.uint64) + 1) | 1
    return _mix(words + (places + 1).astype(np.uint64) * step)


def _mix(x: Words) -> Words:
    x = (x ^ x >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> 27) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> 31
