"""Short ways to write emissions, and to read a log back."""

import json
import re

from nest_fast.core_types import LineFormat
from nest_fast.rules.envelope import fact
from nest_fast.rules.records import closing_payload

STAMPED = LineFormat(stamped=True)
INTENTIONS = ("inference.request", "service.request")


def rule(slot, fact_type=None, reduce="latest", **more):
    return {"as": slot, "match_type": fact_type or slot, "reduce": reduce, **more}


def knot(knot_id, strategy, config):
    return {"kind": "sys.knot.defined", "key": None, "payload": {"id": knot_id, "strategy": strategy, "config": config}}


def gate(knot_id, *rules, condition=None, **wind):
    """A deterministic knot, which by default needs all its slots. A rule may be just a name."""
    rules = [rule(each) if isinstance(each, str) else each for each in rules]
    condition = condition or " && ".join(f"{each['as']} != null" for each in rules)
    return knot(knot_id, "deterministic", {"wind": {"collect": rules, **wind}, "condition": condition})


def semantic(knot_id, *rules, threshold=0.5, evaluate=True, **wind):
    """A semantic knot, which by default appends the `text` of each `say`."""
    collect = list(rules) or [rule("say", reduce="append", field="text")]
    condition = {"evaluate_understanding": evaluate, "questions": ["why?"], "threshold_grade": threshold}
    return knot(knot_id, "semantic_evaluator", {"wind": {"collect": collect, **wind}, "condition": condition})


def world(knot_id, *rules, **options):
    return semantic(knot_id, *rules, integrate="through_world", **options)


def descriptor(descriptor_id, **members):
    return {"kind": "sys.descriptor.defined", "key": None, "payload": {"id": descriptor_id, **members}}


def emit(descriptor_id, knot_id, writes):
    return descriptor(descriptor_id, subscribesTo=knot_id, actionConfig={"writes": writes})


def bind(bind_id, on=None, demands=(), writes="done", **more):
    """An operator bind. Each demand is a knot, bound under its own name."""
    operator = {"demands": [{"as": name, "knot": name} for name in demands], **more}
    operator["service"] = {"instruction": "do", "emit": {"writes": writes}}
    return descriptor(bind_id, operator=operator if on is None else {"on": on, **operator})


def closes(*fact_types):
    return {"kind": "sys.descriptor.defined", "key": None, "payload": closing_payload(list(fact_types))}


def ready(knot_id, understanding, key=None):
    return {"kind": "sys.knot.ready", "key": key, "payload": {"knotId": knot_id, "understanding": understanding}}


def say(text, key=None):
    return fact("say", {"text": text}, key)


def response(uid, grade, key=None, state="s"):
    return fact(
        "inference.response", {"knotId": uid.partition("#")[0], "uid": uid, "state": state, "grade": grade}, key
    )


def nested(levels):
    """Arrays, `levels` deep."""
    value = []
    for _ in range(levels - 1):
        value = [value]
    return value


def fed(core, *emissions, **options):
    """An engine that has run each emission in turn."""
    engine = core.Engine(**options)
    for emission in emissions:
        engine.run([emission])
    return engine


def the_fault(engine, pattern=""):
    """The one fault that the engine has reported, which is then forgotten."""
    (fault,) = engine.faults
    engine.faults.clear()
    assert re.search(pattern, str(fault)), fault
    assert engine.log.select(fact_type="nest.failed")[-1].data == fault.failure
    assert engine.stopped is None and engine.quiescent
    return fault


def understandings(log):
    return [each.payload["understanding"] for each in log.select(kind="sys.knot.ready")]


def data_of(log, fact_type):
    return [each.data for each in log.select(fact_type=fact_type)]


def load(core, text, line_format=STAMPED, lenient=False):
    """The loader that has taken one block, and its report."""
    loader = core.Loader(line_format, None, lenient)
    parser = loader.parser()
    parser.parse(text)
    return loader, parser.commit()


def reread(core, text):
    loader, report = load(core, text)
    assert report.faults == []
    return loader.log()


def lines_of(values):
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def log_of(core, *emissions):
    """A log of just these tuples, as some other machine might have written it."""
    return reread(core, lines_of({**emission, "offset": offset} for offset, emission in enumerate(emissions)))


def facts_of(core, *emissions):
    loader, report = load(core, lines_of(emissions), LineFormat())
    assert report.faults == []
    return loader.facts()


def answer_all(engine, respond):
    """Be the membrane, until no claim is left."""
    while (claim := engine.next_claim()) is not None:
        engine.answer(claim, respond(claim.tuple))


class Pairs:
    """A strategy that is ready at every second fact of the type that its config names."""

    def __init__(self, knot_id, config):
        self.config = config
        self.offsets = []

    def matches(self, tuple_):
        return tuple_.fact_type == self.config["match"]

    def wind(self, tuple_):
        self.offsets.append(tuple_.offset)
        if "writes" in self.config and len(self.offsets) == 1:
            return [fact(self.config["writes"], {"about": tuple_.data}, tuple_.key)]
        return None

    def test(self):
        return len(self.offsets) == 2

    def understanding(self):
        return {"offsets": self.offsets}

    def reset(self):
        self.offsets.clear()

    def save(self):
        return self.offsets or None

    def restore(self, state):
        self.offsets = state
