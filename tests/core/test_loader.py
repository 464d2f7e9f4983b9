"""Lines into logs and facts."""

import pytest

from nest_fast.core_types import LineFormat
from nest_fast.rules.envelope import fact
from nest_fast.rules.values import spell
from tests.core.builders import STAMPED, gate, lines_of, load, log_of, nested, ready, reread, response

FACTS = LineFormat(declared=frozenset({"t"}))
RECORDS = FACTS._replace(type_field=("type",), key_fields=(("who", "id"),))


def line(data, offset=b',"offset":0'):
    return b'{"kind":"domain.fact","key":null,"payload":{"factType":"t","data":%s}%s}' % (data, offset)


def at(*offsets):
    return lines_of({**fact("t"), "offset": offset} for offset in offsets)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (b' {\t"a" : [ 1 , 2 ]\r} ', b'{"a":[1,2]}'),
        (rb'{"\u0061":"\u00e9\/\ud83d\ude00\u000A\u001F"}', '{"a":"é/😀\\n\\u001f"}'.encode()),
        (b'{"a":[1.50,1E2,1e-07,-0,-0.0,0.100,0e-999999999]}', b'{"a":[1.5,100.0,1e-7,0,-0.0,0.1,0.0]}'),
        (rb'{"a":1,"b":2,"\u0061":3}', b'{"a":3,"b":2}'),
        (b'{"a":9007199254740993}', b'{"a":9007199254740993}'),
        (b'{"a":[100000000000000000000,-12345678901234567000]}', b'{"a":[1e+20,-1.2345678901234567e+19]}'),
    ],
)
def test_any_spelling_is_read_as_the_one_spelling(core, given, kept):
    assert reread(core, line(given)).to_jsonl() == line(kept) + b"\n"


def test_fields_come_in_any_order_among_blank_lines(core):
    text = b'\r\n {"offset":0,"payload":{"data":{},"factType":"t"},"key":null,"kind":"domain.fact"}\r\n\t\n'
    loader, report = load(core, text)
    assert (loader.log(b"cut").to_jsonl(), report) == (at(0).replace(b" ", b""), (3, [], {}))
    assert loader.log(b"cut").torn_tail == b"cut"


@pytest.mark.parametrize(
    ("text", "line_format", "cause"),
    [
        (line(b"{}")[:-1], STAMPED, "not valid JSON"),
        (line(b"{}") * 2, STAMPED, "line of its own"),
        (line(b'{"a":NaN}'), STAMPED, "NaN"),
        (line(b'{"a":1e999}'), STAMPED, "$.payload.data.a: infinity"),
        (line(b'{"a":1e-99999999999999999999}'), STAMPED, "$.payload.data.a: a number this near to zero"),
        (line(b'{"a":"\xff"}'), STAMPED, "not UTF-8"),
        (line(rb'{"a":"\ud800"}'), STAMPED, "lone surrogate"),
        (line(b'{"a":100000000000000000001}'), STAMPED, "beyond 64 bits"),
        (line(b'{"a":%s}' % (b"9" * 5000)), STAMPED, "beyond 64 bits"),
        (line(b'{"a":100000000000000000000}', b""), FACTS, "beyond 64 bits"),
        (line(b'{"a":' + b"[" * 100_000), STAMPED, "nested deeper"),
        # Python's stack has room for these, or not, depending on the caller.
        (line(b'{"a":' + b"[" * 300 + b"?"), STAMPED, "nested deeper"),
        (line(b'{"a":"\\\\","b":' + b"[" * 300 + b"NaN"), STAMPED, "nested deeper"),
        (line(b'{"a":%s,"a":1}' % (b"[" * 300 + b"]" * 300)), STAMPED, "nested deeper"),
        (line(b"{}", b""), STAMPED, "$.offset: missing"),
        *[(line(b"{}", b',"offset":' + bad), STAMPED, "$.offset") for bad in (b"-1", b"0.0", b"false", b'"0"')],
        (line(b"{}", b',"offset":0,"x":1'), STAMPED, "$.x"),
        (line(b"{}"), FACTS, "persisted log"),
        (b"[" + line(b"{}", b"") + b"]", FACTS, "JSON Lines"),
        (b"{", FACTS, "one line"),
        (b"type,id", FACTS, "CSV"),
        (b'{"type":"t"}', FACTS, "--type-field"),
        (lines_of([gate("g", "a")]), FACTS, "only facts"),
        (lines_of([fact("u")]), FACTS, "--skip-undeclared"),
        (lines_of([response("c#1", 2)]), LineFormat(), "from 0 to 1"),
        (b'{"type":1}', RECORDS, "must be a string"),
        (b'{"type":"t","who":"me"}', RECORDS, "no member 'who.id'"),
        *[
            (b'{"type":"t","who":{"id":%s}}' % bad, RECORDS, "string or an integer")
            for bad in (b"null", b"true", b"1.5")
        ],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_reported_with_its_cause(core, text, line_format, cause):
    (fault,) = load(core, b"\n" + text, line_format)[1].faults
    assert (fault.line, fault.position, fault.kept) == (1, 0, False)
    assert cause in fault.cause


def test_only_the_first_fault_is_reported_unless_lenient(core):
    text = at(0, 5, 6) + b"damage\n" + at(8, 8)
    assert [fault[:3] for fault in load(core, text)[1].faults] == [(1, 1, 5)]
    loader, report = load(core, text, lenient=True)
    assert [(*fault[:3], fault.kept) for fault in report.faults] == [
        (1, 1, 5, True),
        (3, 3, None, False),
        (5, 4, 8, True),
    ]
    assert len(loader.log()) == 5


def test_offsets_are_checked_in_the_order_of_commits(core):
    loader = core.Loader(STAMPED)
    first, second = loader.parser(), loader.parser()
    block = bytearray(at(2, 3))
    second.parse(block)
    first.parse(memoryview(at(0, 1)))
    assert first.commit().faults == second.commit().faults == []
    block[:] = bytes(len(block))
    assert loader.log() == reread(core, at(0, 1, 2, 3))


def test_a_log_keeps_what_only_verify_objects_to(core):
    assert len(log_of(core, {**gate("g", "a"), "key": "k"}, response("c#1", "high"))) == 2


def test_plain_records_become_facts_and_others_are_counted(core):
    records = [{"type": "t", "who": {"id": -7}}, {"type": "tick"}, {"type": "t", "who": {"id": "x"}}, {"type": "tick"}]
    loader, report = load(core, lines_of(records), RECORDS._replace(skip_undeclared=True))
    assert loader.facts() == [fact("t", records[0], "-7"), fact("t", records[2], "x")]
    assert report.skipped == loader.facts().skipped == {"tick": 2}


def test_a_skipped_type_with_a_lone_surrogate_is_counted_as_text(core):
    _, report = load(core, b'{"type":"a\\udc00"}\n', RECORDS._replace(skip_undeclared=True))
    assert report.skipped == {"a\\udc00": 1}


def test_brackets_in_text_or_side_by_side_are_not_nesting(core):
    data = {"text": '\\"' + "[{" * 300, "wide": [[], {}] * 300, "repeated": 1}
    text = line(b'{"repeated":0,' + spell(data)[1:])  # a repeated name takes the compiled core's slow way too
    assert reread(core, text + b"\n")[0].data == data


def test_a_dotted_field_is_one_name_where_it_is_no_path(core):
    records = [{"type": "t", "who.id": "flat"}, {"type": "t", "who.id": "flat", "who": {"id": "nested"}}]
    loader, _ = load(core, lines_of(records), RECORDS)
    assert [each["key"] for each in loader.facts()] == ["flat", "nested"]


@pytest.mark.parametrize(
    ("understood", "published"),
    [({"a": 1}, {"a": 1}), ({"a": 1}, {"a": 2}), (1, 12), (12, 1), ("é", "é"), (nested(126), nested(126))],
)
def test_a_publication_is_read_as_written_whether_or_not_it_repeats_its_readiness(core, understood, published):
    data = {"triggeredBy": ["g"], "understanding": published}
    emissions = [ready("g", understood), fact("out", data), fact("out", {**data, "more": 1}), fact("out", data)]
    text = log_of(core, *emissions).to_jsonl()
    log = reread(core, text)
    assert (log.to_jsonl(), log.wire_size) == (text, len(text))
    assert log[1].data == log[3].data == data


def test_a_publication_is_held_to_the_limit_on_depth_though_its_readiness_was_within_it(core):
    readiness = log_of(core, ready("g", nested(127))).to_jsonl()
    publication = spell({**fact("out", {"triggeredBy": ["g"], "understanding": nested(127)}), "offset": 1})
    _, report = load(core, readiness + publication + b"\n")
    assert [fault.line for fault in report.faults] == [1]
