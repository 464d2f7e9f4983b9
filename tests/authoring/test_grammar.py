import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nest_fast import reference
from nest_fast.rules.messages import spell_path
from tests.authoring.documents import DROP, UNFOLD, WHOLE, changed, diagnostics

FUTURE = "declared but not yet supported at this stage"
RULE = "knots[0].wind.collect[0]"
SCHEMA = "descriptors[1].service.schema"


def paths(value, path=()):
    yield path, value
    if isinstance(value, dict | list):
        for step, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths(part, (*path, step))


PLACES = {spell_path(path): value for path, value in paths(WHOLE)}
CLOSED_MAPPINGS = [
    path
    for path, value in PLACES.items()
    if isinstance(value, dict) and not path.startswith(SCHEMA) and not path.endswith(".data")
]


@pytest.mark.parametrize("path", CLOSED_MAPPINGS)
def test_every_mapping_has_closed_keys(path):
    surplus = f"{path}.surplus".lstrip(".")
    (found,) = diagnostics(changed({surplus: 1}))
    assert found.path == surplus
    assert found.message.startswith("unknown key")


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("pipeline", DROP, "is required"),
        ("pipeline", " ", "non-empty string"),
        ("title", 5, "must be a string"),
        ("titel", "x", "unknown key; did you mean 'title'?"),
        ("runtime.mode", "threads", FUTURE),
        ("runtime.isolation", "full", FUTURE),
        ("inputs", {}, "must be a list"),
        ("inputs[1].id", "topic", "duplicate input id 'topic', first declared at inputs[0].id"),
        ("inputs[0].writes", "sys.x", "reserved namespace"),
        ("inputs[0].writes", "inference.response", "reserved namespace"),
        ("inputs[0].writes", "nest.clock", "another name, such as 'app.nest.clock'"),
        ("inputs[0].lists", "all", "'whole' or 'each'"),
        ("inputs[0].key", [], "non-empty list"),
        ("inputs[0].time", ["a"], "non-empty string"),
        ("closes", {}, "non-empty string"),
        ("knots[1].wind.expire", {}, "only a deterministic"),
        ("descriptors[0].id", "nest.closes", "reserved"),
        ("descriptors[0].fires", "every", "only an operator bind"),
        ("descriptors[1].fires", "until_sucess", "did you mean 'until_success'?"),
        *(("knots[0].wind.expire.after", after, "such as '15m'") for after in (15, "15", "1w", "-1s", "1h30m")),
        *(("knots[0].wind.expire.after", after, "from 1ms to 36500d") for after in ("0s", "0.5ms", "36501d")),
        ("knots[0].wind.expire.writes", "nest.failed", "reserved namespace"),
        ("branches[1].id", "main", "duplicate branch id"),
        ("knots[0].listen_on", "side", "only the 'main' branch is executable at this stage"),
        ("knots[0].strategy", "determinstic", "unknown strategy 'determinstic'; did you mean 'deterministic'?"),
        ("knots[0].wind", DROP, "is required"),
        ("knots[0].wind.collect", [], "non-empty list"),
        ("knots[0].wind.integrate", "local", "only a semantic_evaluator"),
        ("knots[0].wind.budget", 1, "only a semantic_evaluator"),
        ("knots[0].wind.reset", "always", "'on_ready' or 'never'"),
        (f"{RULE}.as", DROP, "is required"),
        (f"{RULE}.match", DROP, "is required"),
        (f"{RULE}.match_type", "x", "not both"),
        (f"{RULE}.reduce", "apend", "did you mean 'append'?"),
        (f"{RULE}.where[0]", {"field": "a"}, "needs one of equals, not_equals, in"),
        (f"{RULE}.match", [], "non-empty list"),
        (f"{RULE}.distinct", 1, "non-empty string"),
        (f"{RULE}.where[0].gt", True, "a number or a string"),
        (f"{RULE}.where[0].in", "a", "non-empty list"),
        (f"{RULE}.where[0].exists", "yes", "true or false"),
        ("knots[0].wind.report", "edges", "did you mean 'edge'?"),
        ("knots[1].wind.collect[0].reduce", "count", "only a deterministic knot"),
        (f"{RULE}.where[0].equals", [1], "equal nothing"),
        (f"{RULE}.where[0].not_equals", {}, "equal nothing"),
        ("knots[0].wind.collect[2].as", "topic", "duplicate slot name"),
        ("knots[0].condition", "topic != null or notes != null", "unsupported condition"),
        ("knots[0].condition", "other != null", "unknown name 'other'"),
        ("knots[0].condition", "topik != null", "did you mean 'topic'?"),
        ("knots[0].condition", "topic.a-b != null", "a name has only letters"),
        ("knots[0].condition", "", "unsupported condition"),
        ("knots[1].condition", "note != null", "must be a mapping"),
        ("knots[1].condition.evaluate", "control_questions", FUTURE),
        ("knots[1].condition.polarity", "out_of_bounds", FUTURE),
        ("knots[1].condition.evaluate_understanding", False, "true or left out"),
        ("knots[1].condition.questions", [], "non-empty list"),
        ("knots[1].condition.questions[0]", 7, "non-empty string"),
        ("knots[1].condition.threshold_grade", True, "must be a number, not true"),
        ("knots[1].wind.budget", 0, "positive integer"),
        ("knots[1].wind.budget", 1.5, "positive integer"),
        ("knots[1].wind.budget", True, "positive integer"),
        ("knots[1].wind.lane", "", "non-empty string"),
        ("knots[2].id", "gate", "duplicate knot id"),
        ("descriptors[0].on", "gaet", "unknown knot 'gaet'; did you mean 'gate'?"),
        ("descriptors[0].on", DROP, "is required"),
        ("descriptors[0].on_branch", "side", "only the 'main' branch"),
        ("descriptors[0].writes", "bind.rejected", "reserved namespace"),
        ("descriptors[0].demands", [], "only an operator bind"),
        ("descriptors[0].action", "unfold", FUTURE),
        *((f"descriptors[0].{key}", 1, FUTURE) for key in ("affinity", "synthesize", "fanout", "generate", "terminal")),
        ("descriptors[1].id", "ack", "duplicate descriptor id"),
        ("descriptors[1].writes", "x", "service.emit"),
        ("descriptors[1].demands[0].as", "frame", "duplicate scope name"),
        ("descriptors[1].demands[0].knot", "nothing", "unknown knot"),
        ("descriptors[1].demands[1].knot", "gate", "demanded twice"),
        ("descriptors[1].gates[0].scope", "activation", "unknown scope name"),
        ("descriptors[1].gates[0].min_grade", "high", "must be a number"),
        ("descriptors[1].service.emit", {}, "exactly one of"),
        (SCHEMA, DROP, "must declare a schema"),
        (SCHEMA, "schemas/a.json", "has no package"),
        (f"{SCHEMA}.unevaluatedProperties", False, "unsupported JSON Schema keyword at this stage"),
        (f"{SCHEMA}.properties.questions.items.pattern", "(", "must be a regular expression"),
        (f"{SCHEMA}.type", ["object", "nil"], "must be one of"),
        (f"{SCHEMA}.required", "questions", "list of distinct names"),
        (f"{SCHEMA}.enum", [], "non-empty list"),
        (f"{SCHEMA}.minimum", True, "must be a number"),
        (f"{SCHEMA}.minItems", -1, "0 or more"),
        (f"{UNFOLD}.for_each", "question", "did you mean 'questions'?"),
        (f"{UNFOLD}.knot.id", "cell", "must contain {index}"),
        (f"{UNFOLD}.knot.strategy", "deterministic", "must be 'semantic_evaluator'"),
        (f"{UNFOLD}.knot.condition.questions[0]", "{item.questoin}", "did you mean 'question'?"),
        (f"{UNFOLD}.head.data.text", "a {item.question.more}", "'more' is not a property"),
        (f"{UNFOLD}.head.data.of", "{scope.nothing.x}", "not bound in the scope"),
        (f"{UNFOLD}.head.data.emittedBy", "me", "sets this member itself"),
        (f"{UNFOLD}.head.writes", "service.request", "reserved namespace"),
        (f"{UNFOLD}.close.id", "planner", "duplicate descriptor id"),
        (f"{UNFOLD}.close.demands_from_items.as", "q", "must contain {index}"),
        (f"{UNFOLD}.close.demands_from_items.knot", "cell", "must contain {index}"),
        (f"{UNFOLD}.close.gates[0].scope", "q{index}", "such as 'q1'"),
        (f"{UNFOLD}.close.gates[0].scope", "q4", "no item binds"),
        (f"{UNFOLD}.close.service.emit.writes", "service.failed", "reserved namespace"),
    ],
)
def test_one_fault_draws_one_diagnostic_at_its_path(path, value, words):
    added = {
        "knots[0].wind.expire.after": {"knots[0].wind.expire": {"writes": "late"}},
        "knots[0].wind.expire.writes": {"knots[0].wind.expire": {"after": "1s"}},
        "knots[2].id": {"knots[2]": dict(WHOLE["knots"][0])},
        "knots[0].wind.collect[2].as": {"knots[0].wind.collect[2]": {"match": "x"}},
        "descriptors[1].demands[1].knot": {"descriptors[1].demands[1]": {"as": "again"}},
    }
    (found,) = diagnostics(changed({**added.get(path, {}), path: value}))
    assert (found.path, found.file, found.line) == (path, None, None)
    assert words in found.message


def test_a_closing_service_may_not_unfold():
    (found,) = diagnostics(changed({f"{UNFOLD}.close.service.emit": {"unfold": {}}}))
    assert "may not unfold" in found.message


def test_every_fault_is_reported_at_once():
    faults = {"pipeline": 1, f"{RULE}.reduce": "mean", "descriptors[0].on": "no", f"{UNFOLD}.knot.id": "x"}
    assert [found.path for found in diagnostics(changed(faults))] == list(faults)


@pytest.mark.parametrize(
    "faults",
    [
        {"knots[0].strategy": "determinstic", "knots[0].wind.rest": "never", "knots[0].condition": "no != null"},
        {"descriptors[0].action": DROP, "descriptors[0].writes": "sys.x"},
        {"descriptors[1].action": "operate", "descriptors[1].service.instruction": 5},
    ],
)
def test_a_wrong_strategy_or_action_hides_no_other_fault(faults):
    assert [found.path for found in diagnostics(changed(faults))] == list(faults)


def test_each_fault_of_a_condition_is_reported():
    first, second = diagnostics(changed({"knots[0].condition": "x != null && topic != null && topic >> 1"}))
    assert "unknown name 'x'; the slots are: 'topic', 'notes'" in first.message
    assert "expected a slot or a JSON value, found '>' at character 38" in second.message


def test_a_value_that_is_not_json_is_refused_with_its_path():
    (found,) = diagnostics(changed({"knots[1].condition.threshold_grade": float("nan")}))
    assert found.path == "knots[1].condition.threshold_grade"


ODD_VALUES = [DROP, None, True, 0, -1.5, "", "x", "{index}", "{item.x}", [], [None], [[]], [{}], {}, {"x": {}}]


def compiles_and_starts_or_is_refused(changes):
    try:
        document = changed(changes)
    except (LookupError, TypeError):  # one change took away the place of another
        return
    with contextlib.suppress(reference.PipelineError):
        pipeline = reference.load_pipeline(document)
        assert len(reference.Machine(pipeline, integrator=reference.demo_integrator).log) == len(pipeline.records)


def test_no_single_change_escapes_as_another_error():
    for path in list(PLACES)[1:]:
        for value in ODD_VALUES:
            compiles_and_starts_or_is_refused({path: value})


@given(st.dictionaries(st.sampled_from(list(PLACES)[1:]), st.sampled_from(ODD_VALUES), max_size=3))
def test_nor_do_several(changes):
    compiles_and_starts_or_is_refused(changes)
