"""`Machine.resume`: the unbroken run's log, no repeated effect, and never part of a batch."""

import gzip
import json
import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from nest_fast.controllers.publication import publish, reasoning
from nest_fast.rules.envelope import fact
from tests.conformance.test_cases import each_case, returning, settled_log
from tests.controllers.figures import go, winding
from tests.runtime.figures import REQUEST, Custom, done, echo, echo_document, host, hybrid, job, jobs, knot, said


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fdatasync", lambda _: None, raising=False)
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


def crashed(path, size, *, side_file=True):
    """A copy of a log that is still open, as a crash after `size` bytes would leave it."""
    folder = path.parent / "crashed"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / path.name).write_bytes(path.read_bytes()[:size])
    if side_file:
        shutil.copy(f"{path}.batches", folder)
    return folder / path.name


def left_unanswered(nest, path, numbers=(1, 2)):
    with nest.Machine(jobs(nest), store=path) as machine:
        machine.settle(map(job, numbers))


@each_case
def test_a_resume_between_every_two_settles_gives_the_unbroken_log(nest, case, path):
    functions = {name: returning(result) for name, result in (case["services"] or {}).items()}
    controllers = [] if case["services"] is None else [nest.InferenceStub(), nest.FunctionHost(functions)]
    path.touch()
    for seeds in case["settles"]:
        with nest.Machine.resume(path, controllers=controllers) as machine:
            assert machine.recovery[:2] == (None, 0)
            machine.settle(seeds)
    assert path.read_bytes() == settled_log(nest, case).to_jsonl()


def test_a_cut_in_any_line_keeps_whole_calls_and_recomputes_the_rest(nest, path):
    pipeline = echo(nest)
    with nest.Machine(pipeline, store=path) as machine:
        calls = [(0, 2)]  # where each call's seeds end, in bytes, and the log's length after it
        for seeds in ([said("é")], [said(1), said(2, "other")], [said(3)]):
            new = machine.settle(seeds)
            calls.append((machine.log[: new[len(seeds)].offset].wire_size - 1, len(machine.log)))
        whole = path.read_bytes()
        newlines = [at for at, byte in enumerate(whole) if byte == ord("\n")]
        for size in [0, 1, whole.index("é".encode()) + 1, *(at + step for at in newlines for step in (-1, 0, 1, 2))]:
            copy = crashed(path, size)
            with nest.Machine.resume(copy, pipeline) as resumed:
                length = max(length for end, length in calls if end <= size)
                assert copy.read_bytes() == resumed.log.to_jsonl() == machine.log[:length].to_jsonl(), size
            if kept_in := resumed.recovery.set_aside:
                with open(kept_in, "rb") as kept:
                    assert whole[:size].endswith(kept.read())


@pytest.mark.parametrize("side_file", [True, False])
def test_half_of_an_unfold_never_counts_as_an_answer(nest, path, side_file):
    pipeline, controllers = hybrid(nest)
    with nest.Machine(pipeline, controllers=controllers, store=path) as machine:
        machine.settle(pipeline.facts(REQUEST, "k"))
        sown = [each.offset for each in machine.log if "emittedBy" in (each.data or each.payload)]
        for length in range(sown[0] + 1, sown[-1] + 2):
            copy = crashed(path, machine.log[:length].wire_size, side_file=side_file)
            with nest.Machine.resume(copy, pipeline, controllers=controllers) as resumed:
                cut = length <= sown[-1]
                assert [each.fact_type for each in resumed.recovery.unanswered] == ["service.request"] * cut
                assert (len(resumed.log) == sown[0]) == cut
                resumed.discharge_again()
                resumed.settle()
            assert copy.read_bytes() == path.read_bytes()


def test_an_answer_without_its_reasoning_is_a_cut_batch(nest, path):
    controller = Custom(lambda asked: publish(asked, {}) + reasoning(asked, "why"))
    with nest.Machine(jobs(nest), controllers=[controller], store=path) as machine:
        machine.settle([job(1)])
        with nest.Machine.resume(crashed(path, machine.log[:-1].wire_size)) as resumed:
            assert (done(resumed.log), len(resumed.recovery.unanswered)) == ([], 1)


def test_a_note_from_before_a_resume_cuts_nothing_after_it(nest, path):
    with nest.Machine(echo(nest), store=path) as machine:
        machine.settle([said()] * 9)
        copy = crashed(path, machine.log[:3].wire_size)
    resumed = nest.Machine.resume(copy)
    resumed.settle([said()])
    del resumed  # dropped, as by a second crash
    with nest.Machine.resume(copy) as again:
        assert len(again.log) == 5


def test_a_cut_batch_is_found_by_whatever_link_the_log_is_named(nest, path):
    (link := path.with_name("current.jsonl")).symlink_to(path)
    nest.Machine(store=link).settle([said()] * 3)  # dropped, as by a crash
    path.write_bytes(path.read_bytes().splitlines(keepends=True)[0])
    with nest.Machine.resume(path) as resumed:
        assert len(resumed.log) == 0


def test_the_notes_of_another_log_cut_nothing(nest, path):
    with nest.Machine(store=path) as machine:
        machine.settle([said()] * 9)
        copy = crashed(path, 0)
    nest.Machine().run([said("other")] * 2).write(copy, overwrite=True)
    with nest.Machine.resume(copy) as resumed:
        assert len(resumed.log) == 2


def test_an_intention_that_the_crash_cut_off_is_discharged_once(nest, path):
    with nest.Machine(jobs(nest), store=path) as machine:
        machine.settle([job(1)])
        copy = crashed(path, machine.log.wire_size - 20)
    with nest.Machine.resume(copy, controllers=host(nest), unanswered="fail") as resumed:
        assert (resumed.recovery.recomputed, resumed.recovery.unanswered, resumed.settled) == (1, [], False)
        resumed.discharge_again()
        assert done(resumed.settle()) == ["k1"]


@pytest.mark.parametrize(
    ("policy", "types"), [("keep", []), ("discharge", ["job.done"] * 2), ("fail", ["service.failed"] * 2)]
)
def test_unanswered_intentions_are_listed_and_touched_only_on_request(nest, path, policy, types):
    left_unanswered(nest, path)
    with nest.Machine.resume(path, jobs(nest), controllers=host(nest), unanswered=policy) as machine:
        machine.settle()
        assert [each.key for each in machine.recovery.unanswered] == ["k1", "k2"]
        assert [each.fact_type for each in machine.log[8:]] == types
    assert not nest.verify(nest.read_log(path))


def test_each_unanswered_intention_can_have_its_own_fate(nest, path):
    left_unanswered(nest, path)
    with nest.Machine.resume(path, controllers=host(nest)) as machine:
        first, second = machine.unanswered
        machine.discharge_again([second])
        machine.discharge_again([second])
        assert machine.fail_unanswered([first], "gone")[0].data["reason"] == "gone"
        assert done(machine.settle()) == ["k2"]
        with pytest.raises(nest.UsageError, match="no unanswered intention"):
            machine.discharge_again([first])


def test_a_winding_intention_is_discharged_again(nest, path):
    with nest.Machine(store=path) as machine:
        machine.settle([*winding(), go()])
    with nest.Machine.resume(path, controllers=[nest.InferenceStub()], unanswered="discharge") as machine:
        assert machine.log[-1].fact_type == "inference.response"


def test_discharging_again_needs_a_controller_and_a_known_policy(nest, path):
    left_unanswered(nest, path)
    with pytest.raises(nest.Defect, match="no controller answers"):
        nest.Machine.resume(path, unanswered="discharge")
    with pytest.raises(ValueError, match="'keep'"):
        nest.Machine.resume(path, unanswered="retry")
    nest.Machine.resume(path).close()


@pytest.mark.parametrize("sidecar", [True, False])
@pytest.mark.parametrize("attribute", [True, False])
def test_an_idempotency_key_survives_while_either_copy_of_the_identity_does(nest, path, sidecar, attribute):
    keys = []

    def work(scope, intention):
        keys.append(intention.idempotency_key)
        raise ValueError

    for store in (None, None, path.with_name("other.jsonl"), path):
        with pytest.raises(nest.Defect), nest.Machine(jobs(nest), controllers=host(nest, work), store=store) as machine:
            machine.settle([job(1)])
    assert len(set(keys)) == 4
    if not sidecar:
        path.with_name("run.meta.json").unlink()
    if not attribute:
        nest.read_log(path).write(path, overwrite=True)
    kept = sidecar or bool(hasattr(os, "listxattr") and "user.nest.log_id" in os.listxattr(path))
    with nest.Machine.resume(path, controllers=host(nest, work)) as machine, pytest.raises(nest.Defect):
        assert machine.recovery.identity_kept == kept
        machine.discharge_again()
        machine.settle()
    assert len(set(keys)) == (4 if kept else 5)


def test_a_backup_that_is_carried_on_gives_other_work_other_idempotency_keys(nest, path):
    told = []
    controllers = host(nest, lambda scope, intention: told.append(intention) or {})
    nest.Machine(jobs(nest), store=path).close()
    backup = path.read_bytes()
    for number in (1, 2):
        path.write_bytes(backup)
        with nest.Machine.resume(path, controllers=controllers) as machine:
            machine.settle([job(number)])
    first, second = told
    assert (first.log_identity, first.uid) == (second.log_identity, second.uid)
    assert first.idempotency_key != second.idempotency_key


def test_a_log_put_in_the_place_of_another_never_takes_its_identity(nest, path):
    def identity_of(log):
        return json.loads(log.with_suffix(".meta.json").read_text())["logId"]

    backup = path.with_name("backup.jsonl")
    left_unanswered(nest, backup)
    left_unanswered(nest, path, [3])
    if not hasattr(os, "listxattr") or "user.nest.log_id" not in os.listxattr(path):
        pytest.skip("the file system has no extended attributes")
    for suffix in (".jsonl", ".meta.json"):  # as `cp` does it, which leaves the attribute of the old file
        shutil.copyfile(backup.with_suffix(suffix), path.with_suffix(suffix))
    with nest.Machine.resume(path) as machine:
        assert (machine.recovery.identity_kept, identity_of(path)) == (True, identity_of(backup))
    left_unanswered(nest, other := path.with_name("other.jsonl"), [4])
    other.replace(path)  # as `mv` does it, which leaves the old sidecar
    with nest.Machine.resume(path) as machine:
        assert (machine.recovery.identity_kept, identity_of(path) == identity_of(backup)) == (False, False)


def without_descriptor(document):
    document["descriptors"] = []


def with_descriptor(document):
    document["descriptors"].append({"id": "more", "on": "ear", "action": "emit", "writes": "more"})


@pytest.mark.parametrize("facts", [[], [said()]])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda document: document["descriptors"][0].update(writes="new"), 'writes is "heard" in the log and "new"'),
        (lambda document: document["knots"].insert(0, knot("eye", "said")), "knot 'ear'.*knot 'eye'"),
        (without_descriptor, "lacks descriptor 'mouth'"),
        (with_descriptor, "descriptor 'more'"),
    ],
)
def test_a_changed_pipeline_is_refused_and_the_file_untouched(nest, path, change, named, facts):
    with nest.Machine(echo(nest), store=path) as machine:
        machine.settle(facts)
    path.write_bytes(before := path.read_bytes() + b'{"torn')
    change(document := echo_document())
    with pytest.raises(nest.Defect, match=named):
        nest.Machine.resume(path, nest.load_pipeline(document))
    assert path.read_bytes() == before
    nest.Machine.resume(path, echo(nest)).close()


def test_registrations_of_the_caller_after_the_records_are_no_change(nest, path):
    with nest.Machine(echo(nest), store=path) as machine:
        machine.settle(winding())
    with nest.Machine.resume(path, echo(nest)) as resumed:
        assert resumed.log == machine.log


def test_a_log_that_this_assembly_could_not_have_produced_is_refused(nest, path):
    with nest.Machine(echo(nest), store=path) as machine:
        machine.settle([said("before")])
    path.write_bytes(path.read_bytes().replace(b"before", b"after", 1))
    with pytest.raises(nest.Defect, match="offset 3"):
        nest.Machine.resume(path)


def test_a_log_that_ends_before_its_fault_gains_it_and_resumes(nest, path):
    with nest.Machine(echo(nest), store=path) as machine, pytest.raises(nest.Defect):
        machine.settle([said(json.loads("[" * 126 + "]" * 126))])
    machine.log[:-1].write(path, overwrite=True)
    with nest.Machine.resume(path, echo(nest)) as resumed:
        assert (resumed.log, [fault.key for fault in resumed.recovery.faults]) == (machine.log, ["k"])
        assert len(resumed.settle([said()])) == 3


@pytest.mark.parametrize("segments", [False, True])
def test_what_a_power_cut_left_unwritten_is_set_aside_and_other_damage_is_not(nest, path, segments):
    def damaged(facts, filler=b"\0" * 512, *, is_closed=False):
        """A log of which a sector, just after the first 100 tuples, is not what was written."""
        log = Path(tempfile.mkdtemp(dir=path.parent), "log")
        with nest.Machine(jobs(nest), store=log, segments=segments) as machine:
            machine.feed(fact("other") for _ in range(98))
        start = machine.log.wire_size // 512 * 512 + 1024
        machine = nest.Machine.resume(log, jobs(nest), controllers=host(nest))
        machine.feed(facts)
        if is_closed:
            machine.close()
        lines = machine.log.to_jsonl()
        with open(next(log.glob("*.jsonl")) if segments else log, "r+b") as file:
            os.pwrite(file.fileno(), filler, start)
        return log, lines[: lines.rindex(b"\n", 0, start) + 1], len(lines)

    others = [fact("other", {"n": number}) for number in range(100)]
    log, kept, size = damaged(others)
    with nest.Machine.resume(log, jobs(nest)) as machine:
        assert machine.log.to_jsonl() == kept
        assert os.path.getsize(machine.recovery.set_aside) == size - len(kept)
    assert nest.read_log(log).to_jsonl() == kept
    for log, _, _ in (damaged(others, is_closed=True), damaged(others, b"\0" * 9), damaged([*others, job(1)])):
        with pytest.raises(nest.LogFormatError):
            nest.Machine.resume(log, jobs(nest))


def test_a_forgotten_strategy_is_refused_before_its_knot_was_ever_ready(nest, path):
    clew = SimpleNamespace(matches=lambda fact: True, wind=lambda fact: None, test=lambda: False)
    strategies = {"never": lambda knot_id, config: clew}
    record = {"kind": "sys.knot.defined", "key": None, "payload": {"id": "k", "strategy": "never", "config": {}}}
    with nest.Machine(store=path, strategies=strategies) as machine:
        machine.settle([record, said()])
    with pytest.raises(nest.Defect, match=r"unknown strategy 'never'\. Pass the strategies="):
        nest.Machine.resume(path)
    with nest.Machine.resume(path, strategies=strategies) as machine:
        assert len(machine.log) == 2


def test_processors_are_replayed(nest, path):
    def count(tuple_):
        return [fact("counted", {"at": tuple_.offset})] if tuple_.fact_type == "said" else None

    with nest.Machine(processors=[count], store=path) as machine:
        machine.settle([said()])
    with nest.Machine.resume(path, processors=[count]) as machine:
        machine.settle([said()])
    assert [each.fact_type for each in nest.read_log(path)] == ["said", "counted"] * 2


@pytest.mark.parametrize("sidecar", ["", "[]", '{"logId": 7, "tuples": 99, "pipelineRecords": []}', "\0\0"])
def test_a_foreign_log_and_sidecar_are_no_obstacle(nest, path, sidecar):
    log = nest.Machine(echo(nest)).log
    lines = [json.dumps(each.to_dict(), sort_keys=True) for each in log]
    path.write_text("\ufeff" + "\r\n\r\n".join(lines), newline="")
    path.with_name("run.meta.json").write_text(sidecar)
    with nest.Machine.resume(path, echo(nest)) as machine:
        machine.settle([said()])
    assert nest.read_log(path) == machine.log
    assert len(machine.log) == 5


def test_a_crash_while_the_sidecar_was_replaced_leaves_nothing_for_good(nest, path):
    path.touch()
    path.with_name("run.meta.tmp").write_text('{"id": ')
    nest.Machine.resume(path).close()
    assert sorted(os.listdir(path.parent)) == ["run.jsonl", "run.meta.json"]


def test_what_cannot_be_resumed_says_why(nest, path):
    with pytest.raises(FileNotFoundError):
        nest.Machine.resume(path)
    lines = nest.Machine(echo(nest)).log.to_jsonl()
    path.write_bytes(gzip.compress(lines))
    with pytest.raises(nest.UsageError, match="uncompressed"):
        nest.Machine.resume(path)
    path.write_bytes(b"damage\n" + lines)
    with pytest.raises(nest.LogFormatError, match="line 1"):
        nest.Machine.resume(path)
