import json
import pickle

import pytest

from nest_fast.authoring import demo
from tests.authoring.documents import UNFOLD, WHOLE, changed, diagnostics

GOLDEN_RECORDS = (
    '{"kind":"sys.knot.defined","key":null,"payload":{"id":"intent.understanding","strategy":"semantic_evaluator",'
    '"config":{"wind":{"collect":[{"as":"user_messages","match_type":"chat.message.received","reduce":"append",'
    '"field":"message"}]},"condition":{"evaluate_understanding":true,"questions":["What is the purpose of the '
    'question?","What are the external conditions?"],"threshold_grade":0.8}}}}',
    '{"kind":"sys.descriptor.defined","key":null,"payload":{"id":"action.notify.business.analyst",'
    '"subscribesTo":"intent.understanding","actionConfig":{"writes":"intent.understanding.ready"}}}',
)


def spelled(records):
    return tuple(json.dumps(record, separators=(",", ":")) for record in records)


def reordered(value):
    """Members reversed, but for the parts that are embedded as written."""
    if isinstance(value, dict):
        return {name: part if name in ("schema", "data") else reordered(part) for name, part in reversed(value.items())}
    return [reordered(part) for part in value] if isinstance(value, list) else value


def test_the_golden_pipeline_compiles_to_the_golden_records(nest):
    assert spelled(nest.load_pipeline(demo.PIPELINE).records) == GOLDEN_RECORDS


def test_the_golden_messages_reach_the_golden_grade(nest):
    pipeline = nest.load_pipeline(demo.PIPELINE)
    new = nest.Machine(pipeline, integrator=nest.demo_integrator).settle(
        pipeline.facts({"message": demo.MESSAGES}, key=demo.KEY)
    )
    assert [each.offset for each in new] == [2, 3, 4, 5]
    assert new[-1].data["understanding"]["grade"] == 0.9999999999999999


def test_records_have_one_member_order(nest):
    pipeline, other = nest.load_pipeline(WHOLE), nest.load_pipeline(reordered(WHOLE))
    assert spelled(pipeline.records) == spelled(other.records)
    assert pipeline.fingerprint == other.fingerprint
    gate, cell, _, planner = (record["payload"] for record in pipeline.records)
    assert gate["config"]["wind"]["collect"][0] == {
        "as": "topic",
        "match_type": "topic.received",
        "reduce": "latest",
        "where": [{"field": "value", "not_equals": None}],
    }
    assert list(cell["config"]["wind"]) == ["collect", "integrate", "reset", "lane", "budget"]
    assert list(planner["operator"]) == ["on", "on_as", "demands", "gates", "service"]


def test_a_changed_record_or_input_changes_the_fingerprint(nest):
    variants = [{}, {"knots[1].wind.budget": 3}, {"inputs[0].field": "other"}, {"inputs[0].key": "a"}, {"closes": "a"}]
    assert len({nest.load_pipeline(changed(variant)).fingerprint for variant in variants}) == len(variants)


def test_it_says_what_it_needs_of_an_assembly(nest):
    whole, golden = nest.load_pipeline(WHOLE), nest.load_pipeline(demo.PIPELINE)
    assert (whole.instructions, whole.has_unfold, whole.winds_through_world) == ({"plan", "harvest"}, True, True)
    assert (golden.instructions, golden.has_unfold, golden.winds_through_world) == (set(), False, False)
    assert (whole.default_integrator_knots, golden.default_integrator_knots) == ((), ("intent.understanding",))


def test_it_lists_every_type_that_can_be_written(nest):
    assert nest.load_pipeline(demo.PIPELINE).fact_types == {
        *("chat.message.received", "intent.understanding.ready", "nest.failed")
    }
    expiring = nest.load_pipeline(changed({"knots[0].wind.expire": {"after": "1s", "writes": "late"}}))
    assert expiring.fact_types - nest.load_pipeline(WHOLE).fact_types == {"late", "nest.clock"}
    assert {"seeded", "harvested", "bind.rejected", "service.failed", "inference.failed"} < expiring.fact_types
    assert (expiring.has_deadlines, nest.load_pipeline(WHOLE).has_deadlines) == (True, False)


@pytest.mark.parametrize(("threshold", "needs"), [(0, False), (0.05, True), (1, True), (1.5, False)])
def test_a_sown_knot_may_need_an_integrator_too(nest, threshold, needs):
    pipeline = nest.load_pipeline(changed({f"{UNFOLD}.knot.condition.threshold_grade": threshold}))
    assert pipeline.default_integrator_knots == (("cell.q{index}",) if needs else ())


def test_a_python_strategy_in_the_place_of_the_semantic_one_needs_no_integrator(nest):
    assert not nest.load_pipeline(demo.PIPELINE, strategies={"semantic_evaluator": Count}).default_integrator_knots


@pytest.mark.parametrize(
    ("after", "milliseconds"), [("1ms", 1), ("1.1s", 1100), ("15m", 900_000), ("2 h", 7_200_000), ("1d", 86_400_000)]
)
def test_a_duration_is_recorded_in_milliseconds(nest, after, milliseconds):
    records = nest.load_pipeline(changed({"knots[0].wind.expire": {"after": after, "writes": "late"}})).records
    assert records[0]["payload"]["config"]["wind"]["expire"] == {"after_ms": milliseconds, "writes": "late"}


def test_a_dotted_field_and_several_types_show_as_new_members(nest):
    rule = {"as": "topic", "match": ["a", "b"], "field": "x.y", "where": [{"lt": 2, "field": "x.z", "gt": 1}]}
    sown = {f"{UNFOLD}.knot.wind.collect[0].field": "of.{item.question}"}
    gate, *_, planner = nest.load_pipeline(changed({"knots[0].wind.collect[0]": rule, **sown})).records
    assert spelled(gate["payload"]["config"]["wind"]["collect"])[0] == (
        '{"as":"topic","match_type":"a","match_types":["a","b"],"reduce":"latest","field":"x.y","path":["x","y"],'
        '"where":[{"field":"x.z","path":["x","z"],"lt":2,"gt":1}]}'
    )
    template = planner["payload"]["operator"]["service"]["emit"]["unfold"]["knot"]
    assert template["config"]["wind"]["collect"][0]["path"] == ["of", "{item.question}"]


def test_a_default_that_is_written_out_changes_no_record(nest):
    assert nest.load_pipeline(changed({"descriptors[1].fires": "once"})).records == nest.load_pipeline(WHOLE).records


def test_an_input_says_how_lists_and_tables_enter(nest):
    pipeline = nest.load_pipeline(
        changed({"inputs[0].lists": "whole", "inputs[0].key": "a", "inputs[1].key": ["a", "b"]})
    )
    assert [(each.key, each.declares_field) for each in pipeline.inputs] == [(("a",), False), (("a", "b"), True)]
    assert [each["payload"]["data"] for each in pipeline.facts({"topic": [], "note": ["a", "b"]})] == [
        *({"value": []}, {"text": "a"}, {"text": "b"})
    ]


def test_the_fingerprint_is_what_version_0_1_gave(nest):
    assert nest.load_pipeline(WHOLE).fingerprint == "75929c71d0ea4969d6ca31f253ef30bf984cc42f9c97b9cb51e0451e6870fd78"


def test_neither_the_source_nor_a_copy_of_the_records_can_change_it(nest):
    source = changed({})
    pipeline = nest.load_pipeline(source)
    source["descriptors"][1]["service"]["schema"].clear()
    pipeline.records[0]["payload"]["config"].clear()
    assert nest.Machine(pipeline).log.to_jsonl() == nest.Machine(nest.load_pipeline(WHOLE)).log.to_jsonl()


def test_it_pickles_after_use(nest):
    pipeline = nest.load_pipeline(WHOLE)
    log = nest.Machine(pipeline).log
    assert nest.Machine(pickle.loads(pickle.dumps(pipeline))).log.to_jsonl() == log.to_jsonl()


def test_each_value_of_an_input_becomes_a_fact(nest):
    assert nest.load_pipeline(WHOLE).facts({"note": ["a", ["b"]], "topic": {"x": 1}}, key="k") == [
        nest.fact("note.received", {"text": "a"}, "k"),
        nest.fact("note.received", {"text": ["b"]}, "k"),
        nest.fact("topic.received", {"value": {"x": 1}}, "k"),
    ]


def test_an_undeclared_input_is_refused(nest):
    with pytest.raises(nest.EmissionError, match=r"'notes' is not an input .* did you mean 'note'"):
        nest.load_pipeline(WHOLE).facts({"topic": 1, "notes": 2})


def test_read_facts_takes_declared_inputs_only(nest, tmp_path):
    events = tmp_path / "events.jsonl"
    events.write_text('{"meta": {"type": "topic.received"}, "id": 7}\n{"meta": {"type": "other"}, "id": 8}\n')
    pipeline = nest.load_pipeline(WHOLE)
    with pytest.raises(nest.LogFormatError, match="line 2"):
        pipeline.read_facts(events, type_field="meta.type", key_field="id")
    facts = pipeline.read_facts(events, type_field="meta.type", key_field="id", skip_undeclared=True)
    assert ([each["key"] for each in facts], facts.skipped) == (["7"], {"other": 1})
    with pytest.raises(nest.NestError, match="need both"):
        pipeline.read_facts(events, type_field="meta.type")


class Count:
    def __init__(self, knot_id, config):
        self.fact_type = config["wind"]["collect"][0]["match_type"]
        self.wanted, self.seen = config["condition"]["at_least"], 0

    def matches(self, fact):
        return fact.fact_type == self.fact_type

    def wind(self, fact):
        self.seen += 1

    def test(self):
        return self.seen >= self.wanted

    def understanding(self):
        return {"seen": self.seen}

    def reset(self):
        self.seen = 0


def counting(condition):
    knot = {"id": "n", "strategy": "count", "wind": {"collect": [{"as": "x", "match": "tick"}]}, "condition": condition}
    return {"pipeline": "p", "inputs": [{"id": "tick", "writes": "tick"}], "knots": [knot]}


def test_a_registered_strategy_compiles_and_runs(nest):
    pipeline = nest.load_pipeline(counting({"at_least": 2}), strategies={"count": Count})
    new = nest.Machine(pipeline).run(pipeline.facts({"tick": [1, 2, 3]}))
    assert [each.payload["understanding"] for each in new.select(kind="sys.knot.ready")] == [{"seen": 2}]


def test_a_strategy_must_be_registered_and_accept_its_config():
    assert "unknown strategy 'count'" in diagnostics(counting({"at_least": 2}))[0].message
    assert "KeyError: 'at_least'" in diagnostics(counting({}), strategies={"count": Count})[0].message


def test_an_array_from_a_log_gives_the_facts_that_its_list_gives(nest):
    pipeline = nest.load_pipeline(WHOLE)
    topics = nest.Machine().run([nest.fact("a", {"topics": ["x", "y"]})])[0].data["topics"]
    assert pipeline.facts({"topic": topics}) == pipeline.facts({"topic": ["x", "y"]})
