"""The grammar of a condition, what it is true of, and what it lacks."""

import pytest

from nest_fast.rules.conditions import MAX_NESTING, MAX_TESTS, parse_condition
from nest_fast.rules.envelope import fact
from tests.core.builders import data_of, fed, gate, rule, understandings


def having(core, condition, **slots):
    """An engine whose knot has taken these values from one fact. It also has the slots a, b and c."""
    rules = [rule(name, "in", field=name) for name in {"a": 0, "b": 0, "c": 0, **slots}]
    return fed(core, gate("g", *rules, condition=condition), fact("in", slots, "k"))


@pytest.mark.parametrize(
    ("condition", "slots", "is_true"),
    [
        ("a == 1 || b == 1 && c == 1", {"a": 1}, True),
        ("(a == 1 || b == 1) && c == 1", {"a": 1}, False),
        ("!(a > 1)", {}, True),
        ("a <= 1", {}, False),
        ("a >= null", {"a": None}, False),
        ("a == b", {"a": None}, True),
        ("a != 1", {}, True),
        ('a == 1.0 && a != true && a != "1"', {"a": 1}, True),
        ("a == b", {"a": [1], "b": [1]}, False),
        ("a > b", {"a": 2**53 + 1, "b": 2.0**53}, True),
        ("a < 1.8446744073709552e19 && a > 18446744073709551614", {"a": 2**64 - 1}, True),
        ("a == -9223372036854775808.0", {"a": -(2**63)}, True),
        ('a < "#" && a > "!"', {"a": '"'}, True),
        ('a < " " && a > "\\u0009"', {"a": "\n"}, True),
        ('a > "\\uffff"', {"a": "😀"}, True),
        ('a == "&& \\" ||"', {"a": '&& " ||'}, True),
        ("a.x.y == 1", {"a": {"x": {"y": 1}}}, True),
        ("a.x.y == 2", {"a": {"x": {"y": 1}, "x.y": 2}}, True),
        ("a.x == 2 && a.x.y == null", {"a": {"x": {"y": 1}}, "a.x": 2}, True),
        ("a.0 == null", {"a": [1]}, True),
        ("null != null && true == null", {"null": 1, "true": None}, True),
        ("größe > 1", {"größe": 2}, True),
        ("a == null || a > 1", {}, True),
        ("b == 1 || a > 1", {"a": "text", "b": 1}, True),
        ("!false", {}, True),
    ],
)
def test_truth(core, condition, slots, is_true):
    log = having(core, condition, **slots).log
    assert (len(understandings(log)), len(log)) == (is_true, 2 + is_true)


@pytest.mark.parametrize(
    ("condition", "slots", "lacks"),
    [
        ("b != null && a != null && c == null", {"c": 1}, ("b", "a")),
        ("a != null && (b >= a || a == 0)", {"a": 5}, ("b",)),
        ("a != null && (b >= a || a == 0)", {"b": 5}, ("a",)),
        ("a != null && (b >= a || a == 0)", {"a": 5, "b": 1}, ()),
        ("(a != null || b != null) && c != null", {"a": 1}, ("c",)),
        ("!(a == null || b == null)", {"a": 1}, ("b",)),
        ("a.x > 1 && b.x > 1", {"a": {}}, ("a.x", "b")),
        ("false", {}, ()),
    ],
)
def test_a_clew_lacks_what_is_empty_in_the_tests_that_fail(core, condition, slots, lacks):
    engine = having(core, condition, **slots)
    assert [entry.lacks for entry in (*engine.survey().entries, *engine.log.survey().entries)] == [lacks] * 2


@pytest.mark.parametrize(
    ("condition", "slots", "words"),
    [
        ("a > 1", {"a": "5"}, """'a' is "5", and cannot be ordered with 1"""),
        ("1.5 < a.x", {"a": {"x": True}}, "'a.x' is true, and cannot be ordered with 1.5"),
        ("!(a <= b)", {"a": [1], "b": [1]}, "'a' is [1], and cannot be ordered with 'b', which is [1]"),
    ],
)
def test_values_that_have_no_order_are_a_fault_that_keeps_the_clew(core, condition, slots, words):
    engine = having(core, condition, **slots)
    (failure,) = data_of(engine.log, "nest.failed")
    assert words in failure["reason"]
    assert (understandings(engine.log), engine.survey().waiting) == ([], 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "found the end"),
        ("a", "a comparison, as in 'a != null'"),
        ("a = 1", "found '=' at character 3; write '=='"),
        ("a == 1 and a == 2", "write '&&'"),
        ("a == 'x'", """write '"'"""),
        ("a + 1 > 2", "no arithmetic"),
        ("a.x-1 > 2", "no arithmetic"),
        ("1 < a < 3", "found '<'"),
        ("(a == 1", "')'"),
        ("a == 01", "a slot or a JSON value"),
        ('a == "open', "a slot or a JSON value"),
        ("a == NaN", "unknown name 'NaN'"),
        ("a. == 1", "unknown name 'a.'"),
        ("a == 1e999", "infinity"),
        ("a == 18446744073709551616", "beyond 64 bits"),
        ('a == "\\ud800"', "surrogate"),
        ("(" * (MAX_NESTING + 1) + "true" + ")" * (MAX_NESTING + 1), f"limit of {MAX_NESTING}"),
        ("||".join(f"a=={at}" for at in range(MAX_TESTS + 1)), f"limit of {MAX_TESTS:,}"),
    ],
    ids=lambda value: value[:20],
)
def test_a_condition_outside_the_grammar(text, words):
    (fault,) = parse_condition(text, ["a"])[1]
    assert words in fault


def test_a_condition_at_the_limits(core):
    nested = "a == 0 || (a == 1 && (" * (MAX_NESTING // 2) + "true" + ")" * MAX_NESTING
    wide = "||".join(f"a=={at}" for at in reversed(range(MAX_TESTS)))
    for condition in (nested, wide, "!" * 100_000 + "a == 1", " && ".join(["a != null"] * (MAX_TESTS + 1))):
        assert understandings(having(core, condition, a=1).log) == [{"a": 1}]
