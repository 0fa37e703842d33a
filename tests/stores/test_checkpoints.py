"""The bytes of a checkpoint, which is built in pieces."""

import json
import random
import zlib

import pytest

from streameval.runtime.lock import Lock
from streameval.stores import checkpoints
from streameval.stores.checkpoints import decode_checkpoint, encode_checkpoint
from streameval.stores.store import TooNew


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("seed", range(10))
def test_any_arrays_come_back_as_they_were(monkeypatch, version, seed):
    rng, lock = random.Random(seed), Lock()
    monkeypatch.setattr(checkpoints, "BLOCK_BYTES", rng.choice([1, 13, 64, 100_000]))
    sizes = rng.choices([0, 1, 7, 8, 9, 300], k=seed)
    arrays = [bytes(rng.choices([0, 1, 255], [30, 1, 1], k=size)) for size in sizes]
    pieces = [lambda each=each: {"cells": each, "locked": lock.is_held_here()} for each in arrays]
    data, size = encode_checkpoint({"whole": arrays, "slices": pieces}, version, lock)
    expected = {"whole": arrays, "slices": [{"cells": each, "locked": True} for each in arrays]}
    assert decode_checkpoint(data) == (expected, size)


@pytest.mark.parametrize("version", [1, 2])
def test_the_older_versions_keep_their_layout(version):
    cells = random.Random(0).randbytes(100_000)
    plain = zlib.decompress(encode_checkpoint({"cells": cells}, version, Lock())[0])
    state, end = {"cells": {"$bytes": [0, 100_000]}}, 4 + int.from_bytes(plain[:4], "little")
    assert json.loads(plain[4:end]) == (state if version == 1 else {"version": 2, "state": state})
    assert plain[end:] == cells


def test_version_3_leaves_the_zeros_out():
    data, size = encode_checkpoint({"cells": bytes(1 << 20) + b"x"}, 3, Lock())
    assert len(zlib.decompress(data)) < size / 60


def test_a_later_version_is_refused():
    with pytest.raises(TooNew):
        decode_checkpoint(encode_checkpoint({}, 4, Lock())[0])
