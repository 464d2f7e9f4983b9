"""A join as the fastest things that a user could write instead, each a whole process.

    python joins.py PEER EVENTS OUT '{"fact type": "slot", ...}'

Each writes only the joined results. None keeps a log or syncs its output, and none checks more than its parser must.
All but `msgspec_loop` rely on a key having one fact of each type at most.
"""

import gc
import os
import sys
from itertools import pairwise

BLOCK_BYTES = 1 << 18  # which stays in the cache


def join_span(source, start, stop, descriptor, slots):
    """Never decodes or encodes a fact's data. Returns what still waits."""
    import msgspec

    class Payload(msgspec.Struct, gc=False):
        factType: str
        data: msgspec.Raw

    class Event(msgspec.Struct, gc=False):
        key: str
        payload: Payload

    gc.disable()
    decode, encode = msgspec.json.Decoder(Event).decode_lines, msgspec.json.Encoder().encode_lines
    waiting, whole = {}, len(slots)
    with open(source, "rb") as lines:
        lines.seek(start)
        while block := lines.read(min(BLOCK_BYTES, stop - lines.tell())):
            done = []
            for event in decode(block if block.endswith(b"\n") else block + lines.readline()):
                key, payload = event.key, event.payload
                parts = waiting.get(key)
                if parts is None:
                    parts = waiting[key] = {}
                parts[slots[payload.factType]] = payload.data
                if len(parts) == whole:
                    done.append((key, waiting.pop(key)))
            os.write(descriptor, encode(done))
    return waiting


def msgspec_loop(source, out, slots):
    join_span(source, 0, os.path.getsize(source), os.open(out, os.O_WRONLY | os.O_CREAT), slots)


def msgspec_forked(source, out, slots):
    """That loop on a part of the file for each core, and then a join of what the parts left waiting."""
    from msgspec import Raw, json

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    size, cuts, pipes = os.path.getsize(source), [0], []
    with open(source, "rb") as lines:
        for part in range(1, cores):
            cuts.append(lines.seek(size * part // cores) + len(lines.readline()))
    descriptor = os.open(out, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for start, stop in pairwise(cuts):
        reading, writing = os.pipe()
        if not os.fork():
            with open(writing, "wb") as pipe:
                pipe.write(json.encode(join_span(source, start, stop, descriptor, slots)))
            os._exit(0)
        os.close(writing)
        pipes.append(reading)
    waiting = join_span(source, cuts[-1], size, descriptor, slots)
    for reading in pipes:
        with open(reading, "rb") as pipe:
            for key, parts in json.decode(pipe.read(), type=dict[str, dict[str, Raw]]).items():
                waiting.setdefault(key, {}).update(parts)
        os.wait()
    os.write(descriptor, json.Encoder().encode_lines([each for each in waiting.items() if len(each[1]) == len(slots)]))


def duckdb_query(source, out, slots):
    import duckdb

    picks = (f"any_value(payload.data) filter (payload.factType = '{each}') as \"{slots[each]}\"" for each in slots)
    duckdb.sql(f"""set preserve_insertion_order = false;
        copy (select key, {", ".join(picks)} from read_json('{source}', format='newline_delimited',
        columns={{key: 'varchar', payload: 'struct(factType varchar, data json)'}})
        group by key having count(*) = {len(slots)}) to '{out}' (format json)""")


def polars_query(source, out, slots):
    """Its structs gain a null for each member of the other types, and a whole number may become a float."""
    import polars as pl

    events = pl.scan_ndjson(source, infer_schema_length=3000).select("key", pl.col("payload").struct.unnest()).cache()
    joined, *others = (events.filter(factType=each).select("key", pl.col("data").alias(slots[each])) for each in slots)
    for other in others:
        joined = joined.join(other, on="key")
    joined.sink_ndjson(out, maintain_order=False)


if __name__ == "__main__":
    import json

    peer, source, out, slots = sys.argv[1:]
    globals()[peer](source, out, json.loads(slots))
    os._exit(0)  # as nest-fast does: freeing memory is wasted time
