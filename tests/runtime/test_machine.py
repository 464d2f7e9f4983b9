"""The machine's entrances, with no controller."""

import gc
import threading
import weakref

import pytest

from tests.runtime.figures import echo, host, in_a_loop, job, jobs, said


def test_the_records_come_first_and_a_call_returns_what_it_committed(nest):
    pipeline = echo(nest)
    machine = nest.Machine(pipeline)
    assert [each.payload for each in machine.log] == [record["payload"] for record in pipeline.records]
    assert [each.offset for each in machine.run([said()])] == [2, 3, 4]
    assert [each.offset for each in machine.settle([said()])] == [5, 6, 7]
    assert [each.offset for each in machine.feed([said()])] == [8, 9, 10]
    assert len(machine.settle()) == len(machine.feed([])) == 0
    assert machine.quiescent and machine.settled
    assert repr(machine) == "<Machine of 'echo', 11 tuples>"


@in_a_loop
async def test_asettle_needs_no_controller(nest):
    assert len(await nest.Machine(echo(nest)).asettle([said()])) == 3


def test_feed_gives_the_log_of_settling_each_fact(nest, monkeypatch):
    monkeypatch.setattr("nest_fast.runtime.feeding.FEED_SLICE", 4)
    facts = [said(number) for number in range(10)]
    one_by_one, fed, reports = nest.Machine(echo(nest)), nest.Machine(echo(nest)), []
    for each in facts:
        one_by_one.settle([each])
    fed.feed(iter(facts), lambda *report: reports.append(report))
    assert fed.log.to_jsonl() == one_by_one.log.to_jsonl()
    assert reports == [(4, 10), (8, 10), (10, 10)]


@pytest.mark.parametrize("entrance", ["run", "settle", "feed"])
def test_a_refused_call_commits_nothing(nest, entrance):
    machine = nest.Machine(echo(nest))
    with pytest.raises(nest.EmissionError, match="emission 1"):
        getattr(machine, entrance)([said(), said(float("nan"))])
    assert len(machine.log) == 2
    assert len(machine.settle([said()])) == 3


def test_a_second_thread_is_refused_but_may_read(nest):
    inside, leave = threading.Event(), threading.Event()

    def work(scope):
        inside.set()
        leave.wait()
        return {}

    machine = nest.Machine(jobs(nest), controllers=host(nest, work))
    thread = threading.Thread(target=machine.settle, args=([job(1)],))
    thread.start()
    inside.wait()
    try:
        for call in (machine.run, machine.settle, lambda: machine.feed([]), machine.close, machine.discharge_again):
            with pytest.raises(nest.UsageError, match="already running"):
                call()
        assert machine.log[-1].fact_type == "service.request"
        assert not machine.settled
    finally:
        leave.set()
        thread.join()
    assert machine.settled


def test_a_processor_cannot_enter_its_machine(nest):
    machine = nest.Machine(processors=[lambda _: machine.settle([said()])])
    with pytest.raises(nest.NestError, match="already running"):
        machine.settle([said()])
    assert [each.fact_type for each in machine.log] == ["said", "nest.failed"]


def test_a_closed_machine_takes_no_call_and_keeps_its_log(nest):
    with nest.Machine(echo(nest)) as machine:
        machine.settle([said()])
    machine.close()
    with pytest.raises(nest.UsageError, match="closed"):
        machine.settle([said()])
    assert len(machine.log) == 5


def test_a_dropped_machine_is_freed_without_the_collector(nest, tmp_path):
    gc.disable()
    try:
        machine = nest.Machine(jobs(nest), controllers=host(nest), store=tmp_path / "run.jsonl")
        machine.settle([job(1)])
        alive = weakref.ref(machine.store)
        del machine
        assert alive() is None
    finally:
        gc.enable()


def test_wrong_arguments_are_named(nest):
    with pytest.raises(TypeError, match="load_pipeline"):
        nest.Machine("pipeline.yaml")
    with pytest.raises(ValueError, match="max_in_flight"):
        nest.Machine(max_in_flight=0)
