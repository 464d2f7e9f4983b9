"""Python code that runs in the middle of the core's work, and changes what the core is holding."""

import gc
from collections.abc import Mapping

import pytest

from nest_fast.errors import Defect, EmissionError, UsageError
from nest_fast.rules.envelope import fact
from tests.core.builders import Pairs, data_of, fed, gate, knot, reread, say, semantic


class Meddler(Mapping):
    """`{"x": 1}`, which does something when it is read."""

    def __init__(self, meddle):
        self.meddle = meddle

    def __len__(self):
        return 1

    def __iter__(self):
        return iter("x")

    def __getitem__(self, name):
        self.meddle()
        return 1


def fresh_text():
    """Held only by its container, so that it is freed when that lets go."""
    return "".join(["text"] * 100)


def test_a_list_that_is_emptied_while_it_is_encoded(core):
    items = [fresh_text(), Meddler(lambda: items.clear()), fresh_text()]
    assert fed(core, fact("t", {"items": items})).log[0].data == {"items": [fresh_text(), {"x": 1}]}


@pytest.mark.parametrize("change", [dict.clear, lambda data: data.update(dict.fromkeys("abcdefghijk"))])
def test_a_dict_that_changes_size_while_it_is_encoded_commits_nothing(core, change):
    data = {"before": fresh_text(), "meddler": Meddler(lambda: change(data)), "after": fresh_text()}
    engine = core.Engine()
    with pytest.raises(RuntimeError, match="changed size"):
        engine.run([fact("first", key="k"), fact("t", data)])
    assert [each.key for each in engine.run([fact("next", key="j")])] == ["j"] == [each.key for each in engine.log]


def test_an_emission_that_is_emptied_while_it_is_encoded(core):
    emission = fact("t", {"meddler": Meddler(lambda: emission.clear()), "after": fresh_text()}, fresh_text())
    (committed,) = fed(core, emission).log
    assert (committed.key, committed.data) == (fresh_text(), {"meddler": {"x": 1}, "after": fresh_text()})


@pytest.mark.parametrize(
    ("change", "types"), [(list.clear, "ab"), (lambda batch: batch.extend([fact("d")] * 99), "abcd")]
)
def test_a_batch_that_changes_while_it_is_staged(core, change, types):
    batch = [fact("a"), fact("b", Meddler(lambda: change(batch))), fact("c")]
    assert "".join(core.Engine().run(batch).count_types()) == types


def test_a_value_that_differs_each_time_is_committed_as_it_was_checked(core):
    class Fickle(Meddler):
        def __iter__(self):
            return iter(["state", "grade"])

        def __getitem__(self, name):
            return self.meddle(name)

    answers = {"state": ["s", None], "grade": [0.5, 7]}
    engine = fed(core, fact("inference.response", Fickle(lambda name: answers[name].pop(0))))
    assert engine.log[0].data == {"state": "s", "grade": 0.5}


def test_the_collector_may_empty_a_value_at_any_moment(core):
    """The compiled encoder borrows what it reads, which is safe only while no Python code can run."""
    engine, thresholds, countdown = core.Engine(), gc.get_threshold(), 0

    def empty(*_):
        nonlocal countdown
        countdown -= 1
        if countdown == 0:
            items.clear()

    held = fed(core, fact("t", {"x": [1]})).log[0].data
    gc.callbacks.append(empty)
    gc.set_threshold(1)
    try:
        for moment in range(1, 60):
            items = [fresh_text(), (1 << 63, "é"), held, {"y": fresh_text()}]
            countdown = moment
            engine.run([fact("t", {"items": items})])
    finally:
        gc.callbacks.remove(empty)
        gc.set_threshold(*thresholds)
    whole = [fresh_text(), [1 << 63, "é"], {"x": [1]}, {"y": fresh_text()}]
    assert all(data["items"] == whole[: len(data["items"])] for data in data_of(engine.log, "t"))


def through_a_value(core, call):
    return core.Engine(), [fact("t", Meddler(call))]


def through_a_generator(core, call):
    return core.Engine(), (call() or fact("t") for _ in range(2))


def through_an_integrator(core, call):
    return fed(core, semantic("s"), integrator=lambda _: call() or {"state": "", "grade": 1}), [say("x")]


def through_a_factory(core, call):
    engine = core.Engine(strategies={"own": lambda *arguments: call() or Pairs(*arguments)})
    return engine, [knot("k", "own", {"match": "t"}), fact("t", key="k")]


def through_an_understanding(core, call):
    strategy = type("Own", (Pairs,), {"understanding": lambda _: Meddler(call)})
    return fed(core, knot("k", "own", {"match": "t"}), strategies={"own": strategy}), [fact("t"), fact("t")]


def through_what_a_processor_returns(core, call):
    return core.Engine(processors=[lambda each: [fact("u", Meddler(call))] * (each.fact_type == "t")]), [fact("t")]


# Their faults go on the log (ruling 22).
ON_ONE_KEY = [through_an_integrator, through_an_understanding, through_what_a_processor_returns]
each_callback = pytest.mark.parametrize(
    "assemble",
    [
        through_a_value,
        through_a_generator,
        through_an_integrator,
        through_a_factory,
        through_an_understanding,
        through_what_a_processor_returns,
    ],
)


@each_callback
def test_a_callback_can_read_the_log_and_run_another_engine_but_not_its_own(core, assemble):
    seen = []

    def call():
        for enter in (lambda: engine.run([fact("inner")]), lambda: engine.stage([]), engine.next_claim, engine.survey):
            with pytest.raises(UsageError, match="already running"):
                enter()
        assert len(fed(core, gate("g", "a"), fact("a")).log) == 3
        engine.log.survey()
        seen.append(engine.log.to_jsonl())

    engine, seeds = assemble(core, call)
    engine.run(seeds)
    undisturbed, seeds = assemble(core, lambda: None)
    undisturbed.run(seeds)
    assert engine.log == undisturbed.log
    assert seen and all(map(engine.log.to_jsonl().startswith, seen))


@each_callback
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt, SystemExit, MemoryError])
def test_whatever_a_callback_raises_is_told_and_leaves_a_whole_log(core, assemble, error):
    def call():
        raise error

    engine, seeds = assemble(core, call)
    if issubclass(error, Exception) and assemble in ON_ONE_KEY:
        engine.run(seeds)
        assert engine.log[-1].fact_type == "nest.failed" and error.__name__ in engine.log[-1].data["reason"]
        sound = len(engine.log) - 1
    else:
        with pytest.raises((error, Defect)) as caught:
            engine.run(seeds)
        assert isinstance(caught.value.__cause__ or caught.value, error)
        sound = len(engine.log)
    undisturbed, seeds = assemble(core, lambda: None)
    undisturbed.run(seeds)
    assert reread(core, engine.log.to_jsonl())[:sound] == undisturbed.log[:sound]


def test_a_refusal_in_the_middle_of_a_batch_forgets_its_keys_and_types(core):
    engine = fed(core, *[fact(f"t{n}", key=f"k{n}") for n in range(0, 3000, 2)])
    batch = [fact(f"t{n}", key=f"k{n}") for n in range(3000)]
    with pytest.raises(EmissionError):
        engine.run([*batch[::-1], None])
    assert engine.run(batch).to_jsonl() == fed(core, *batch[::2], *batch).log[1500:].to_jsonl()
    assert len(engine.log.columns("key").labels["key"]) == len(engine.log.count_types()) == 3000
