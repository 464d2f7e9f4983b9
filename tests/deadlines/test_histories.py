"""A key's history depends on its own facts alone, in pipelines that draw every construct."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from nest_fast.errors import Defect, ServiceError
from nest_fast.rules.envelope import fact
from tests.commands import jsonl

INPUTS, KEYS, END = ["a", "b", "c"], ["k", "j", "é"], 90
CLAUSES = [
    {"field": "v.n", **test}
    for test in ({"gt": 0}, {"gte": 2}, {"lt": 3}, {"lte": 1}, {"in": [1, 2]}, {"not_in": [0]}, {"exists": True})
]
CONDITIONS = [
    "q >= 2",
    "p != null && q > 1",
    "!(p == null) || q == 3",
    "q >= 1 && (w.n < 2 || p > q)",
    "false",
    "q > 0",
]


@st.composite
def documents(draw):
    """Each knot collects inputs and what earlier ones lead to, so there is no ring."""
    types, knots, descriptors = [*INPUTS], [], []

    def rule(name, **members):
        where = draw(st.lists(st.sampled_from(CLAUSES), max_size=1))
        match = draw(st.lists(st.sampled_from(types), min_size=1, max_size=3, unique=True))
        distinct = draw(st.sampled_from([{}, {}, {}, {"distinct": "id"}]))
        return {"as": name, "match": match, **members, **distinct, **({"where": where} if where else {})}

    for number in range(draw(st.integers(1, 3))):
        reducer = draw(st.sampled_from(["first", "sum", "min", "max", "latest"]))
        wind = {
            "collect": [rule("p", field="v.n", reduce=reducer), rule("q", reduce="count"), rule("w", field="v")],
            "reset": draw(st.sampled_from(["on_ready", "never"])),
            "report": draw(st.sampled_from(["every", "edge"])),
        }
        if number == 0 or draw(st.booleans()):
            wind["expire"] = {"after": draw(st.sampled_from(["2ms", "5ms", "12ms"])), "writes": f"expired{number}"}
            types.append(f"expired{number}")
        condition = draw(st.sampled_from(CONDITIONS))
        knots.append({"id": f"knot{number}", "strategy": "deterministic", "wind": wind, "condition": condition})
        descriptor = {"id": f"act{number}", "on": f"knot{number}"}
        if fires := draw(st.sampled_from([None, "once", "every", "until_success"])):
            service = {"instruction": "work", "emit": {"writes": f"out{number}"}}
            descriptors.append(descriptor | {"action": "operator", "fires": fires, "service": service})
        else:
            descriptors.append(descriptor | {"action": "emit", "writes": f"out{number}"})
        types.append(f"out{number}")
    closes = draw(st.lists(st.sampled_from(types[2:]), max_size=1))
    document = {"pipeline": "drawn", "inputs": [{"id": each, "writes": each} for each in INPUTS], "knots": knots}
    return document | {"descriptors": descriptors} | ({"closes": closes} if closes else {})


DATA = st.fixed_dictionaries(
    {"id": st.integers(0, 5), "v": st.fixed_dictionaries({"n": st.sampled_from([0, 1, 2, 3] * 5 + ["x"])})}
)
FACTS = st.lists(
    st.builds(fact, st.sampled_from(INPUTS), DATA, st.sampled_from(KEYS), at=st.integers(0, END - 30)),
    min_size=12,
    max_size=24,
).map(lambda facts: sorted(facts, key=lambda each: each["payload"]["at"]))


def work(scope):
    if scope["activation"]["q"] == 1:
        raise ServiceError("too early")
    return {"count": scope["activation"]["q"]}


async def work_later(scope):
    for _ in range(7 - scope["activation"]["q"] % 7):  # so that answers overtake each other
        await asyncio.sleep(0)
    return work(scope)


def histories(*logs):
    """Each key's payloads, less what is counted across keys: offsets, and the numbers of uids."""
    found = {key: [] for key in KEYS}
    for each in (each for log in logs for each in log if each.key is not None):
        found[each.key].append(re.sub(r'#\d+|"offset": \d+', "", json.dumps(each.payload.to_dict())))
    return found


def finished(machine, facts):
    with machine:
        for step in (machine.settle, lambda: machine.feed(facts), lambda: machine.advance(END)):
            try:
                step()
            except Defect as defect:  # text among numbers is a fault of its key, and part of its history
                assert defect.faults
    return machine.log


def fed(nest, pipeline, facts, function=work, **options):
    return finished(nest.Machine(pipeline, controllers=[nest.FunctionHost({"work": function})], **options), facts)


def drawn(examples):
    return settings(max_examples=examples * settings().max_examples // 100, phases=[Phase.generate])


@drawn(40)
@given(documents(), FACTS)
def test_alone_among_others_and_with_async_functions(nest, document, facts):
    pipeline = nest.load_pipeline(document)
    expected = histories(fed(nest, pipeline, facts))
    alone = [fed(nest, pipeline, [each for each in facts if each["key"] == key]) for key in KEYS]
    assert histories(*alone) == expected
    assert histories(fed(nest, pipeline, facts, work_later)) == expected
    assert histories(fed(nest, pipeline, facts, work_later, max_in_flight=1)) == expected


@drawn(5)
@given(documents(), FACTS, st.sampled_from([work, work_later]))
def test_across_a_resume_at_any_offset(nest, document, facts, function):
    pipeline = nest.load_pipeline(document)
    whole = fed(nest, pipeline, facts, function)
    with TemporaryDirectory() as folder:
        for cut in range(len(pipeline.records), len(whole)):
            (path := Path(folder, f"{cut}.jsonl")).write_bytes(whole[:cut].to_jsonl())
            held = whole[:cut].select(fact_type=INPUTS)
            rest = [
                each
                for key in KEYS
                for each in [one for one in facts if one["key"] == key][len(held.select(key=key)) :]
            ]
            resumed = fed(nest, pipeline, rest, function, store=path, resume=True, unanswered="discharge", sync=False)
            assert histories(resumed) == histories(whole)


@drawn(10)
@given(documents(), FACTS, st.sampled_from([{"shards": 2}, {"per_key": True}]))
def test_in_shards(nest, document, facts, layout):
    pipeline = nest.load_pipeline(document)
    with TemporaryDirectory() as folder, ThreadPoolExecutor(1) as executor:
        (source := Path(folder, "facts.jsonl")).write_bytes(jsonl(facts))
        options = {"controllers": [nest.FunctionHost({"work": work})], "executor": executor, "sync": False, **layout}
        try:
            report = nest.run_batch(pipeline, source, Path(folder, "out"), until=END, **options)
        except nest.BatchError as error:
            report = error.report
        assert histories(*map(nest.read_log, report.logs)) == histories(fed(nest, pipeline, facts))
