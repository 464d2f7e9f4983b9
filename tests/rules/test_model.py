"""Random knots, compiled from a document, against a model in plain Python."""

import json
from collections import Counter
from random import Random

from nest_fast.rules.envelope import fact
from tests.core.builders import reread
from tests.rules import model

KNOTS, EVENTS = 250, 30


def outcome(derived):
    if not derived:
        return None
    (only,) = derived
    return "fault" if only.fact_type == "nest.failed" else only.payload["understanding"].to_dict()


def test_a_knot_does_what_the_model_does(nest, core):
    met = Counter()
    for seed in range(KNOTS):
        random = Random(seed)
        knot, tree = model.some_knot(random)
        events = [(random.choice("abc"), model.some_data(random)) for _ in range(EVENTS)]
        engine = core.Engine(nest.load_pipeline({"pipeline": "p", "knots": [knot]}).programme(core))
        for event, expected in zip(events, model.history(knot["wind"], tree, events), strict=True):
            found = outcome(engine.run([fact(*event, "key")])[1:])
            assert json.dumps(found, sort_keys=True) == json.dumps(expected, sort_keys=True), (seed, knot, event)
            met[type(expected)] += 1
        text = engine.log.to_jsonl()
        resumed = core.Engine(history=reread(core, text))
        assert resumed.log.to_jsonl() == text
        assert resumed.survey() == engine.survey() == reread(core, text).survey(), seed
    assert min(met[str], met[dict], met[type(None)]) > KNOTS * EVENTS // 20
