"""Which facts a log was fed, so that carrying it on feeds none of them twice."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from ..rules.values import spell

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import Facts, Log, LogView, Record, WaveTuple

    Fed = LogView | list[WaveTuple]
    Given = Facts | list[Record]


def fed_facts(log: Log, pipeline: Pipeline) -> Fed:
    """The facts of the pipeline's input types that came from outside, as opposed to being published."""
    descriptors = log.select(kind="sys.descriptor.defined").to_jsonl()
    if any(spell(fact_type) in descriptors for fact_type in pipeline.input_types):
        return _unpublished(log, frozenset(pipeline.input_types))
    return log.select(fact_type=pipeline.input_types)


def same_facts(fed: Fed, facts: Given) -> bool:
    # A tuple's line is its emission's, with the offset before the closing brace.
    return len(fed) == len(facts) and all(
        tuple_.to_json().startswith(fact.to_json()[:-1]) for tuple_, fact in zip(fed, facts, strict=True)
    )


def overlap(fed: Fed, facts: Given) -> int:
    """The most facts with which `facts` begins and `fed` ends."""
    if not fed or not facts:
        return 0
    first = facts[0]
    key = first["key"]
    tail = fed[-len(facts) :]
    on_key = [tuple_ for tuple_ in tail if tuple_.key == key] if isinstance(tail, list) else tail.select(key=key)
    for start in on_key:
        if same_facts([start], facts[:1]):
            count = len(tail) - bisect_left(tail, start.offset, key=lambda tuple_: tuple_.offset)
            if same_facts(tail[-1:], facts[count - 1 : count]) and same_facts(tail[-count:], facts[:count]):
                return count
    return 0


def _unpublished(log: Log, input_types: frozenset[str]) -> list[WaveTuple]:
    """Seeds enter only at quiescence, so a fact that an emit descriptor still owes is that descriptor's."""
    emitted_on: defaultdict[str, dict[str, str]] = defaultdict(dict)  # knot -> descriptor -> fact type
    owed: Counter[str] = Counter()
    intentions: set[tuple[str | None, str]] = set()
    fed = []
    for tuple_ in log:
        payload, data = tuple_.payload, tuple_.data
        if tuple_.kind == "sys.descriptor.defined" and "subscribesTo" in payload:
            emitted_on[payload["subscribesTo"]][payload["id"]] = payload["actionConfig"]["writes"]
        elif tuple_.kind == "sys.knot.ready":
            owed.update(emitted_on[payload["knotId"]].values())
        elif data is not None and tuple_.fact_type == "service.request":
            intentions.add((tuple_.key, data["uid"]))
        elif data is not None and tuple_.fact_type in input_types:
            uid = data.get("emittedBy", data.get("uid") if "bindId" in data else None)
            if owed[tuple_.fact_type]:
                owed[tuple_.fact_type] -= 1
            elif not (isinstance(uid, str) and (tuple_.key, uid) in intentions):
                fed.append(tuple_)
    return fed
