import json

import pytest

from nest_fast.readings import verify
from nest_fast.rules.envelope import fact
from tests.readings.logs import command, failed, knot, lines_of, published, response, shop, written


def asks(number, key):
    return fact("service.request", {"bindId": "b", "uid": f"b#{number}"}, key)


def winds(key):
    return fact("inference.request", {"knotId": "c", "uid": "c#1"}, key)


def sown(name):
    record = knot(name, "x")
    return {**record, "payload": {**record["payload"], "emittedBy": "b#1"}}


def found(findings):
    return [(finding.offset, finding.rule) for finding in findings]


HEAD = fact("head", {"emittedBy": "b#1"}, "k")
BREACHES = {
    "keyed registration": ([fact("x"), {**knot("a", "x"), "key": "k"}], [(1, "registration_key")]),
    "answer without an intention": ([published("b", 1, "k")], [(0, "no_intention")]),
    "answer before its intention": ([response("c", 1, "k", 1), winds("k")], [(0, "no_intention")]),
    "two answers": ([asks(1, "k"), published("b", 1, "k"), failed("b", 1, "k")], [(2, "second_answer")]),
    "two responses": ([winds("k"), response("c", 1, "k", 0), response("c", 1, "k", 0)], [(2, "second_answer")]),
    "uid reused while open": ([winds("k"), winds("k")], [(1, "uid_reused")]),
    "publication on another key": ([asks(1, "k"), published("b", 1, "other")], [(1, "wrong_key")]),
    "response on another key": ([winds("k"), response("c", 1, "other", 1)], [(1, "wrong_key")]),
    "intention without a uid": ([fact("service.request", {"bindId": "b"})], [(0, "no_uid")]),
    "uids recur across keys and episodes": ([winds("k"), winds("l"), response("c", 1, "k", 1), winds("k")], []),
    "an unfold is one answer": ([asks(1, "k"), sown("q1"), sown("q2"), HEAD, HEAD, published("b", 1, "k")], []),
}


@pytest.mark.parametrize(("emissions", "expected"), BREACHES.values(), ids=BREACHES)
def test_each_rule(nest, tmp_path, emissions, expected):
    path = written(tmp_path, emissions)
    assert found(nest.verify(nest.read_log(path))) == expected
    assert nest.verify(path) == nest.verify(nest.read_log(path))


@pytest.mark.parametrize(
    ("state", "grade", "sound"),
    [
        *(("s", grade, True) for grade in (0, 1, 1.0, 0.25, 1e-9, -0.0)),
        *(("s", grade, False) for grade in (1.5, 10, 1.05, -0.1, "0.5", True, None)),
        ('a "quote" and a backslash \\', 0.5, True),
        ('","grade":0.5}', 2, False),
        (None, 0.5, False),
        ({"state": "s", "grade": 0.5}, 0.5, False),
    ],
)
def test_a_response_needs_a_state_and_a_grade(nest, tmp_path, state, grade, sound):
    emissions = [winds("k"), response("c", 1, "k", 0.5), winds("k"), response("c", 1, "k", grade, state)]
    assert found(nest.verify(written(tmp_path, emissions))) == ([] if sound else [(3, "malformed_response")])


def test_a_machine_leaves_a_sound_log(nest, core):
    assert nest.verify(shop(core)) == []


def test_every_damaged_line_is_found_and_later_findings_keep_their_stated_offsets(nest, tmp_path):
    text = (
        lines_of([fact("x")])
        + "not json\n\n"
        + lines_of([published("b", 1, "k"), {**fact("x"), "kind": "other"}], start=2)
        + lines_of([winds("k"), winds("k")], start=10)
    )
    findings = nest.verify(written(tmp_path, text))
    assert [(finding.offset, finding.rule, finding.line) for finding in findings] == [
        (1, "envelope", 2),
        (2, "no_intention", None),
        (3, "envelope", 5),
        (10, "density", 6),
        (11, "uid_reused", None),
    ]
    assert "intention at offset 10" in findings[-1].message
    for limit in range(6):
        assert nest.verify(tmp_path / "run.jsonl", limit=limit) == findings[:limit]


def test_a_limit_bounds_the_damaged_lines_that_are_held(nest, tmp_path, monkeypatch):
    held, numbering = [], verify._Numbering
    monkeypatch.setattr(verify, "_Numbering", lambda faults: held.append(len(faults)) or numbering(faults))
    findings = nest.verify(written(tmp_path, lines_of([fact("x")]) + "not json\n" * 1000), limit=3)
    assert [finding.line for finding in findings] == [2, 3, 4] and held == [3]


def test_the_command(core, core_name, tmp_path, capsys):
    sound = written(tmp_path, lines_of([fact("x")]) + '{"kind"')
    status, out, err = command(capsys, core_name, "verify", sound)
    assert (status, out) == (0, f"{sound}: 1 tuple, ok\n")
    assert "incomplete last line" in err

    broken = written(tmp_path, [winds("k")] * 4)
    status, out, _ = command(capsys, core_name, "verify", broken, "--limit", 2)
    assert status == 1
    assert [line.partition(":")[0] for line in out.splitlines()[:2]] == ["offset 1", "offset 2"]
    assert "more than 2 findings" in out
    report = json.loads(command(capsys, core_name, "verify", broken, "--json")[1])
    assert ([finding["offset"] for finding in report["findings"]], report["more"]) == ([1, 2, 3], False)
