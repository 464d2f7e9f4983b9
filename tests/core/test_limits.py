"""Depth and size: whatever is committed can be written and read back, and snapshots cost no more than their parts."""

import numpy as np
import pytest

from nest_fast.errors import EmissionError
from nest_fast.limits import MAX_DEPTH, MAX_TUPLE_BYTES
from nest_fast.rules.envelope import fact
from tests.core.builders import emit, fed, gate, nested, reread, rule, say, semantic, the_fault


def test_the_deepest_payload_reads_back_and_one_deeper_is_refused(core):
    engine = fed(core, fact("t", {"v": nested(MAX_DEPTH - 2)}))
    assert reread(core, engine.log.to_jsonl()) == engine.log
    deepest = engine.log[0].data["v"]
    shared = nested(MAX_DEPTH - 3)
    for value in (nested(MAX_DEPTH - 1), nested(50_000), [deepest], [shared, [shared]]):
        with pytest.raises(EmissionError, match=f"deeper than {MAX_DEPTH} levels"):
            engine.run([fact("t", {"v": value})])


def test_a_tuple_that_would_be_derived_too_deep_is_a_defect(core):
    engine = fed(core, gate("g", "t"), emit("e", "g", "out"), fact("t", {"v": nested(MAX_DEPTH - 4)}))
    engine.run([fact("t", {"v": nested(MAX_DEPTH - 3)})])
    the_fault(engine, r"^descriptor 'e' failed at offset 6: it would commit a tuple nested deeper")
    assert reread(core, engine.log.to_jsonl()) == engine.log


def test_the_largest_tuple_reads_back_and_one_larger_is_refused(core):
    text = "\n" + "x" * (MAX_TUPLE_BYTES - len('"k"{"factType":"say","data":{"text":"\\n"}}'))
    engine = fed(core, say(text, "k"))
    assert reread(core, engine.log.to_jsonl())[0].wire_size == engine.log[0].wire_size
    with pytest.raises(EmissionError, match="larger than 64 MiB"):
        engine.run([say(text, "kk")])


def doubled(value, times):
    for _ in range(times):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda: doubled(0, 100),
        lambda: ["x" * 2**20] * 2**20,
        lambda: np.broadcast_to(0, (2**20, 2**20)),
        lambda: np.empty((2**40, 0)),
    ],
)
def test_a_small_value_that_spells_out_huge_is_refused(core, make):
    with pytest.raises(EmissionError, match="larger than 64 MiB"):
        fed(core, fact("t", {"v": make()}))


def test_snapshots_cannot_multiply_past_the_size_limit(core):
    engine = core.Engine()
    for stage in range(4):
        copies = [rule(f"s{index}", f"t{stage}") for index in range(200)]
        engine.run([gate(f"g{stage}", *copies), emit(f"e{stage}", f"g{stage}", f"t{stage + 1}")])
    engine.run([fact("t0")])
    the_fault(engine, "knot 'g2' failed .* would commit a tuple larger than 64 MiB")


@pytest.mark.parametrize(
    "journal",
    [gate("j", rule("say", reduce="append", field="text"), reset="never"), semantic("j", threshold=0, reset="never")],
    ids=["deterministic", "semantic"],
)
def test_a_journal_is_linear_in_memory_though_quadratic_on_the_wire(core, journal):
    small, large = (fed(core, journal, emit("e", "j", "out"), *[say("x" * 100)] * count).log for count in (500, 5000))
    assert large.wire_size > 90 * small.wire_size
    assert large.nbytes < 12 * small.nbytes
    assert large[-2:].wire_size == len(large[-2:].to_jsonl())
    assert large[:8] == small[:8]
