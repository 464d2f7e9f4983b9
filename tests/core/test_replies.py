"""`WaveTuple.reply`: an answer that is made from its intention."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nest_fast.errors import EmissionError, NestError, UsageError
from nest_fast.rules.envelope import fact
from tests.core import generated
from tests.core.builders import INTENTIONS, bind, emit, fed, gate, nested, say, world


def asking(core, key="k"):
    """An engine, with its claims on a service request and on a winding request."""
    units = gate("g", "say"), bind("op", "g"), world("c"), emit("e", "g", "told")
    engine = fed(core, *units, say("hi", key), claims=INTENTIONS)
    winding, service = iter(engine.next_claim, None)
    return engine, service, winding


def test_a_reply_carries_the_key_owner_and_uid_and_no_later_change(core):
    engine, service, _ = asking(core)
    members = {"result": {"n": [1]}}
    reply = service.tuple.reply("done", members)
    members["result"]["n"].append(2)
    expected = fact("done", {"bindId": "op", "uid": "op#1", "result": {"n": [1]}}, "k")
    assert reply == expected
    assert service.miscorrelation([reply]) is None
    for taker in engine, fed(core, fact("other", key="first")):
        assert taker.run([reply])[0].to_dict() == {**expected, "offset": len(taker.log) - 1}


def test_a_reply_answers_only_its_own_intention_and_only_once(core):
    engine, service, winding = asking(core)
    engine.run([say("again", "other")])
    _, later = iter(engine.next_claim, None)
    reply = service.tuple.reply("done", {"result": {}})
    assert "key 'k'" in later.miscorrelation([reply])
    assert "two terminal" in service.miscorrelation([reply, reply])
    assert "does not answer" in winding.miscorrelation([winding.tuple.reply("service.failed", {"reason": "no"})])
    assert "declares 'done'" in service.miscorrelation([service.tuple.reply("other", {"result": {}})])
    assert "uid 'x'" in service.miscorrelation([service.tuple.reply("done", {"uid": "x"})])
    assert "emittedBy" in service.miscorrelation([service.tuple.reply("done", {"emittedBy": "x"})])
    with pytest.raises(EmissionError):
        engine.run([reply["payload"]])


def test_what_could_not_be_committed_is_refused_at_once(core):
    engine, service, winding = asking(core)
    assert len(engine.run([service.tuple.reply("done", {"result": nested(126)})])) == 1
    for members in {"result": nested(127)}, {"result": float("nan")}:
        with pytest.raises(EmissionError, match=r"data\.result"):
            service.tuple.reply("done", members)
    with pytest.raises(EmissionError, match="grade"):
        winding.tuple.reply("inference.response", {"state": "s", "grade": 2})
    with pytest.raises(UsageError, match="not an intention"):
        engine.log.select(fact_type="told")[0].reply("done", {"result": {}})


@given(
    generated.KEYS,
    st.sampled_from(["done", 'é"', "\ud800", "service.failed", "inference.response", "inference.failed"]),
    st.dictionaries(
        st.sampled_from(["result", "state", "grade", "uid", "bindId", "knotId", "emittedBy", "é\n"]),
        generated.ANY_VALUES | generated.GRADES | st.just("text"),
        max_size=3,
    ),
)
def test_both_cores_make_the_same_reply(agree, key, fact_type, members):
    def observe(core):
        engine, *claims = asking(core, key)
        for claim in claims:
            try:
                reply = claim.tuple.reply(fact_type, members)
            except NestError as error:
                yield str(error)
            else:
                yield reply.to_json(), claim.miscorrelation([reply]), engine.run([reply]).to_jsonl()

    agree(observe)
