"""Handles behave as the values they stand for, and nothing reached from them changes the log."""

import copy
import operator
import pickle
from collections.abc import Mapping, Sequence

import pytest

from nest_fast.rules.envelope import fact
from tests.core.builders import emit, fed, gate, rule, say, semantic

DATA = {"n": 1, "xs": [1, {"deep": [2.5]}, "three"], "none": None}


@pytest.fixture
def committed(core):
    return core.Engine().run([fact("t", DATA, "k")])[0]


def test_a_record_is_a_mapping(core, committed):
    data = committed.data
    assert isinstance(data, Mapping)
    assert isinstance(data["xs"][1], core.Record)
    assert (len(data), list(data), data.get("absent", 0), "none" in data) == (3, list(DATA), 0, True)
    assert dict(data.items()) == DATA == data
    assert data == dict(reversed(DATA.items()))
    assert data != {**DATA, "n": 2}
    assert repr(data) == f"Record({DATA!r})"
    with pytest.raises(KeyError):
        data["absent"]


def test_an_array_is_a_sequence(committed):
    items, plain = committed.data["xs"], DATA["xs"]
    assert isinstance(items, Sequence)
    assert items == plain == items
    assert items == tuple(plain)
    assert items != plain[:2]
    assert (items[-1], items.index("three"), list(reversed(items))) == ("three", 2, plain[::-1])
    assert type(items[::2]) is list
    assert items[::2] == plain[::2]
    assert (repr(items), items.to_json()) == (f"Array({plain!r})", b'[1,{"deep":[2.5]},"three"]')
    with pytest.raises(IndexError):
        items[3]


def test_a_tuple_shows_its_envelope(core, committed):
    payload = {"factType": "t", "data": DATA}
    assert list(committed.to_dict().items()) == [
        ("kind", "domain.fact"),
        ("key", "k"),
        ("payload", payload),
        ("offset", 0),
    ]
    assert repr(committed) == f"WaveTuple(offset=0, kind='domain.fact', key='k', payload={payload!r})"
    twin, later = core.Engine().run([fact("t", DATA, "k")] * 2)
    assert len({committed, twin, later}) == 2
    assert committed != committed.to_dict()
    registration = core.Engine().run([gate("g", "a")])[0]
    assert (registration.fact_type, registration.data) == (None, None)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_are_equal_handles(core, committed, duplicate):
    derived = fed(core, gate("g", rule("say", reduce="append")), semantic("c", threshold=0), say("x")).log[-2:]
    for handle in (
        committed,
        committed.data,
        committed.data["xs"],
        *derived,
        derived[0].payload["understanding"]["say"],
    ):
        assert type(duplicate(handle)) is type(handle)
        assert duplicate(handle) == handle
        assert duplicate(handle).to_json() == handle.to_json()


def test_handles_refuse_change(committed):
    for handle, place in ((committed.data, "n"), (committed.data["xs"], 0)):
        for refused in ((operator.setitem, handle, place, 0), (operator.delitem, handle, place), (hash, handle)):
            with pytest.raises(TypeError):
                operator.call(*refused)
    for name in ("offset", "kind", "key", "payload", "other"):
        with pytest.raises(AttributeError):
            setattr(committed, name, None)


def test_neither_the_callers_values_nor_copies_reach_the_log(core):
    seeds = [gate("g", "t"), emit("e", "g", "out"), fact("t", copy.deepcopy(DATA))]
    log = fed(core, *seeds).log
    before = log.to_jsonl()
    seeds[0]["payload"]["config"].clear()
    seeds[2]["payload"]["data"]["xs"][1]["deep"].clear()
    log[2].to_dict()["payload"]["data"]["xs"].clear()
    log[2].data["xs"].to_list()[1].clear()
    log[-1].data.to_dict()["understanding"]["t"].clear()
    assert log.to_jsonl() == before


def test_a_handle_outlives_its_engine(core):
    items = core.Engine().run([fact("t", DATA)])[0].data["xs"]
    core.Engine().run([fact("other", {"xs": "x" * 1000})] * 100)
    assert items == DATA["xs"]


def test_a_record_reverses_as_a_dict_does(core):
    assert list(reversed(fed(core, fact("a", {"x": 1, "y": 2})).log[0].data)) == ["y", "x"]
