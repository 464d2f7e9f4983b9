"""The log, its views and checked facts, as sequences."""

import itertools
import pickle
from collections.abc import Sequence

import pytest

from nest_fast.core_types import COLUMN_TYPES, KINDS
from nest_fast.rules.envelope import fact
from nest_fast.rules.values import spell
from tests.core.builders import STAMPED, bind, emit, facts_of, fed, gate, log_of, say, world


@pytest.fixture
def engine(core):
    return fed(core, gate("g", "a"), emit("e", "g", "out"), fact("b", key="y"), fact("a", {"é": 1}, "x"), fact("b"))


def offsets(view):
    return [each.offset for each in view]


def test_a_log_is_a_sequence(core, engine):
    log = engine.log
    assert isinstance(log, Sequence)
    assert isinstance(log, core.LogView)
    assert (len(log), log[-1].offset, log.index(log[3])) == (7, 6, 3)
    assert (offsets(log[1:6:2]), offsets(log[::-1][:2]), offsets(log[9:])) == ([1, 3, 5], [6, 5], [])
    assert (repr(log), repr(log[:2])) == ("<Log of 7 tuples>", "<LogView of 2 tuples>")
    assert log == list(log) == log[:]
    assert log[:2] != log[1:3]
    for index in (7, -8):
        with pytest.raises(IndexError, match="log index out of range"):
            log[index]


def test_the_log_grows_but_views_and_iterators_do_not(engine):
    log, view, selection, iterator = engine.log, engine.log[:], engine.log.select(fact_type="b"), iter(engine.log)
    assert offsets(engine.run([fact("b")])) == [7]
    assert (len(log), len(view), len(selection), len(list(iterator))) == (8, 7, 2, 7)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, [0, 1, 2, 3, 4, 5, 6]),
        ({"kind": "sys.knot.ready"}, [4]),
        ({"fact_type": "b"}, [2, 6]),
        ({"fact_type": ["out", "a", "unseen"]}, [3, 5]),
        ({"fact_type": ()}, []),
        ({"key": "x"}, [3, 4, 5]),
        ({"key": "unseen"}, []),
        ({"key": None}, [0, 1, 6]),
        ({"key": None, "kind": "domain.fact"}, [6]),
    ],
)
def test_select(engine, filters, expected):
    assert offsets(engine.log.select(**filters)) == expected
    assert offsets(engine.log[::-1].select(**filters)) == expected[::-1]


def test_a_misspelt_kind_or_column_is_an_error(engine):
    with pytest.raises(ValueError, match="unknown kind 'fact'"):
        engine.log.select(kind="fact")
    with pytest.raises(ValueError, match="unknown column 'size'"):
        engine.log.columns("size")


def test_types_are_counted_in_order_of_first_appearance(engine):
    assert list(engine.log.count_types().items()) == [("b", 2), ("a", 1), ("out", 1)]


def test_split_fills_each_part_as_far_as_it_can(engine):
    log = engine.log
    assert log.wire_size == len(log.to_jsonl())
    assert [len(part) for part in log.split(1)] == [1] * 7
    assert [len(part) for part in log.split(log.wire_size)] == [7]
    assert [len(part) for part in log.split(log.wire_size - 1)] == [6, 1]
    assert log[:0].split(100) == []


def test_spell_into_grows_a_buffer_and_never_shrinks_it(engine):
    buffer = bytearray()
    for view in (engine.log, engine.log[2:3]):
        length = view.spell_into(buffer)
        assert buffer[:length] == view.to_jsonl()
        assert len(buffer) >= engine.log.wire_size


def test_columns(core):
    engine = fed(core, world("c", threshold=0), gate("g", "say"), emit("e", "g", "out"), bind("op", "g"), say("x", "k"))
    engine.run([fact("head", {"emittedBy": "op#1", "uid": "not ours"}, "j"), fact("t", {"bindId": 1})])
    columns = engine.log.columns()

    def texts(name):
        return [None if code < 0 else columns.labels[name][code] for code in columns[name]]

    assert {name: column.dtype.name for name, column in columns.items()} == COLUMN_TYPES
    assert columns["offset"].tolist() == list(range(11))
    assert columns["wire_bytes"].tolist() == [len(line) for line in engine.log.to_jsonl().splitlines(keepends=True)]
    assert tuple(columns.labels["kind"]) == KINDS
    for name in ("kind", "key", "fact_type"):
        assert texts(name) == [getattr(each, name) for each in engine.log]
    assert texts("knot") == ["c", "g", None, None, None, "c", "g", "g", None, None, None]
    assert texts("bind") == [None, None, "e", "op", None, None, None, None, "op", None, None]
    assert texts("uid") == [None, None, None, None, None, "c#1", None, None, "op#1", "op#1", None]


def test_key_codes_hold_across_views_and_others_do_not(core):
    columns = log_of(core, fact("a", key="x"), fact("b", key="y"))[1:].columns("key", "fact_type")
    assert {name: column.tolist() for name, column in columns.items()} == {"key": [1], "fact_type": [0]}


def test_facts_are_a_sequence_of_emissions(core):
    emissions = [fact("a", {"n": 1}, "x"), fact("b"), fact("a", key="x")]
    facts = facts_of(core, *emissions)
    assert facts == emissions
    assert (repr(facts), type(facts[0]), type(facts[1:])) == ("<Facts of 3 emissions>", core.Record, core.Facts)
    assert facts[1:2].to_jsonl() == b'{"kind":"domain.fact","key":null,"payload":{"factType":"b","data":{}}}\n'
    assert facts.wire_size == len(facts.to_jsonl())
    assert list(facts.by_key().items()) == [("x", emissions[::2]), (None, emissions[1:2])]
    assert core.Engine().run(facts[::-1]) == core.Engine().run(emissions[::-1])


def test_a_key_always_falls_in_the_same_part(core):
    parts = facts_of(core, *(fact("t", key=key) for key in ("a", "b", "é", None, "a"))).partition(1000)
    expected = {206: [None], 656: ["é"], 714: ["b"], 765: ["a", "a"]}
    assert {index: [each["key"] for each in part] for index, part in enumerate(parts) if part} == expected


def test_a_log_and_its_views_refuse_to_be_pickled(core):
    log = fed(core, fact("a")).log
    for rows in (log, log[:], facts_of(core, fact("a"))):
        with pytest.raises(TypeError, match="cannot be pickled: write it to a file"):
            pickle.dumps(rows)


@pytest.mark.parametrize("start", [0, 7, 2**32 - 2, 2**40 + 1])
def test_a_log_is_indexed_by_offset_wherever_it_starts(core, start):
    offsets = list(range(start, start + 5))
    text = b"".join(spell({**fact("t", {}, str(offset % 2)), "offset": offset}) + b"\n" for offset in offsets)
    loader = core.Loader(STAMPED, start=start)
    parser = loader.parser()
    parser.parse(text)
    assert parser.commit().faults == []
    log = loader.log()
    assert (log.start, log.stop, len(log), log.to_jsonl(), log.wire_size) == (start, start + 5, 5, text, len(text))
    assert [log[offset].offset for offset in offsets] == log.columns("offset")["offset"].tolist() == offsets
    assert log[-1] == log[:][4] == pickle.loads(pickle.dumps(log[start + 4])) == next(reversed(log))
    assert log.index(log[-2]) == start + 3
    assert [each.offset for each in log.select(key="1")] == [offset for offset in offsets if offset % 2]
    assert b"".join(part.to_jsonl() for part in log.split(200)) == text
    bounds = [None, 0, max(start - 1, 0), start + 1, start + 9, -2, -7]
    for cut in itertools.starmap(slice, itertools.product(bounds, bounds, [1, 2, -1, -3])):
        chosen = [offset for offset in offsets if offset in range(start + 5)[cut]]
        assert [each.offset for each in log[cut]] == sorted(chosen, reverse=cut.step < 0)
    for missing in (start + 5, -6, start - 1 if start else 5):
        with pytest.raises(IndexError):
            log[missing]


def test_a_filter_takes_several_values_and_refuses_what_could_match_nothing(core):
    engine = core.Engine()
    log = engine.run([fact("a", key="1"), fact("b", key="2"), fact("c"), fact("a", key="1")])

    def offsets(**filters):
        return [each.offset for each in log.select(**filters)]

    assert offsets(key=["1", None]) == offsets(fact_type=iter("ac")) == [0, 2, 3]
    assert offsets(key={"2"}, kind=["domain.fact", "sys.knot.ready"]) == [1]
    assert offsets(key=[]) == offsets(kind=[]) == offsets(fact_type=[]) == []
    for wrong in (1, [1], b"1", [["1"]], True):
        for name, error in (("key", TypeError), ("fact_type", TypeError), ("kind", ValueError)):
            with pytest.raises(error):
                log.select(**{name: wrong})
    for surveyed in (engine, engine.log):
        for wrong in (1, ["1"]):
            with pytest.raises(TypeError, match="a key is a string or None"):
                surveyed.survey(key=wrong)
