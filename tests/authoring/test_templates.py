"""What an unfold makes of a template. One that did not come through the compiler may lack a part."""

import re

import pytest

from tests.authoring.documents import UNFOLD, WHOLE, changed
from tests.core.builders import ready, understandings


@pytest.mark.parametrize(
    "path",
    ["unfold", *(f"unfold.{part}" for part in ("for_each", "knot", "head.data", "close.id", "close.service"))],
)
def test_a_missing_part_is_a_defect_that_names_it(nest, path):
    planner = nest.load_pipeline(WHOLE).records[-1]
    *above, last = path.split(".")
    parent = planner["payload"]["operator"]["service"]["emit"]
    for name in above:
        parent = parent[name]
    del parent[last]
    machine = nest.Machine(controllers=[nest.FunctionHost({"plan": lambda scope: {"questions": [{"question": "?"}]}})])
    with pytest.raises(nest.Defect, match=re.escape(f"emit.{path} is missing")):
        machine.settle([planner, ready("gate", {}), ready("cell", {"state": "", "grade": 1})])


def test_sown_units_have_paths_clauses_and_firings_too(nest):
    where = [{"field": "at.index", "gte": 2}]
    changes = {
        f"{UNFOLD}.knot.wind.collect[0]": {"as": "seed", "match": "seeded", "field": "texts.{index}", "where": where},
        f"{UNFOLD}.head.data": {"at": {"index": "{index}"}, "texts": {"1": "one", "2": "{item.question}"}},
        f"{UNFOLD}.close.fires": "until_success",
    }
    planner = nest.load_pipeline(changed(changes)).records[-1]
    plan = {"questions": [{"question": "a"}, {"question": "b"}]}
    machine = nest.Machine(controllers=[nest.FunctionHost({"plan": lambda scope: plan, "harvest": lambda scope: {}})])
    log = machine.settle([planner, ready("gate", {}), ready("cell", {"state": "", "grade": 1})])
    assert [each["state"] for each in understandings(log)[2:]] == ["one", "b"]
    assert log.select(kind="sys.descriptor.defined")[-1].payload["operator"]["fires"] == "until_success"
