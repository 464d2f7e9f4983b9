"""The propagation loop, the membrane's cursor, and what interrupts or stops them."""

import signal
import threading
import types

import pytest

from nest_fast.errors import EmissionError, UsageError
from nest_fast.rules.envelope import fact
from tests.core.builders import data_of, emit, gate, rule, the_fault


def names(log):
    return [each.fact_type or each.kind for each in log]


def echo(source, *fact_types):
    return lambda tuple_: [fact(name) for name in fact_types] if tuple_.fact_type == source else None


def test_seeds_come_first_then_the_topology_then_each_processor(core):
    seen = []
    processors = [echo("a", "p", "q"), types.SimpleNamespace(apply=echo("a", "r")), seen.append]
    engine = core.Engine(core.Programme([gate("g", "a"), emit("e", "g", "out")]), processors)
    assert names(engine.run([fact("a"), fact("b")])) == ["a", "b", "sys.knot.ready", "p", "q", "r", "out"]
    assert engine.log == seen
    assert engine.quiescent


def test_engines_share_a_programme_but_no_state(core):
    programme = core.Programme([gate("g", "a", "b")])
    one, other = core.Engine(programme), core.Engine(programme)
    one.run([fact("a")])
    assert len(other.run([fact("b")])) == 1
    other.run([gate("g", "c")])
    assert len(one.run([fact("b")])) == 2


def test_a_batch_and_a_feed_differ_as_ruling_20_says(core):
    bill = gate("bill", rule("price", field="n"), "paid")
    programme = core.Programme(
        [gate("sale", "order", "payment"), emit("e", "sale", "paid"), bill, emit("f", "bill", "out")]
    )
    facts = [fact("price", {"n": 10}), fact("order"), fact("payment"), fact("price", {"n": 99})]
    batch, history = core.Engine(programme), core.Engine(programme)
    batch.run(facts)
    history.advance(history.stage(facts), 4)
    assert [data_of(each.log, "out")[0]["understanding"]["price"] for each in (batch, history)] == [99, 10]


def test_a_feed_pauses_at_its_bound_and_at_each_claim(core):
    engine = core.Engine(claims=["ask"])
    feed = engine.stage([fact(name) for name in ("a", "b", "ask", "c")])
    assert (feed.remaining, len(engine.log)) == (4, 0)
    engine.advance(feed, 1)
    assert feed.remaining == 3
    engine.advance(feed, 10)
    assert (feed.remaining, engine.pending) == (1, 1)
    assert (engine.next_claim().tuple.offset, engine.next_claim(), engine.pending) == (2, None, 0)
    engine.advance(feed, 10)
    assert (feed.remaining, len(engine.log)) == (0, 4)


def test_batches_of_seeds_and_answers_are_noted(core):
    engine = core.Engine(processors=[echo("ask", "p", "q")], claims=["ask"])
    engine.batches = []
    engine.run([fact("ask")])
    engine.run([fact("a"), fact("b")])
    claim = engine.next_claim()
    with pytest.raises(EmissionError):
        engine.answer(claim, [fact("c"), None])
    engine.answer(claim, [fact("c")] * 3)
    assert engine.batches == [(3, 5), (5, 8)]


def test_a_processor_can_read_the_log_but_not_enter_the_engine(core):
    lengths = []

    def processor(tuple_):
        with pytest.raises(UsageError, match="already running"):
            engine.run([fact("inner")])
        lengths.append((len(list(engine.log)), engine.quiescent))

    engine = core.Engine(processors=[processor])
    engine.run([fact("a"), fact("b")])
    assert lengths == [(2, False), (2, False)]


def test_a_second_thread_can_read_the_log_but_not_enter_the_engine(core):
    inside, leave = threading.Event(), threading.Event()

    def processor(tuple_):
        inside.set()
        leave.wait()

    engine = core.Engine(processors=[processor])
    thread = threading.Thread(target=engine.run, args=([fact("a")],))
    thread.start()
    try:
        inside.wait()
        for call in (lambda: engine.run([]), lambda: engine.stage([]), engine.next_claim, engine.survey):
            with pytest.raises(UsageError, match="already running"):
                call()
        assert names(engine.log) == ["a"]
    finally:
        leave.set()
        thread.join()
    assert len(engine.run([fact("b")])) == 1


def test_a_reader_sees_only_whole_batches_of_a_running_engine(core):
    engine = core.Engine(core.Programme([gate("g", "a"), gate("h", "a")]))
    feed = engine.stage([fact("a", {"n": n}, str(n)) for n in range(5000)])
    thread = threading.Thread(target=engine.advance, args=(feed, 5000))
    thread.start()
    tails = []
    while thread.is_alive() and len(tails) < 1000:
        tail = engine.log[-2:]
        tails.append((tail[0].offset, tail.to_jsonl()))
    thread.join()
    assert not any(lines.count(b'"knotId":"g"') and not lines.count(b'"knotId":"h"') for _, lines in tails)
    assert all(engine.log[start : start + 2].to_jsonl() == lines for start, lines in tails)
    assert len(engine.log) == 15_002


@pytest.mark.parametrize(
    ("processor", "cause"),
    [
        (lambda _: 1 / 0, ZeroDivisionError),
        (lambda _: [fact("fine"), None], EmissionError),
        (lambda _: 3, EmissionError),
    ],
)
def test_a_failing_processor_commits_nothing_of_its_own_and_spares_the_others(core, processor, cause):
    engine = core.Engine(processors=[echo("a", "kept"), lambda seen: seen.key and processor(seen), echo("a", "too")])
    engine.run([fact("a", key="k")])
    fault = the_fault(engine, f"processor 1 failed at offset 0: {cause.__name__}")
    assert (fault.key, fault.offset, type(fault.__cause__)) == ("k", 0, cause)
    assert names(engine.log) == ["a", "kept", "nest.failed", "too"]


def test_an_interrupted_processor_gets_its_tuple_again_and_no_other_does(core):
    before, interrupted = [], []

    def processor(tuple_):
        interrupted.append(tuple_.offset)
        if interrupted == [0, 1]:
            raise KeyboardInterrupt

    engine = core.Engine(core.Programme([gate("g", "a")]), [before.append, processor], claims=["a"])
    with pytest.raises(KeyboardInterrupt):
        engine.run([fact("a")])
    assert (engine.stopped, engine.quiescent, engine.pending) == (None, False, 0)
    engine.run([fact("b")])
    assert names(engine.log[1:]) == ["a", "sys.knot.ready", "b"]
    assert (engine.log == before, interrupted, engine.pending) == (True, [0, 1, 1, 2, 3], 1)


@pytest.fixture
def ctrl_c_raises():
    """It does not in a process that a shell started in the background."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_in_a_long_feed_leaves_the_engine_usable(core, ctrl_c_raises):
    programme = core.Programme([gate("g", "a"), *(emit(f"e{index}", "g", "out") for index in range(50))])
    engine = core.Engine(programme)
    feed = engine.stage([fact("a")] * 20_000)

    def interrupt():
        while len(engine.log) < 200 and engine.stopped is None:
            pass
        signal.raise_signal(signal.SIGINT)

    thread = threading.Thread(target=interrupt)
    with pytest.raises(KeyboardInterrupt):
        thread.start()
        engine.advance(feed, 20_000)
        thread.join()  # which takes the interrupt, should the feed have outrun it
    thread.join()
    engine.advance(feed, 1)
    assert engine.log.count_types()["out"] == 50 * (20_000 - feed.remaining)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
