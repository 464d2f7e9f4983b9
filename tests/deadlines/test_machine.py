"""Deadlines through `run`, `settle`, `feed` and `advance`."""

import asyncio
from datetime import UTC, datetime

import pytest

import nest_fast
from nest_fast.limits import MAX_DEPTH
from nest_fast.rules.envelope import fact
from tests.core.builders import nested
from tests.deadlines.figures import DUNNED, MINUTE, at, dunning, pipeline_of, story, unpaid, waits, window
from tests.runtime.figures import host, jobs


async def remind_later(scope):
    await asyncio.sleep(0.001)
    return {}


REMINDERS = pytest.mark.parametrize("remind", [lambda scope: {}, remind_later], ids=["plain", "async"])
WAYS = {
    "feed": lambda machine, facts: machine.feed(facts),
    "one settle": lambda machine, facts: machine.settle(facts),
    "asettle": lambda machine, facts: asyncio.run(machine.asettle(facts)),
    "a settle each": lambda machine, facts: [machine.settle([each]) for each in facts],
}


def dunner(nest, remind=lambda scope: {}, **options):
    return nest.Machine(dunning(nest), controllers=[nest.FunctionHost({"remind": remind})], **options)


def test_an_expiry_is_a_clock_fact_and_a_publication(nest):
    machine = nest.Machine(unpaid(nest))
    machine.run([fact("order", {"id": 7}, "k", at=1000)])
    assert machine.engine.next_deadline("k") == machine.log.survey().entries[0].deadline == 901_000
    assert not machine.advance(900_999)
    assert [each.payload for each in machine.advance(datetime(1970, 1, 2, tzinfo=UTC))] == [
        {"factType": "nest.clock", "data": {"knotIds": ["paid"]}, "at": 901_000},
        {
            "factType": "unpaid",
            "data": {"knotId": "paid", "understanding": {"opened": {"id": 7}}, "lacks": ["ended"]},
            "at": 901_000,
        },
    ]
    assert machine.log.survey() == machine.engine.survey() == (0, 0, 0, 0, *machine.engine.survey()[4:])
    assert not nest.verify(machine.log)


@pytest.mark.parametrize("when", [datetime(2026, 1, 1), 1.5, "2026-01-01T00:00:00Z", None, 10**18])
def test_advance_takes_only_a_time(nest, when):
    with pytest.raises(ValueError, match="time"):
        nest.Machine(unpaid(nest)).advance(when)


@pytest.mark.parametrize("way", ["run", "feed"])
@pytest.mark.parametrize(("late_ms", "is_paid"), [(-1, True), (0, False), (1, False)])
def test_a_fact_at_the_deadline_is_too_late(nest, way, late_ms, is_paid):
    machine = nest.Machine(unpaid(nest))
    getattr(machine, way)([at(0, "order"), fact("payment", {}, "k", at=15 * MINUTE + late_ms)])
    assert (bool(machine.log.select(kind="sys.knot.ready")), "unpaid 15" in story(machine.log)) == (
        is_paid,
        not is_paid,
    )


def test_time_is_per_key_and_never_goes_back(nest):
    machine = nest.Machine(unpaid(nest))
    machine.feed([at(100, "note"), at(0, "order"), at(0, "order", "other"), at(9999, "note", "far")])
    assert [machine.engine.next_deadline(key) for key in ("k", "other", "far")] == [115 * MINUTE, 15 * MINUTE, None]
    assert (machine.engine.count_deadlines(15 * MINUTE), machine.log.survey().overdue) == (1, 2)
    assert [each.key for each in machine.advance(999 * MINUTE).select(fact_type="unpaid")] == ["other", "k"]


def test_an_episode_that_was_ready_never_expires(nest):
    machine = nest.Machine(unpaid(nest, reset="never"))
    machine.feed([at(0, "order"), at(1, "payment"), at(2, "order"), at(99, "note")])
    assert story(machine.log) == ["order 0", "payment 1", "paid!", "order 2", "paid!", "note 99"]


def test_windows_are_half_open_also_for_what_other_windows_publish(nest):
    machine = nest.Machine(
        pipeline_of(nest, window("one", "note", "1m", "minute"), window("three", "minute", "3m", "sum"))
    )
    machine.feed([at(tenth / 10, "note") for tenth in range(50)])
    counts = {
        name: [each.data["understanding"]["n"] for each in machine.log.select(fact_type=name)]
        for name in ("minute", "sum")
    }
    assert counts == {"minute": [10] * 4, "sum": [3]}


@REMINDERS
@pytest.mark.parametrize("way", WAYS)
def test_each_expiry_is_settled_before_the_fact_that_passed_it(nest, remind, way):
    with dunner(nest, remind) as machine:
        WAYS[way](machine, [at(0, "order"), at(1, "order", "j"), at(30, "payment"), at(20, "payment", "j")])
    assert story(machine.log) == [*DUNNED, "payment 30"]
    assert story(machine.log, "j") == ["order 1", "unpaid 16", "late!", "reminded 16", "payment 20", "chased!"]


@REMINDERS
def test_advance_settles_each_expiry_and_passes_what_that_starts(nest, remind):
    with dunner(nest, remind, max_in_flight=2) as machine:
        machine.feed([at(0, "order", key) for key in "abcde"])
        machine.advance(60 * MINUTE)
    assert [story(machine.log, key) for key in "abcde"] == [[*DUNNED, "archived 60"]] * 5


def test_seeds_with_no_deadline_among_them_are_one_batch(nest):
    machine = nest.Machine(unpaid(nest))
    machine.run([at(0, "order"), at(1, "payment"), at(14, "note"), at(15, "order")])
    assert story(machine.log) == ["order 0", "payment 1", "note 14", "paid!", "order 15"]


def test_a_settle_first_answers_the_expiry_that_a_run_left(nest):
    machine = dunner(nest)
    machine.run([at(0, "order"), at(16, "note")])
    machine.settle([at(30, "payment")])
    assert story(machine.log)[-3:] == ["reminded 15", "lost 26", "payment 30"]


@pytest.mark.parametrize("way", ["run", "settle", "feed"])
def test_an_input_without_a_time_is_refused_and_nothing_is_committed(nest, way, tmp_path):
    machine = dunner(nest)
    machine.feed([at(0, "order")])
    before = machine.log.stop
    with pytest.raises(nest.EmissionError, match=r"emission 1 at \$\.payload\.at: .* needs a time"):
        getattr(machine, way)([at(99, "note"), fact("payment", {}, "k")])
    assert machine.log.stop == before
    (tmp_path / "facts.jsonl").write_text('{"kind":"domain.fact","key":"k","payload":{"factType":"note","data":{}}}\n')
    timeless = pipeline_of(
        nest, {**window("w", "note", "1m", "x"), "wind": {"collect": [{"as": "n", "match": "note"}]}}
    )
    with pytest.raises(nest.EmissionError, match="needs a time"):
        getattr(machine, way)(timeless.read_facts(tmp_path / "facts.jsonl"))
    assert machine.log.stop == before


def test_without_expire_a_time_changes_nothing(nest):
    logs = []
    for time in (None, 5):
        machine = nest.Machine(jobs(nest), controllers=host(nest))
        machine.feed(machine.pipeline.facts({"job": 1}, "k", at=time))
        assert not machine.advance(10**12)
        logs.append(machine.log.to_jsonl().replace(b',"at":5', b"", 1))
    assert logs[0] == logs[1]


@REMINDERS
def test_a_crash_after_any_tuple_resumes_to_the_same_bytes(nest, remind, tmp_path):
    facts = [at(0, "order"), at(70, "payment")]
    with dunner(nest, remind) as whole:
        whole.feed(facts)
    for cut in range(len(whole.pipeline.records), len(whole.log)):
        whole.log[:cut].write(path := tmp_path / f"{cut}.jsonl")
        with dunner(nest, remind, store=path, resume=True, unanswered="discharge") as resumed:
            resumed.feed(facts[len(resumed.log.select(fact_type=["order", "payment"])) :])
        assert resumed.log == whole.log


@pytest.mark.parametrize("way", ["feed", "run", "advance"])
def test_a_window_that_starts_itself_cannot_run_away(nest, way, tmp_path):
    pipeline = pipeline_of(nest, window("beat", ["note", "tick"], "1ms", "tick"))
    with nest.Machine(pipeline, loop_limit=50, store=tmp_path / "log.jsonl") as machine:
        machine.feed([fact("note", {}, "k", at=time) for time in (0, 50, 100)])
        with pytest.raises(nest.Defect, match="runaway window") as raised:
            getattr(machine, way)(10**12 if way == "advance" else [fact("note", {}, "k", at=10**12)])
    assert (raised.value.key, machine.log.count_types()["tick"]) == ("k", 152)
    assert machine.engine.next_deadline() == 10**12 + 1
    with nest.Machine.resume(tmp_path / "log.jsonl", pipeline) as resumed:
        assert resumed.log == machine.log
        assert resumed.engine.survey() == machine.engine.survey() == machine.log.survey()


def test_deadlines_with_no_cycle_are_never_a_runaway(nest):
    machine = nest.Machine(
        pipeline_of(nest, *(window(f"w{n}", "note", f"{n}m", "over") for n in (3, 1, 2))), loop_limit=0
    )
    machine.feed([at(0, "note"), at(9, "order")])
    assert story(machine.log) == ["note 0", "over 1", "over 2", "over 3", "order 9"]


def test_an_expiry_that_is_too_deep_fails_its_key_alone(nest):
    machine = nest.Machine(unpaid(nest))
    machine.feed([fact("order", {"x": nested(MAX_DEPTH - 2)}, "deep", at=0), at(0, "order")])
    with pytest.raises(nest.Defect, match="nested deeper"):
        machine.advance(15 * MINUTE)
    assert (story(machine.log), machine.engine.count_deadlines()) == (["order 0", "unpaid 15"], 0)


def test_many_deadlines_pass_in_order_whatever_was_cancelled(nest):
    starts = {f"k{number}": number * 7919 % 1009 for number in range(600)}
    machine = nest.Machine(pipeline_of(nest, waits("paid", "order", "payment", "1d", "unpaid")))
    machine.feed([at(start, "order", key) for key, start in starts.items()])
    machine.feed([at(starts.pop(key), "payment", key) for key in list(starts)[::3]])
    passed = [
        each.key
        for minute in range(1440, 2500, 97)
        for each in machine.advance(minute * MINUTE).select(fact_type="unpaid")
    ]
    assert passed + machine.engine.overdue_keys(10**12) == sorted(starts, key=starts.get)


def test_a_cancelled_deadline_and_a_closed_key_give_their_memory_back():
    def growth(**more):
        knot = waits("paid", "order", "payment", "1d", "unpaid")
        knot["wind"] = {"collect": knot["wind"]["collect"], **more}
        inputs = [{"id": name, "writes": name} for name in ("order", "payment")]
        machine = nest_fast.Machine(
            nest_fast.load_pipeline({"pipeline": "p", "inputs": inputs, "knots": [knot], "closes": ["payment"]})
        )
        machine.feed([at(0, fact_type, str(key)) for key in range(20_000) for fact_type in ("order", "payment")])
        return machine.log.nbytes

    assert growth(expire={"after": "1d", "writes": "unpaid"}) - growth() < 4096
