"""Both cores are given the same random input, and must give the same bytes, readings and errors."""

import itertools
import math
import struct
from random import Random

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from nest_fast.core_types import LineFormat
from nest_fast.errors import NestError
from nest_fast.reference import core as reference
from nest_fast.rules.envelope import fact
from tests.core import generated
from tests.core.builders import INTENTIONS, STAMPED, Pairs, bind, gate, load, log_of, reread, response, rule, semantic

DECLARED = LineFormat(declared=frozenset(generated.INPUTS[1:]))
PLAIN = LineFormat(type_field=("payload", "factType"), key_fields=(("key",),))
LINE_FORMATS = [
    *[STAMPED] * 3,
    LineFormat(),
    DECLARED,
    DECLARED._replace(skip_undeclared=True),
    PLAIN,
    PLAIN._replace(key_fields=(("payload", "data", ""),), declared=DECLARED.declared, skip_undeclared=True),
]
# Shrinking a whole programme takes minutes, and the first step that differs already shows the place.
unshrunk = settings(phases=[Phase.generate])


def with_and_without_time(steps, timed_steps):
    plays = [st.tuples(generated.programmes(), steps), st.tuples(generated.TIMED_PROGRAMMES, timed_steps)]
    return pytest.mark.parametrize("plays", plays, ids=["timeless", "timed"])


def count_texts(texts):
    if "" in texts:
        raise ValueError("an empty text")
    return {"state": "|".join(texts), "grade": len(texts) / 4}


def echo_out(tuple_):
    if tuple_.fact_type != "out":
        return None
    at = tuple_.at and tuple_.at + 2  # so that a derived fact may pass a deadline
    return [fact("b", {"x": tuple_.data.get("understanding")}, tuple_.key, at=at)]


def dislike_b(tuple_):
    if tuple_.fact_type == "b" and tuple_.data:
        raise KeyError(tuple_.key)


ASSEMBLIES = st.fixed_dictionaries(
    {
        "strategies": st.just({"pairs": Pairs}),
        "integrator": st.sampled_from([None, None, count_texts]),
        "processors": st.sampled_from([(), (), (echo_out,), (dislike_b, echo_out)]),
        "claims": st.sampled_from([INTENTIONS, INTENTIONS, (*INTENTIONS, "out")]),
        "loop_limit": st.sampled_from([500, 120, 3]),
    }
)


def outcome(call, *arguments):
    try:
        call(*arguments)
    except NestError as error:
        return type(error), str(error)
    return None


def opened(value):
    """A handle taken apart by its own methods, in a form that tells 1 from 1.0 and true."""
    if hasattr(value, "to_dict"):
        return [(name, opened(value[name])) for name in value], len(value), value.to_json()
    if hasattr(value, "to_list"):
        return [opened(item) for item in value], len(value), value.to_json()
    return repr(value)


def readings(log):
    yield log.to_jsonl()
    yield [(each.offset, each.kind, each.key, each.fact_type, each.wire_size, repr(each)) for each in log[-30:]]
    yield [opened(each.payload) for each in log[-15:]]
    yield log.wire_size, list(log.count_types().items()), [len(part) for part in log.split(1000)]
    yield log.survey(), log.survey(key="k"), log.survey(limit=1)
    yield log.inspect(holdings=True), log.inspect(key="k"), log.wound_facts(range(log.start, log.stop))
    yield log.correlate(), log.holdings()
    for view in (log, log.select(key="k")[1:]):
        columns = view.columns()
        yield {name: column.tolist() for name, column in columns.items()}
        yield {name: list(labels) for name, labels in columns.labels.items()}


DOUBTS = [{"inDoubt": True}, {"reason": "no answer within 1 seconds"}]


def answer_to(claimed, manner, grade):
    key = "elsewhere" if manner == "elsewhere" else claimed.key
    uid = claimed.data.get("uid", "none")
    if manner == "none":
        return []
    if claimed.fact_type == "inference.request":
        good = response(uid + "0" * (manner == "stale"), grade, key, state=f"{uid}\n")
        failed = fact("inference.failed", {"knotId": uid.partition("#")[0], "uid": uid}, key)
    else:
        good = fact("out", {"bindId": "op", "uid": uid, "result": {"grade": grade}}, key)
        failed = fact(
            "service.failed", {"bindId": "op", "uid": uid, **(DOUBTS[grade > 0.5] if manner == "doubt" else {})}, key
        )
    if manner == "sown":
        records = [
            {**each, "payload": {**each["payload"], "emittedBy": uid}} for each in (gate("h", "a"), bind("e", "h"))
        ]
        return [*records, fact("a", {"emittedBy": uid}, key), good]
    return [failed] if manner in ("failed", "doubt") else [good] * (1 + (manner == "twice"))


def feed(engine, staged):
    """A key is held for one step after it has made a claim."""
    while staged.remaining:
        claimed = engine.pending
        engine.advance(staged, 2)
        if engine.pending > claimed:
            staged.hold(key := engine.log[-1].key)
            engine.advance(staged, 1)
            staged.release(key)


ACTIONS = {
    "run": lambda engine, emissions: engine.run(emissions),
    "feed": lambda engine, emissions: feed(engine, engine.stage(emissions)),
    "advance": lambda engine, until: feed(engine, engine.stage_time(until)),
    "pass": lambda engine, until: engine.pass_deadline("k", until),
}


def deadlines_of(engine):
    survey, soon = engine.survey(), (engine.next_deadline() or 0) + 2
    times = sorted(entry.deadline for entry in survey.entries if entry.deadline is not None)
    assert (engine.count_deadlines(), engine.next_deadline()) == (len(times), min(times, default=None))
    assert (survey.deadlines, survey.next_deadline) == (len(times), min(times, default=None))
    assert engine.count_deadlines(soon) == sum(time <= soon for time in times)
    assert engine.next_deadline("k") == engine.survey(key="k").next_deadline
    return engine.overdue_keys(soon)


def play(engine, steps):
    claims = []
    for action, *arguments in steps:
        start = len(engine.log)
        if action == "answer" and claims:
            claim = claims.pop(arguments[0] % len(claims))
            yield outcome(engine.answer, claim, answer_to(claim.tuple, *arguments[1:3]), *arguments[3:])
        elif action != "answer":
            yield outcome(ACTIONS[action], engine, *arguments)
        assume(engine.log.wire_size < 1 << 20)  # snapshots that double would take minutes to take apart
        yield engine.log[start:].to_jsonl(), engine.batches, [(each.key, str(each)) for each in engine.faults]
        engine.faults.clear()
        yield engine.pending, engine.survey(), engine.survey(key="k", limit=1), engine.rule_counts()
        yield engine.state_of("k"), engine.failed_keys(), engine.failed_keys("k"), engine.count_open_keys()
        yield engine.holdings(), engine.declarations()
        unanswered = list(engine.log.correlate().unanswered)
        assert engine.unanswered() == unanswered
        assert engine.unanswered(key="k") == [offset for offset in unanswered if engine.log[offset].key == "k"]
        assert engine.counters()[:3] == (len(engine.log), len(unanswered), engine.log.count_types())
        yield engine.counters(), engine.counters(start), deadlines_of(engine)
        claims += iter(engine.next_claim, None)
        yield [claim.tuple.offset for claim in claims]


@given(st.lists(generated.envelopes(generated.ANY_VALUES), min_size=1, max_size=3))
def test_values_and_envelopes(agree, emissions):
    def observe(core):
        engine = core.Engine(core.Programme([gate("g", *generated.INPUTS[:1])]))
        for emission in emissions:
            yield outcome(engine.run, [fact("first"), emission])
        yield from readings(engine.log)
        yield from readings(reread(core, engine.log.to_jsonl()))

    agree(observe)


@given(
    st.lists(generated.envelopes(generated.JSON_VALUES), min_size=1, max_size=4),
    st.sampled_from(LINE_FORMATS),
    st.booleans(),
    st.randoms(use_true_random=True),
)
def test_lines(agree, emissions, line_format, lenient, random):
    lines = []
    for offset, emission in enumerate(emissions * 3):
        stamp = {"offset": offset + (random.random() < 0.05)} if line_format.stamped else {}
        members = list({**emission, **stamp}.items())
        if random.random() < 0.3:
            random.shuffle(members)
        line = generated.spell_oddly(dict(members), random).encode()
        lines.append(
            (generated.damage(line, random) if random.random() < 0.2 else line) + random.choice([b"\n", b"\r\n \n"])
        )
    cut = random.randrange(len(lines))

    def observe(core):
        loader = core.Loader(line_format, None, lenient)
        parser = loader.parser()
        for block in (b"".join(lines[:cut]), b"".join(lines[cut:])[:-1]):
            parser.parse(block)
            report = parser.commit()
            yield report
            if report.faults and not lenient:
                return
        if line_format.stamped:
            yield from readings(loader.log())
        else:
            facts = loader.facts()
            yield facts.to_jsonl(), facts.wire_size, facts.skipped, [opened(each) for each in facts]
            yield [part.to_jsonl() for part in (*facts.partition(3), *facts.by_key().values())]

    agree(observe)


@unshrunk
@with_and_without_time(generated.STEPS, generated.TIMED_STEPS)
@given(st.data(), ASSEMBLIES)
def test_programmes(agree, plays, data, assembly):
    programme, steps = data.draw(plays)

    def observe(core):
        engine = core.Engine(core.Programme(programme), **assembly)
        engine.batches = []
        yield from play(engine, steps)
        yield from readings(engine.log)
        yield from readings(reread(core, engine.log.to_jsonl()))

    agree(observe)


@unshrunk
@with_and_without_time(generated.HONEST_STEPS, generated.HONEST_TIMED_STEPS)
@given(st.data(), ASSEMBLIES, st.randoms(use_true_random=True))
def test_every_log_resumes_from_any_cut_and_an_observer_sees_what_the_engine_holds(core, plays, data, assembly, random):
    programme, steps = data.draw(plays)
    engine = core.Engine(core.Programme(programme), **assembly)
    list(play(engine, steps))
    other_limit = {**assembly, "loop_limit": random.choice([0, 10**6])}
    whole = core.Engine(history=reread(core, engine.log.to_jsonl()), **other_limit)
    assert (whole.log == engine.log, whole.faults, whole.survey()) == (True, [], engine.survey())
    assert (whole.state_of("k"), whole.count_open_keys()) == (engine.state_of("k"), engine.count_open_keys())
    if assembly["integrator"] is None and b'"pairs"' not in engine.log.to_jsonl():
        assert engine.log.survey() == engine.survey()
    cut = core.Engine(history=reread(core, engine.log[: random.randrange(len(engine.log))].to_jsonl()), **assembly)
    assert core.Engine(history=reread(core, cut.log.to_jsonl()), **other_limit).log == cut.log


@unshrunk
@given(generated.programmes(), ASSEMBLIES, generated.STEPS, st.randoms(use_true_random=True))
def test_logs_that_were_cut_or_lost_tuples(agree, programme, assembly, steps, random):
    first = reference.Engine(reference.Programme(programme), **assembly)
    list(play(first, steps[:-3]))
    emissions = [each.to_dict() for each in first.log[: random.randint(len(first.log) // 2, len(first.log))]]
    if random.random() < 0.5:
        emissions = [each for each in emissions if random.random() < 0.9]

    def observe(core):
        yield from readings(log_of(core, *emissions))
        resumed = []
        yield outcome(lambda: resumed.append(core.Engine(history=log_of(core, *emissions), **assembly)))
        for engine in resumed:
            yield engine.log.to_jsonl(), engine.pending, engine.survey()
            yield from play(engine, steps[-3:])

    agree(observe)


def test_many_floats_long_texts_and_wide_objects(agree):
    """What Hypothesis draws too few of, or too short, to cross the edges of a native fast path."""
    random = Random(0)
    floats = [each for each in struct.unpack("2000d", random.randbytes(16_000)) if math.isfinite(each)]
    floats += [round(random.random(), random.randrange(18)) * 10.0 ** random.randint(-8, 18) for _ in range(2000)]
    texts = ["x" * at + odd + "y" * (at % 19) for at in range(70) for odd in '"\\\n\x1f\x7fé\u2028😀']
    wide = [{f"m{index}": index for index in range(width)} for width in range(0, 300, 7)]
    values = [*floats, *texts, *wide]
    facts = [fact("a", {"x": value}, value if isinstance(value, str) else None) for value in values]
    text = "\n".join(generated.spell_oddly(each, random) for each in facts).encode()

    def observe(core):
        programme = core.Programme([gate("g", rule("a", field="x")), semantic("c", rule("a"), threshold=0)])
        loader, report = load(core, text, LineFormat(), lenient=True)
        yield report
        for seeds in (facts, loader.facts()):
            committed = core.Engine(programme).run(seeds)
            yield from committed.to_jsonl().split(b"\n")
            yield committed.wire_size, [opened(each.data) for each in committed[: len(seeds)]]

    agree(observe)


@unshrunk
@given(st.lists(generated.PICKY_KNOTS, min_size=8, max_size=20))
def test_knots_told_apart_by_where_answer_in_order_of_registration(agree, knots):
    clauses = [
        each for knot in knots for rule in knot["payload"]["config"]["wind"]["collect"] for each in rule["where"]
    ]
    met = [{each["field"]: each.get("equals", each.get("not_equals"))} for each in clauses]
    facts = [fact(fact_type, one | other) for one, other in itertools.pairwise(met) for fact_type in "ab"]
    agree(lambda core: [core.Engine().run([*knots[:5], *facts[::3], *knots[5:], *facts]).to_jsonl()])
