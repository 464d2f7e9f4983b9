"""An engine that is rolled over, or resumed from a checkpoint, cannot be told from one that never was."""

import importlib
from random import Random

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from nest_fast.reference import core as reference
from nest_fast.reference.checkpoint.codec import Restorer
from nest_fast.reference.checkpoint.keys import all_definitions
from nest_fast.reference.engine.cells import Cell
from nest_fast.reference.engine.unit import Unit
from nest_fast.rules.checkpoints import LOOSE, TOTALS, BadCheckpoint
from nest_fast.rules.envelope import fact
from tests.core import generated
from tests.core.builders import INTENTIONS, STAMPED, Pairs, bind, closes, gate, rule
from tests.core.test_differential import (
    ACTIONS,
    ASSEMBLIES,
    answer_to,
    deadlines_of,
    outcome,
    unshrunk,
    with_and_without_time,
)

briefly = settings(unshrunk, max_examples=settings().max_examples // 6)
SECRET = 0x5EC2E7
KEYS = [None, "k", "", 'é"\n', "elsewhere"]


def both_cores():
    return [importlib.import_module("nest_fast._core"), reference]


class Player:
    """Plays generated steps, and keeps the lines and the runs that a store would."""

    def __init__(self, core, engine, lines=(), runs=()):
        self.core, self.engine, self.claims, self.runs = core, engine, [], list(runs)
        self.lines = [*lines, *engine.log[len(lines) :].to_jsonl().splitlines(keepends=True)]

    def step(self, action, *arguments):
        engine, ended = self.engine, None
        if action == "answer" and self.claims:
            claim = self.claims.pop(arguments[0] % len(self.claims))
            ended = outcome(engine.answer, claim, answer_to(claim.tuple, *arguments[1:3]), *arguments[3:])
        elif action != "answer":
            ended = outcome(ACTIONS[action], engine, *arguments)
        new = engine.log[len(self.lines) :]
        assume(new.wire_size < 1 << 18)
        self.lines += new.to_jsonl().splitlines(keepends=True)
        self.claims += iter(engine.next_claim, None)
        faults = [(each.key, str(each)) for each in engine.faults]
        engine.faults.clear()
        return ended, new.to_jsonl(), faults, [claim.tuple.offset for claim in self.claims]

    def state(self, depth):
        """A deeper look recalls more keys, so that a shallow one tests more of what the engine recalls by itself."""
        engine = self.engine
        found = [engine.survey(limit=0), engine.counters(), engine.rule_counts(), engine.failed_keys()]
        found += [engine.count_open_keys(), engine.next_deadline(), engine.declarations()]
        found.append([engine.log[offset].to_json() for offset in engine.unanswered()])
        if depth > 0:
            found += [(engine.state_of(key), engine.survey(key=key)) for key in KEYS]
        return found + ([engine.holdings(), engine.survey(), deadlines_of(engine)] if depth > 1 else [])

    def checkpoint(self, random):
        state, entries = self.engine.checkpoint()
        merged = [(entries, LOOSE, 0), *self.runs[: random.randint(0, 2)]]
        self.runs = self.runs[len(merged) - 1 :]
        bits, salt = random.randint(0, 2), random.getrandbits(64)
        directory, body, _ = self.core.KeyTable(SECRET, merged).buckets(bits, salt, 0, 1 << bits, 0, not self.runs)
        self.runs.insert(0, (directory + body, bits, salt))
        return state, entries

    def roll(self, state):
        self.engine.roll(state, self.core.KeyTable(SECRET, self.runs))


def resumed(core, lines, assembly, start=0, state=None, runs=()):
    loader = core.Loader(STAMPED, None, False, start)
    parser = loader.parser()
    parser.parse(b"".join(lines[start:]))
    assert not parser.commit().faults
    table = core.KeyTable(SECRET, runs)
    return Player(core, core.Engine(history=loader.log(), checkpoint=state, table=table, **assembly), lines, runs)


def entries_in(restorer):
    """Each key's state. The order of keys, and of a key's cells, is a core's own."""
    entries = {}
    while restorer.has_more and (key := restorer.blob()):
        state = restorer.inner()
        entries[key] = state.has_more and state.number(), sorted(iter(lambda: state.has_more and state.blob(), False))  # noqa: B023
    return entries


def comparable(player, state, entries):
    """A checkpoint ends with its open keys, and then the totals."""
    restorer = Restorer(state)
    restorer.number()
    lines = restorer.blob(), [restorer.number() for _ in range(restorer.number())]
    census = [restorer.number(), [(restorer.blob(), restorer.number()) for _ in range(restorer.number())]]
    census.append(restorer.number() and restorer.blob())
    twin = resumed(reference, player.lines, {"strategies": {"pairs": Pairs}}, len(player.lines), state).engine
    topology = twin._topology
    counters = sum(1 + hasattr(each, "woken") for each in all_definitions(topology))
    units = [restorer.number() for _ in range(counters + len(topology.routes.missed) + 1)]
    opened, totals = entries_in(restorer), [restorer.number() for _ in TOTALS]
    assert not restorer.has_more
    return lines, census, units, opened, totals, entries_in(Restorer(entries))


@briefly
@with_and_without_time(generated.STEPS, generated.TIMED_STEPS)
@given(st.data(), ASSEMBLIES, st.randoms(use_true_random=True))
def test_rolling_over_changes_nothing_and_both_cores_save_the_same(plays, data, assembly, random):
    programme, steps = data.draw(plays)
    plain, *rolling = (
        Player(core, core.Engine(core.Programme(programme), **assembly)) for core in [reference, *both_cores()]
    )
    for step in [("answer", 0, "good", 0), *steps]:
        depth, seed, rolls = random.choice([0, 0, 0, 1, 2]), random.random(), random.random() < 0.6
        expected = plain.step(*step), plain.state(depth)
        saved = []
        for player in rolling:
            assert (player.step(*step), player.state(depth)) == expected
            if seed < 0.7:
                saved.append(comparable(player, *(taken := player.checkpoint(Random(seed)))))
                if rolls:
                    player.roll(taken[0])
        assert saved[:1] == saved[1:]


@briefly
@with_and_without_time(generated.HONEST_STEPS, generated.HONEST_TIMED_STEPS)
@given(st.data(), ASSEMBLIES, st.randoms(use_true_random=True))
def test_a_resume_from_either_cores_checkpoint_equals_a_full_replay(core, plays, data, assembly, random):
    programme, steps = data.draw(plays)
    first = Player(core, core.Engine(core.Programme(programme), **assembly))
    saved_at, killed_at = sorted(random.choices(range(len(steps)), k=2))
    for number, step in enumerate(steps[: killed_at + 1]):
        first.step(*step)
        if number == saved_at or (number < saved_at and random.random() < 0.3):
            start, (state, _) = len(first.lines), first.checkpoint(random)
    lines = first.lines[: random.randint(start, len(first.lines))]
    assembly = {**assembly, "loop_limit": 500}
    whole = resumed(core, lines, assembly)
    others = [resumed(each, lines, assembly, start, state, first.runs) for each in both_cores()]
    for step in [("answer", 0, "good", 0), *steps[killed_at + 1 :], *steps[:3]]:
        depth = random.choice([0, 0, 1, 2])
        expected = whole.step(*step), whole.state(depth), whole.lines, whole.engine.counters(start)
        for other in others:
            assert (other.step(*step), other.state(depth), other.lines, other.engine.counters(start)) == expected


# Every register of the reference. A new one fails here until it is saved in a checkpoint, or shown not to need it.
SAVED = {
    "Cell": "since deadline tally unit",
    "KeyTime": "time",
    "Setbacks": "all",
    "Clew": "ready met",
    "DeterministicClew": "slots",
    "SemanticClew": "_slots",
    "WorldClew": "state grade queue in_flight sent failed projections retries",
    "Rendezvous": "activated scope fired repeating attempting uid waiting waiting_since",
    "Descriptor": "intentions woken",
    "PythonKnot": "clews",
}
REGISTERED_AGAIN = "id owner actor record offset earlier is_removed spec integrator can_save _strategy _config"
PASSING = "goal laps integration queue_cause tallies _batch_size"  # they end with a call, or with the process


@briefly
@given(generated.TIMED_PROGRAMMES, generated.HONEST_TIMED_STEPS)
def test_no_register_is_left_out(programme, steps):
    engine = reference.Engine(reference.Programme(programme), strategies={"pairs": Pairs}, claims=INTENTIONS)
    player, topology = Player(reference, engine), engine._topology
    for step in steps:
        player.step(*step)
        cells = [cell for held in topology.turn.cells.by_key.values() for cell in held.values()]
        for each in (*cells, *topology.knots.values(), *topology.descriptors.values()):
            assert isinstance(each, (Cell, Unit))
            saved = " ".join(SAVED.get(kind.__name__, "") for kind in type(each).__mro__)
            assert set(vars(each)) <= set(f"{saved} {REGISTERED_AGAIN} {PASSING}".split())


def orders(core, count):
    programme = core.Programme([gate("g", rule("a")), bind("ship", "g"), closes("done")])
    player = Player(core, core.Engine(programme))
    player.step(
        "feed", [fact(each, {}, f"k{number}") for number in range(count) for each in ("a", "a", "done", "late")]
    )
    requests = player.engine.log.select(fact_type="service.request")
    player.step("feed", [each.reply("out", {"result": {}}) for each in requests[1:]])
    return player


def test_a_checkpoint_holds_no_key_at_rest_and_the_next_run_only_what_changed(core):
    few, many = orders(core, 10), orders(core, 120)
    state, _ = many.checkpoint(Random(0))
    assert len(state) < len(few.checkpoint(Random(0))[0]) + 10
    many.roll(state)
    assert (many.engine.survey(limit=0).closed, many.engine.survey(limit=0).late) == (120, 120)
    many.step("run", [fact("a", {}, "k7")])
    assert list(entries_in(Restorer(many.checkpoint(Random(0))[1]))) == [b'"k7"']
    assert many.engine.survey(key="k7").late == 2


def test_every_altered_byte_of_a_run_is_noticed_and_mended(core):
    player = orders(core, 4)
    state, _ = player.checkpoint(Random(1))
    ((whole, bits, salt),) = player.runs
    expected, start = player.engine.survey(), len(player.lines)
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            with pytest.raises(BadCheckpoint):
                resumed(core, player.lines, {}, start, state, [(damaged, bits, salt)]).engine.survey()
    table = core.KeyTable(SECRET, [(damaged, bits, salt)], lambda: player.runs)
    history = core.Loader(STAMPED, None, False, start).log()
    assert core.Engine(history=history, checkpoint=state, table=table).survey() == expected


def test_seeds_that_were_staged_before_a_roll_are_run_after_it(core):
    player = orders(core, 3)
    seeds = player.engine.stage_run([fact("a", {"n": 1}, "k2", at=5), fact("a", {"n": 2}, "new")])
    player.roll(player.checkpoint(Random(0))[0])
    player.engine.run_part(seeds)
    assert [(each.key, each.at, each.data["n"]) for each in player.engine.log[:][:2]] == [
        ("k2", 5, 1),
        ("new", None, 2),
    ]
    assert [each.key for each in player.engine.log.select(fact_type="service.request")] == ["new"]


@pytest.mark.parametrize("strategies", [{}, {"deterministic": Pairs}])
def test_a_checkpoint_is_refused_under_other_strategies(core, strategies):
    record = gate("g", rule("a"))
    others = {"deterministic": Pairs} if not strategies else {}
    player = Player(core, core.Engine(core.Programme([record]), strategies=strategies))
    with pytest.raises(BadCheckpoint):
        resumed(core, player.lines, {"strategies": others}, 1, player.checkpoint(Random(0))[0])
