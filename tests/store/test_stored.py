"""A stored log by offset, its seals, its index, and the whole log over an engine's tail."""

import gzip
import json
import os
import pickle
import shutil
import threading
from codecs import BOM_UTF8

import pytest

from nest_fast.errors import LogFormatError
from nest_fast.io.locks import locked
from nest_fast.io.zstd import zstd
from nest_fast.store import index
from nest_fast.store.excerpts import excerpt_of_key, gathered
from nest_fast.store.segment import stated_offset
from nest_fast.store.stored import StoredLog
from nest_fast.store.whole import WholeLog
from tests.runtime.figures import echo, said

KEYS = [None, "é", *(f"k{number}" for number in range(38))]


@pytest.fixture(autouse=True)
def small(monkeypatch):
    for name, value in {
        "index.BLOCK_TUPLES": 4,
        "index.BUCKET_ENTRIES": 8,
        "index.UNINDEXED_TUPLES": 10,
        "index.RUN_TUPLES": 50,
        "stored.PAGE_TUPLES": 70,
        "packing.FRAME_BYTES": 700,
    }.items():
        monkeypatch.setattr(f"nest_fast.store.{name}", value)
    monkeypatch.setattr(os, "fdatasync", lambda _: None, raising=False)
    monkeypatch.setattr(os, "fsync", lambda _: None)


def facts(count=100, value="v"):
    return [
        said({"offset": number, "text": value * (number % 7 * 30)}, KEYS[number * 7 % 40]) for number in range(count)
    ]


def write(nest, path, facts, **options):
    with nest.Machine(echo(nest), store=path, resume=True, **options) as machine:
        machine.feed(facts)
    return machine.log


def respaced(lines):
    spelled = (json.dumps(dict(reversed(json.loads(line).items()))).encode() for line in lines.splitlines())
    return BOM_UTF8 + b"\r\n" + b"\r\n\n \n".join(spelled)


@pytest.fixture(
    params=[bytes, respaced, gzip.compress, zstd.compress, None], ids=["plain", "foreign", "gzip", "zstd", "folder"]
)
def saved(request, nest, core, tmp_path):
    path = tmp_path / "run.jsonl"
    log = write(nest, path, facts(), segment_bytes=None if request.param else 5000)
    if request.param:
        path.write_bytes(request.param(path.read_bytes()))
    return StoredLog(core, path), log


def test_any_stretch_is_loaded_from_any_kind_of_log(saved):
    stored, log = saved
    assert (stored.start, stored.stop) == (0, len(log))
    for start in (*range(0, len(log), 7), len(log) - 1, len(log)):
        loaded = stored.load(start, start + 3)
        assert (loaded.start, loaded.to_jsonl()) == (start, log[start : start + 3].to_jsonl())
    assert stored.load(200) == log[200:]
    assert stored.load() == log


def test_a_line_that_is_torn_after_an_offset_in_its_data_states_none():
    assert stated_offset(b'{"kind":"domain.fact","payload":{"data":{"a":1,"offset":7}') is None


def test_damage_is_named_by_its_line_however_it_is_reached(nest, core, tmp_path):
    lines = write(nest, tmp_path / "run.jsonl", facts()).to_jsonl().splitlines(keepends=True)
    lines[150] = b"damaged\n"
    (tmp_path / "run.jsonl").write_bytes(b"".join(lines))
    for stretch in [(140, 160), (150, 151), (149, None)]:
        with pytest.raises(LogFormatError) as caught:
            StoredLog(core, tmp_path / "run.jsonl").load(*stretch)
        assert caught.value.line == 151


def test_the_whole_log_is_the_same_over_any_tail(nest, saved, tmp_path):
    stored, log = saved
    tails = [stored.load(170)]
    whole = WholeLog(lambda: stored, lambda: tails[-1])
    assert isinstance(whole, nest.Log)
    for start in (170, len(log)):
        tails.append(stored.load(start))
        assert (whole.start, whole.stop, len(whole), whole.wire_size) == (0, len(log), len(log), log.wire_size)
        assert whole == log == whole
        assert [whole[at] for at in (0, 169, 170, -1, -len(log))] == [log[at] for at in (0, 169, 170, -1, 0)]
        for part in (slice(5, 9), slice(160, 180), slice(-3, None), slice(9, 5), slice(200, 100, -33)):
            assert whole[part].to_jsonl() == log[part].to_jsonl()
        for filters in (
            {"key": "k3"},
            {"key": [None, "é"], "fact_type": "heard"},
            {"key": "none"},
            {"fact_type": "said"},
        ):
            assert whole.select(**filters).to_jsonl() == log.select(**filters).to_jsonl()
    assert whole.take([301, 3, 3, 170]) == log.take([301, 3, 3, 170])
    assert (whole.count_types(), whole.index(log[9]), whole.survey()) == (log.count_types(), 9, log.survey())
    assert next(reversed(whole)) == log[-1]
    whole.write(tmp_path / "copy.jsonl")
    assert (tmp_path / "copy.jsonl").read_bytes() == log.to_jsonl()
    for outside in (len(log), -len(log) - 1):
        with pytest.raises(IndexError):
            whole[outside]
    with pytest.raises(TypeError):
        pickle.dumps(whole)


def test_a_log_with_gaps_goes_by_offset(nest, core, tmp_path):
    log = write(nest, tmp_path / "run.jsonl", facts(20))
    excerpt = gathered(core, [log[3:5], log.take([9, 40])])
    assert (excerpt.start, excerpt.stop, len(excerpt), excerpt[9], excerpt[-1]) == (3, 41, 4, log[9], log[40])
    assert (excerpt[4:40], excerpt[::-2]) == (log.take([4, 9]), log.take([40, 4]))
    assert excerpt.columns("offset")["offset"].tolist() == [3, 4, 9, 40]
    for missing in (2, 5, 41):
        with pytest.raises(IndexError):
            excerpt[missing]
    with pytest.raises(nest.UsageError):
        core.Engine(history=excerpt)


@pytest.mark.parametrize("segment_bytes", [None, 5000])
def test_a_seal_holds_as_its_log_grows_and_for_no_other(nest, core, tmp_path, segment_bytes):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    stop = write(nest, ours, facts(), segment_bytes=segment_bytes).stop
    write(nest, theirs, facts(2, "w") + facts()[2:], segment_bytes=segment_bytes)
    seal = StoredLog(core, ours).seal(stop)
    assert StoredLog(core, ours).seal(stop + 1) is None
    assert not StoredLog(core, theirs).holds(seal, times=False)
    write(nest, ours, facts(), segments=True)
    assert StoredLog(core, ours).holds(seal)


def test_an_edit_that_the_samples_miss_breaks_a_seal(nest, core, tmp_path, monkeypatch):
    for name in ("WHOLLY_CHECKED_BYTES", "SAMPLE_BYTES", "LAST_SAMPLE_BYTES"):
        monkeypatch.setattr(f"nest_fast.store.stored.{name}", 10)
    path = tmp_path / "run.jsonl"
    stop = write(nest, path, facts()).stop
    os.utime(path, (1, 1))
    seal = StoredLog(core, path).seal(stop)
    assert StoredLog(core, shutil.copy2(path, tmp_path / "copy")).holds(seal)
    path.write_bytes(path.read_bytes().replace(b"vvv", b"www", 1))
    assert StoredLog(core, path).holds(seal, times=False)
    assert not StoredLog(core, path).holds(seal)


def found(core, path, key):
    return excerpt_of_key(StoredLog(core, path), key).select(key=key).to_jsonl()


def test_the_index_is_built_at_first_need_and_extended(nest, core, tmp_path, monkeypatch):
    path, read = tmp_path / "run.jsonl", []
    write(nest, path, facts())
    assert not (tmp_path / "run.jsonl.index").exists()
    found(core, path, "k1")
    log = write(nest, path, facts(9))
    load = StoredLog.load
    monkeypatch.setattr(StoredLog, "load", lambda *given: read.append(load(*given)) or read[-1])
    for most in (80, 45):
        read.clear()
        assert found(core, path, "k5") == log.select(key="k5").to_jsonl()
        assert sum(map(len, read)) < most


def test_an_index_that_is_cut_altered_stale_or_foreign_is_not_believed(nest, core, tmp_path):
    path, file = tmp_path / "run.jsonl", tmp_path / "run.jsonl.index"
    log = write(nest, path, facts(25))
    found(core, path, "k1")
    sound, lines = file.read_bytes(), path.read_bytes()
    flipped = (sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :] for at in range(0, len(sound), 13))
    for number, damaged in enumerate([*flipped, *(sound[:at] for at in range(0, len(sound), 97))]):
        file.write_bytes(damaged)
        key = KEYS[number * 7 % 40]
        assert found(core, path, key) == log.select(key=key).to_jsonl()
    for other in (lines.replace(b'"k5"', b'"k6"'), log[:40].to_jsonl()):
        file.write_bytes(sound)
        path.write_bytes(other)
        assert found(core, path, "k6") == nest.read_log(path).select(key="k6").to_jsonl()


def test_a_reader_that_cannot_write_the_index_scans(nest, core, tmp_path):
    path, file = tmp_path / "run.jsonl", tmp_path / "run.jsonl.index"
    expected = write(nest, path, facts()).select(key="k5").to_jsonl()
    with locked(str(file), os.O_CREAT):
        assert found(core, path, "k5") == expected
    assert not file.read_bytes()
    file.unlink()
    file.mkdir()  # which stops the superuser too, as a read-only folder does not
    assert found(core, path, "k5") == expected


@pytest.mark.parametrize("segment_bytes", [None, 3000])
def test_two_readers_beside_a_live_writer(nest, core, tmp_path, segment_bytes):
    path, seen, done = tmp_path / "run.jsonl", [], threading.Event()

    def read():
        while not done.is_set():
            least = machine.store.acknowledged
            try:
                seen.append((least, found(core, path, "k5")))
            except Exception as error:
                seen.append((least, error))

    with nest.Machine(echo(nest), store=path, segment_bytes=segment_bytes) as machine:
        readers = [threading.Thread(target=read) for _ in range(2)]
        for reader in readers:
            reader.start()
        for number, fact in enumerate(facts(120)):
            machine.settle([fact])
            while len(seen) < number // 4:
                done.wait(0.001)
        done.set()
        for reader in readers:
            reader.join()
    for least, lines in seen:
        assert machine.log.select(key="k5").to_jsonl().startswith(lines)
        assert lines.startswith(machine.log[:least].select(key="k5").to_jsonl())


def test_keys_with_one_hash_are_told_apart(nest, core, tmp_path):
    assert index.hash_of("plumless") == index.hash_of("buckeroo")
    log = write(nest, tmp_path / "run", [said(1, "plumless"), *facts(), said(2, "buckeroo")])
    assert found(core, tmp_path / "run", "buckeroo") == log[-3:].to_jsonl()
