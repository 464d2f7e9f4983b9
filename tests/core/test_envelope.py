"""Ruling 4: what an engine takes as an emission."""

import types

import pytest

from nest_fast.errors import EmissionError
from nest_fast.rules.envelope import fact
from tests.core.builders import descriptor, emit, gate, knot, ready, response


def without(emission, name):
    return {**emission, "payload": {key: value for key, value in emission["payload"].items() if key != name}}


@pytest.mark.parametrize(
    ("emission", "path"),
    [
        (None, "$"),
        ("fact", "$"),
        ({**fact("t"), "offset": 0}, "$.offset"),
        ({**fact("t"), "note": 1}, "$.note"),
        ({**fact("t"), "kind": "domain.fiction"}, "$.kind"),
        ({**fact("t"), "kind": ["domain.fact"]}, "$.kind"),
        ({"kind": "domain.fact", "payload": fact("t")["payload"]}, "$.key"),
        (fact("t", key=7), "$.key"),
        (fact("t", key="\ud800"), "$.key"),
        ({**gate("g", "a"), "key": "k"}, "$.key"),
        ({**emit("e", "g", "out"), "key": ""}, "$.key"),
        ({**fact("t"), "payload": []}, "$.payload"),
        (fact(7), "$.payload.factType"),
        (fact("t", [1]), "$.payload.data"),
        (without(fact("t"), "data"), "$.payload.data"),
        (without(ready("g", 1), "understanding"), "$.payload.understanding"),
        (ready(None, 1), "$.payload.knotId"),
        (without(gate("g", "a"), "strategy"), "$.payload.strategy"),
        (without(gate("g", "a"), "config"), "$.payload.config"),
        (without(emit("e", "g", "out"), "id"), "$.payload.id"),
        (descriptor(7, operator={}), "$.payload.id"),
        (knot("g", 7, {}), "$.payload.strategy"),
        ({**gate("g", "a"), "payload": ["id"]}, "$.payload"),
        (descriptor("e", subscribesTo="g"), "$.payload.actionConfig"),
        (response("c#1", 0.5, state=None), "$.payload.data.state"),
        *[(response("c#1", grade), "$.payload.data.grade") for grade in (-0.1, 1.1, 2, True, "1", None)],
    ],
)
@pytest.mark.parametrize("entrance", ["run", "stage"])
def test_a_bad_envelope_refuses_the_whole_call(core, entrance, emission, path):
    engine = core.Engine()
    with pytest.raises(EmissionError) as caught:
        getattr(engine, entrance)([fact("a"), fact("b"), emission])
    assert (caught.value.index, caught.value.path) == (2, path)
    assert len(engine.log) == 0
    assert engine.stopped is None


@pytest.mark.parametrize("batch", [fact("t"), "facts.jsonl", b"{}", None, 3])
def test_what_is_not_a_batch_is_told_so(core, batch):
    with pytest.raises(EmissionError, match="list"):
        core.Engine().run(batch)


def test_a_generator_that_fails_commits_nothing(core):
    def seeds():
        yield fact("a")
        raise LookupError

    engine = core.Engine()
    with pytest.raises(LookupError):
        engine.run(seeds())
    assert len(engine.log) == 0
    assert len(engine.run(fact(name) for name in "ab")) == 2


def test_unknown_members_are_kept_after_the_known_ones(core):
    emission = {"payload": {"z": 1, "data": {}, "a": 2, "factType": ""}, "key": "", "kind": "domain.fact"}
    readiness = {**ready("g", None), "payload": {"by": "me", "understanding": None, "knotId": "g"}}
    assert core.Engine().run([types.MappingProxyType(emission), readiness]).to_jsonl() == (
        b'{"kind":"domain.fact","key":"","payload":{"factType":"","data":{},"z":1,"a":2},"offset":0}\n'
        b'{"kind":"sys.knot.ready","key":null,"payload":{"knotId":"g","understanding":null,"by":"me"},"offset":1}\n'
    )
