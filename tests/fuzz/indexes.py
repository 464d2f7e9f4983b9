"""The fuzz target for what is derived from a stored log: its index, and the table of a compressed segment."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from nest_fast import _core as compiled
from nest_fast.errors import LogFormatError
from nest_fast.rules.envelope import fact
from nest_fast.store import index as indexing
from nest_fast.store import packing
from nest_fast.store.excerpts import excerpt_of_key
from nest_fast.store.stored import StoredLog

KEYS = [None, "", "é", "plumless", "buckeroo", *"abcdefghijk"]  # two have one hash


def index(data):
    """The bytes choose a log's keys, and then the damage. A key's tuples are all found, or the damage is named."""
    keys, _, edits = data.partition(b"\n")
    engine = compiled.Engine()
    engine.run([fact("a", {}, KEYS[byte % len(KEYS)]) for byte in b"ab" + keys[:200]])
    sizes = {"BLOCK_TUPLES": 2, "BUCKET_ENTRIES": 4, "UNINDEXED_TUPLES": 1, "RUN_TUPLES": 16}
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.multiple(indexing, **sizes),
        patch.object(packing, "FRAME_BYTES", 500),
        patch.multiple(os, fsync=id, fdatasync=id, create=True),
    ):
        Path(folder, f"{0:020}.jsonl").write_bytes(engine.log.to_jsonl())
        packing.pack(folder, 0, folder)
        files = [Path(folder, "index"), Path(folder, f"{0:020}.jsonl.zst")]
        is_sound = True
        for at in range(0, min(len(edits), 40) + 1, 4):
            manner, high, low, byte = edits[at : at + 4].ljust(4, b"\0")
            with suppress(*[] if is_sound else [LogFormatError]):
                key = KEYS[byte % len(KEYS)]
                assert excerpt_of_key(StoredLog(compiled, folder), key).select(key=key) == engine.log.select(key=key)
            file = files[manner >> 7]
            is_sound = is_sound and file is files[0]
            content = bytearray(file.read_bytes())
            place = (high << 8 | low) % (len(content) + 1)
            if file is files[1]:
                place, manner = max(place, 4), 0  # with no magic, or cut at a frame, it would be another log
            content[place : None if manner & 1 else place + 1] = [byte]
            file.write_bytes(content)
