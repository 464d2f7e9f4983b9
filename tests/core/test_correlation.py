"""Intentions and their terminal answers (ruling 17)."""

from functools import partial

import pytest

from nest_fast.rules.envelope import fact
from tests.core.builders import descriptor, fed, log_of, response


def winding(fact_type, key="k"):
    return fact(f"inference.{fact_type}", {"knotId": "c", "uid": "c#1"}, key)


def service(fact_type, key="k"):
    return fact(f"service.{fact_type}", {"bindId": "op", "uid": "op#1"}, key)


def published(key="k"):
    return fact("done", {"bindId": "op", "uid": "op#1", "result": {}}, key)


def head(key="k"):
    return fact("head", {"emittedBy": "op#1"}, key)


ASK, CALL, ANSWER = winding("request"), service("request"), response("c#1", 1, "k")
SOWN = descriptor("close", operator={}, emittedBy="op#1")


@pytest.mark.parametrize(
    ("emissions", "terminals", "faults"),
    [
        ([ASK, winding("reasoning")], {0: -1}, []),
        ([ASK, ANSWER, ASK, winding("failed")], {0: 1, 2: 3}, []),
        ([winding("request", "j"), ASK, ANSWER], {0: -1, 1: 2}, []),
        ([ASK, ASK, ANSWER], {0: 2, 1: -1}, [(1, "uid_reused", 0)]),
        (
            [*map(partial(service, "request"), "ijkj"), *map(published, "kjijj")],
            {0: 6, 1: 5, 2: 4, 3: 7},
            [*((offset, "uid_reused", 0) for offset in (1, 2, 3)), (8, "second_answer", 3)],
        ),
        ([ASK, ANSWER, winding("failed")], {0: 1}, [(2, "second_answer", 0)]),
        ([ANSWER, service("reasoning"), head()], {}, [(offset, "no_intention", -1) for offset in range(3)]),
        ([CALL, service("reasoning"), published()], {0: 2}, []),
        ([CALL, published("j"), service("failed")], {0: 2}, [(1, "wrong_key", 0)]),
        ([CALL, SOWN, SOWN, head(), head(), published()], {0: 1}, []),
        ([CALL, SOWN, head("j")], {0: 1}, [(2, "wrong_key", 0)]),
        ([CALL, SOWN, published(), published()], {0: 1}, [(3, "second_answer", 0)]),
        ([CALL, SOWN, service("failed")], {0: 1}, [(2, "second_answer", 0)]),
        ([CALL, published(), head()], {0: 1}, [(2, "second_answer", 0)]),
        ([CALL, fact("note", {"bindId": "op", "uid": "op#1"}, "k")], {0: -1}, []),
        ([fact("service.request", {"bindId": "op", "uid": 1})], {}, [(0, "no_uid", -1)]),
        ([fact("service.request", {"uid": "op#1"})], {0: -1}, [(0, "no_uid", -1)]),
        ([fact("inference.request", {"uid": "c#1"})], {}, [(0, "no_uid", -1)]),
        ([ASK, winding("response")], {0: 1}, [(1, "malformed_response", -1)]),
    ],
)
def test_correlate(core, emissions, terminals, faults):
    log = log_of(core, *emissions)
    correlation = log.correlate()
    assert dict(zip(correlation.intentions, correlation.terminals, strict=True)) == terminals
    assert list(correlation.unanswered) == [offset for offset, terminal in terminals.items() if terminal < 0]
    assert correlation.faults == faults
    assert log.correlate(faults=False) == correlation._replace(faults=[])
    assert log.correlate(limit=1).faults == faults[:1]
    bare = log.correlate(pairs=False)
    assert (len(bare.intentions), len(bare.terminals), *bare[2:]) == (0, 0, *correlation[2:])


def test_the_live_register_keeps_many_intentions_apart_and_in_order(core):
    keys = [str(number) for number in range(300)]
    engine = fed(core, *(service("request", key) for key in keys), *(winding("request", key) for key in keys))
    engine.run([published(key) for key in keys[:0:-1]] + [winding("failed", key) for key in keys[:-2]])
    assert engine.unanswered() == [0, 598, 599]
    assert [engine.unanswered(key=key) for key in ("0", "1", "299", None, "unseen")] == [[0], [], [599], [], []]
    assert (engine.counters().unanswered, engine.counters().failures, engine.counters(600).unanswered) == (3, 298, 600)


def test_a_processor_may_ask_what_is_unanswered(core):
    seen = []
    engine = core.Engine(processors=[lambda _: seen.append((engine.unanswered(key="k"), engine.counters().only_key))])
    for emission in (CALL, service("request", "j"), published()):
        engine.run([emission])
    assert seen == [([0], "k"), ([0], None), ([], None)]
