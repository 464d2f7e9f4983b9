"""Segments that are moved away, read there, and put back."""

import shutil
from unittest import mock

import pytest

from nest_fast.errors import UsageError
from nest_fast.store import archive as archiving
from nest_fast.store.stored import StoredLog
from nest_fast.store.whole import WholeLog
from tests.runtime.figures import Custom, job, jobs
from tests.store.test_segments import names, unpacked


def started(nest, folder, count=20):
    machine = nest.Machine(jobs(nest), store=folder, segment_bytes=1000, controllers=[Custom()], sync=False)
    machine.feed(map(job, range(count)))
    return machine


def archive(core, folder, to, covered):
    with mock.patch.object(archiving, "keep_stand_in", return_value=covered):
        return archiving.archive(core, folder, to)


def test_a_running_machine_goes_on_and_the_parts_make_the_log(nest, core, tmp_path):
    folder, old = tmp_path / "log", tmp_path / "far" / "old"
    with started(nest, folder) as machine:
        seal = StoredLog(core, folder).seal(40)
        moved = archive(core, folder, old, 40)
        assert (moved.start, 30 < moved.stop < 40, moved.segments) == (0, True, len(names(old)))
        assert StoredLog(core, folder).holds(seal)
        assert archive(core, folder, old, 40) == (0, moved.stop, moved.stop)
        machine.feed(map(job, range(20, 30)))
        start = archive(core, folder, old, 90).stop
    log = machine.log
    assert (nest.read_log(old), nest.read_log(folder)) == (log[:start], log[start:])
    whole = WholeLog(lambda: StoredLog(core, folder), lambda: StoredLog(core, folder).load(100))
    assert (whole.start, whole[:], whole.select(key=["k1", "k23"])) == (start, log[start:], log.select(key="k23"))
    with pytest.raises(IndexError, match=f"starts at offset {start}"):
        whole[start - 1]
    with pytest.raises(UsageError, match="is an archive"):
        nest.Machine.resume(old)
    for path in list(old.iterdir()):
        shutil.move(path, folder / path.name)
    assert nest.Machine.resume(folder, jobs(nest)).log == log
    assert unpacked(folder) == log.to_jsonl()


def test_readings_say_which_part_they_saw(nest, core, tmp_path):
    with started(nest, tmp_path / "log") as machine:
        machine.settle([job(19)])
    for covered in range(50, 70, 3):  # so that some answer's intention is gone
        start = archive(core, tmp_path / "log", tmp_path / "old", covered).stop
        assert nest.verify(tmp_path / "log") == []
    summary = nest.summarize(tmp_path / "log")
    assert (summary.start, summary.tuples, summary.to_dict()["start"]) == (start, len(machine.log) - start, start)
    assert f"from offset {start}" in summary.headline()
    assert summary.absorbed == nest.summarize(tmp_path / "log", key="k19").absorbed == 1
    assert nest.digest(tmp_path / "log").summary == summary


def test_what_is_refused(nest, core, tmp_path):
    ours, theirs, old = tmp_path / "ours", tmp_path / "theirs", tmp_path / "old"
    started(nest, ours).close()
    started(nest, theirs).close()
    nest.Machine(store=tmp_path / "file").close()
    archive(core, theirs, old, 30)
    before = names(ours)
    for folder, to, words in [
        (ours, old, "another log"),
        (ours, theirs, "another log"),
        (ours, ours / "old", "outside"),
        (tmp_path / "file", old, "convert it"),
        (old, tmp_path / "older", "not a machine's"),
    ]:
        with pytest.raises(UsageError, match=words):
            archive(core, folder, to, 30)
    assert names(ours) == before
    shutil.copy(old / names(old)[0], old / names(theirs)[0])
    with pytest.raises(UsageError, match="other tuples"):
        archive(core, theirs, old, 60)


def test_readings_see_the_work_that_was_opened_in_the_archive(nest, tmp_path):
    """Also after a second round; and neither a key that the cut divides nor a late fact passes for open work."""
    pair = {"id": "pair", "strategy": "deterministic", "condition": "a != null && b != null"}
    pair["wind"] = {"collect": [{"as": each, "match": each, "reduce": "latest"} for each in "ab"]}
    ship = {
        "id": "ship",
        "on": "pair",
        "action": "operator",
        "service": {"instruction": "do", "emit": {"writes": "out"}},
    }
    inputs = [{"id": each, "writes": each} for each in "ab"]
    document = {"pipeline": "p", "inputs": inputs, "knots": [pair], "descriptors": [ship], "closes": ["out"]}
    asks = Custom()
    folder, whole = tmp_path / "log", nest.Machine(nest.load_pipeline(document), controllers=[asks])
    with nest.Machine(whole.pipeline, store=folder, segment_bytes=700, controllers=[asks]) as machine:
        for round_ in "xy":
            keys = [f"{round_}{number}" for number in range(6)]
            facts = [nest.fact("a", {}, key) for key in (f"waits {round_}", *keys)]
            facts += [nest.fact("b", {}, key) for key in keys]
            for each in (whole, machine):
                each.feed(facts)
            assert machine.archive(tmp_path / "old").segments
            if round_ == "x":
                for each in (whole, machine):
                    each.run([nest.fact("a", {}, "unanswered"), nest.fact("b", {}, "unanswered")])
                    each.engine.next_claim()
        for each in (whole, machine):
            each.feed([nest.fact("a", {}, "x0"), nest.fact("b", {}, "waits y")])
    for key in (..., "waits x", "x0", "unanswered"):
        ours, theirs = nest.summarize(folder, key=key), nest.summarize(whole.log, key=key)
        assert ours.start > whole.unanswered[0].offset
        assert ours._replace(start=0, tuples=theirs.tuples) == theirs
    assert [(each.state, each.key) for each in nest.summarize(folder).open] == [("waiting", "waits x"), ("late", "x0")]
    assert nest.digest(folder).summary == nest.summarize(folder)
