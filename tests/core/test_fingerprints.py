import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nest_fast import _core
from nest_fast.core_types import LineFormat
from nest_fast.io.reading import read_facts, read_log
from nest_fast.reference import core as reference_core
from nest_fast.rules.envelope import fact
from tests.core.builders import emit, gate

SCALARS = (
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False, allow_infinity=False)
)
TEXTS = st.text('a"\\\n,:}]é', max_size=40)
VALUES = st.recursive(SCALARS | TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=12)


def of_lines(core, *lines):
    found = core.fingerprints(read_facts(core, io.BytesIO("\n".join(lines).encode()), LineFormat()))
    return list(memoryview(found).cast("Q"))


def line(data, key='"k"', fact_type="t", more=""):
    return f'{{"kind":"domain.fact","key":{key},"payload":{{"factType":"{fact_type}","data":{data}{more}}}}}'


def test_a_fingerprint_never_changes(core):
    assert of_lines(core, line('{"a":[1,2.5,{"é":null}],"text of some length":true}', more=',"at":7')) == [
        15701727071548604099
    ]


def test_only_the_value_counts(core):
    spellings = [
        '{"a":1,"b":{"c":[0.5,"é"],"d":1700000000.1234567}}',
        '{ "b" : {"d":1700000000.123456789, "c":[5e-1,"\\u00e9"]}, "a":1.0 }',
    ]
    assert len(set(of_lines(core, *map(line, spellings)))) == 1


def test_any_difference_counts(core):
    values = [
        "1",
        "true",
        '"1"',
        "10",
        "1.5",
        "[1]",
        "[[1]]",
        "[]",
        "{}",
        "[{}]",
        "[[]]",
        "null",
        '""',
        "[1,2]",
        "[2,1]",
    ]
    data = ["{}", '{"a":1,"b":2}', '{"a":2,"b":1}', '{"a":{"b":1}}', '{"b":{"a":1}}', *(f'{{"v":{v}}}' for v in values)]
    others = [line("{}", key) for key in ("null", '"null"', '"j"')] + [line("{}", fact_type="u")]
    others += [line("{}", more=more) for more in (',"at":1', ',"at":2', ',"note":1')]
    found = of_lines(core, *map(line, data), *others)
    assert len(set(found)) == len(found)


FLAT = st.dictionaries(st.text("ae.,:"), st.none() | st.integers(-99, 99) | st.text("ae.,:}"))


@given(
    st.dictionaries(TEXTS, VALUES) | FLAT, st.none() | TEXTS, st.sampled_from([{}, {"at": -5}, {"at": 1, "note": [1]}])
)
def test_both_cores_agree_however_a_fact_is_held(data, key, more):
    emission = fact("a", data, key)
    emission["payload"] |= more
    found = set()
    for core in (_core, reference_core):
        engine = core.Engine(core.Programme([gate("whole", "a"), emit("out", "whole", "b")]))
        engine.run([emission])
        live, stored = (
            bytes(core.fingerprints(log.select(kind="domain.fact")))
            for log in (engine.log, read_log(core, io.BytesIO(engine.log.to_jsonl())))
        )
        assert live == stored and len(live) == 16
        assert of_lines(core, json.dumps(emission)) == [int.from_bytes(live[:8], "little")]
        found.add(live)
    assert len(found) == 1


def test_items_are_chosen_by_a_mask(core):
    view = core.Engine().run([fact("t", {"n": n}) for n in range(6)])[::-1]
    chosen = core.chosen(view, b"\1\0\0\7\0\1")
    assert [each.offset for each in chosen] == [5, 2, 0] and not core.chosen(view, bytearray(6))
    assert core.lines_without_offsets(chosen[:1]) == line('{"n":5}', "null").encode() + b"\n"
    with pytest.raises(ValueError, match="mask of 6 bytes, found 1"):
        core.chosen(view, b"\1")
