"""An engine that carries a loaded log on."""

import pytest

from nest_fast.errors import Defect, UsageError
from nest_fast.rules.envelope import fact
from tests.core.builders import INTENTIONS, bind, emit, fed, gate, log_of, ready, reread, response, say, world

STEPS = [
    *(world("c"), gate("g", "say", "b"), emit("e", "g", "out"), bind("op", "c", ["g"])),
    *(
        say("x", "k"),
        say("y", "k"),
        response("c#1", 0, "k"),
        fact("b", key="k"),
        response("c#2", 1, "k"),
        say("z", "k"),
    ),
]


def test_a_log_cut_at_any_tuple_is_completed_and_goes_on_as_if_unbroken(core):
    unbroken = core.Engine()
    starts = [unbroken.run([step])[0].offset for step in STEPS]
    for cut in range(len(unbroken.log) + 1):
        engine = core.Engine(history=reread(core, unbroken.log[:cut].to_jsonl()), claims=INTENTIONS)
        assert engine.pending == len(engine.log[cut:].select(fact_type=INTENTIONS))
        for step in STEPS[sum(start < cut for start in starts) :]:
            engine.run([step])
        assert engine.log.to_jsonl() == unbroken.log.to_jsonl()
        assert engine.survey() == unbroken.survey()


def test_processors_are_replayed_too(core):
    processors = [lambda tuple_: [fact("echo")] if tuple_.fact_type == "a" else None]
    log = fed(core, gate("g", "a"), emit("e", "g", "out"), fact("a"), processors=processors).log
    assert core.Engine(history=reread(core, log.to_jsonl()), processors=processors).log == log
    with pytest.raises(Defect, match=r"offset 4 holds .*echo.*where it derives .*out"):
        core.Engine(history=reread(core, log.to_jsonl()))


@pytest.mark.parametrize(
    "emissions",
    [
        [gate("g", "a"), fact("a", {"n": 1}), ready("g", {"a": {"n": 1.0}})],
        [gate("g", "a"), ready("g", {})],
        [world("c"), fact("inference.request", {"knotId": "c"})],
        [bind("op", "g"), fact("bind.rejected", {"bindId": "op"})],
        [world("c"), response("c#1", "high")],
        [{**gate("g", "a"), "key": "k"}],
    ],
)
def test_a_log_that_this_assembly_could_not_have_written_is_refused(core, emissions):
    with pytest.raises(Defect, match=f"could not have produced the log: offset {len(emissions) - 1} "):
        core.Engine(history=log_of(core, *emissions))


def test_a_log_has_one_engine(core):
    for log in (core.Engine().log, core.Engine(history=log_of(core, fact("a"))).log):
        with pytest.raises(UsageError, match="already belongs to a machine"):
            core.Engine(history=log)
