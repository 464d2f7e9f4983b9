import pytest

import nest_fast
from nest_fast import reference

INPUTS = [{"id": "order", "writes": "placed"}, {"id": "payment", "writes": "paid"}]
FIELDS = {"type_field": "e", "key_field": "k"}
COLLECT = [{"as": each["id"], "match": each["writes"], "reduce": "latest"} for each in INPUTS]
KNOT = {"id": "both", "strategy": "deterministic", "wind": {"collect": COLLECT}, "condition": "payment != null"}
EMIT = {"id": "tell", "on": "both", "action": "emit", "writes": "done"}
DOCUMENT = {"pipeline": "shop", "inputs": INPUTS, "knots": [KNOT], "descriptors": [EMIT]}


@pytest.fixture
def pipeline(nest):
    return nest.load_pipeline(DOCUMENT)


@pytest.fixture
def read(pipeline):
    """Facts from a table whose type is in the column `e` and whose key is in `k`."""
    return lambda source, **options: pipeline.read_facts(source, **FIELDS | options)


@pytest.fixture
def read_by_both():
    """For each core, the lines of the facts and the rejects."""
    pipelines = [nest.load_pipeline(DOCUMENT) for nest in (nest_fast, reference)]

    def outcome(pipeline, source, options):
        rejects = []
        return pipeline.read_facts(source, rejects=rejects.append, **FIELDS | options).to_jsonl().split(b"\n"), rejects

    return lambda source, **options: [outcome(pipeline, source, options) for pipeline in pipelines]
