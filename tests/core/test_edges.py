"""Both cores agree on each side of every bound of a fast path. Random input meets these too rarely."""

from itertools import product

import pytest

from nest_fast.limits import MAX_DEPTH, MAX_INTEGER, MIN_INTEGER
from nest_fast.rules.envelope import fact
from tests.core.builders import bind, emit, facts_of, gate, load, nested, ready, rule
from tests.core.test_differential import outcome
from tests.fuzz.targets import EMISSIONS, agree, as_member

LEADS = b"\x7f\x80\xc1\xc2\xdf\xe0\xe1\xec\xed\xee\xef\xf0\xf1\xf4\xf5"
UTF8 = [
    bytes([lead, second]) + rest
    for lead, second, rest in product(LEADS, b"\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0", [b"", b"\xbf", b"\xc0", b"\x80\x80"])
]
UNITS = [0, 0x1F, 0x20, 0x22, 0x5C, 0x7F, 0x80, 0x7FF, 0x800, 0xD7FF, 0xD800, 0xDBFF, 0xDC00, 0xDFFF, 0xE000, 0xFFFF]
ESCAPES = [b"\\u%04x\\u%04X" % pair for pair in product(UNITS, UNITS)]
ESCAPES += [before + bytes([byte]) for before in (b"", b"\\", b"\\\\", b"\\u000") for byte in range(128) if byte != 10]


def in_strings(pieces):
    """Where a string's scan begins, and where a later vector begins and ends."""
    openings = [b"", *("é".encode() + b"x" * length for length in (0, 12, 13, 14))]
    return [b'"%s%s"' % pair for pair in product(openings, pieces)]


TEXTS = {
    "UTF-8": in_strings(UTF8),
    "escapes": in_strings(ESCAPES),
    "integers": [b"%d" % (bound + step) for bound in (MIN_INTEGER, -MIN_INTEGER, MAX_INTEGER) for step in range(-2, 3)],
    "floats": [
        f"{sign}{float(f'{digits}e{power}'):{form}}".encode()
        for sign, digits, form in product(
            "- ", ("1", "9.99999999999999", "1.000000000000001"), ("", ".1f", ".7f", ".20f")
        )
        for power in (-324, -7, -6, -5, -4, 8, 9, 14, 15, 16, 307)
    ],
    "nesting": [
        opening * levels + innermost + closing * levels
        for (opening, closing), innermost in product([(b"[", b"]"), (b'{"":', b"}")], [b"[]", b"{}"])
        for levels in range(MAX_DEPTH - 4, MAX_DEPTH)
    ],
    "repeated names": [
        b'{%s,"0":1}' % b",".join(b'"%d":0' % name for name in range(count)) for count in (1, 47, 48, 8191, 8192)
    ],
}


@pytest.mark.parametrize("name", TEXTS)
def test_texts(name):
    lines = b"\n".join(map(as_member, TEXTS[name]))

    def observe(core):
        loader, report = load(core, lines, EMISSIONS, lenient=True)
        yield from report.faults
        yield from loader.facts().to_jsonl().split(b"\n")

    agree(observe)


def agree_on_runs(*batches):
    def observe(core):
        engine = core.Engine()
        for batch in batches:
            yield outcome(engine.run, batch(core) if callable(batch) else batch)
        yield from engine.log.to_jsonl().split(b"\n")
        yield engine.log.survey()

    agree(observe)


def test_strings_that_end_at_the_end_of_a_page():
    """Those are encoded a byte at a time. Among so many, some of each kind do."""
    texts = ["x" * (length % 200) + odd * 15 for odd in '\x1f "\\' for length in range(4000)]
    agree_on_runs([fact("t", {"x": texts})])


def test_a_key_with_many_clews():
    knots = [gate(f"g{n}", "a", f"b{n % 3}") for n in range(200)]
    agree_on_runs(knots, [fact(name, key="k") for name in ("a", "b0", "a", "b1", "b0")])


@pytest.mark.parametrize("earlier", [[None], ["7"], ["other"], ["other", "7"]])
@pytest.mark.parametrize("count", [2047, 2048])
def test_many_facts_onto_a_log_that_has_keys_already(earlier, count):
    many = [fact("b", key=str(n % 700)) for n in range(count)]
    later = [fact("a", key=key) for key in ("8", "other", "new")]
    agree_on_runs(
        [gate("g", "a", "b"), *(fact("a", key=key) for key in earlier)], lambda core: facts_of(core, *many), later
    )


def test_keys_are_still_found_after_a_refused_batch_made_their_table_grow():
    """Growth can put a new key ahead of an old one where probing wraps round, which a few tables in a hundred meet."""
    for trial in range(600):
        old = [f"{trial}/{n}" for n in range(5)]
        refused = [*(fact("a", key=f"{trial}+{n}") for n in range(30)), {"kind": "unknown"}]
        agree_on_runs(
            [gate("g", "a", "b"), *(fact("a", key=key) for key in old)], refused, [fact("b", key=key) for key in old]
        )


def test_grades_that_a_double_cannot_tell_apart():
    grades = [2**53, 2.0**53, 2**53 + 1, MAX_INTEGER - 1, MAX_INTEGER, 2.0**64, -(2**53) - 1, -(2.0**53)]
    binds = [bind(f"b{n}", None, ["s"], gates=[{"scope": "s", "min_grade": each}]) for n, each in enumerate(grades)]
    agree_on_runs(binds, [ready("s", {"grade": each}, str(n)) for n, each in enumerate(grades)])


@pytest.mark.parametrize("reduce", ["latest", "append"])
@pytest.mark.parametrize("levels", range(MAX_DEPTH - 5, MAX_DEPTH - 1))
def test_a_field_keeps_its_depth(reduce, levels):
    units = [gate("g", rule("a", reduce=reduce, field="x")), emit("e", "g", "out")]
    agree_on_runs(units, [fact("a", {"x": ["]]\\", nested(levels - 1), []]})])
