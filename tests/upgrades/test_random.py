"""Random upgrades at random offsets, held to a model of ruling 37 that shares no code with the cores."""

from random import Random

import pytest

import nest_fast
import nest_fast.reference
from nest_fast.cli.main import main
from tests.upgrades.figures import Shop, bind, document, emit, facts, gate

TYPES, KNOTS, BINDS = ("order", "payment", "address", "check"), ("g", "h", "i"), ("charge", "ship", "send")


def changed(random, version):
    """A version is the types that each knot needs, and the knots that each bind needs."""
    knots = {each: version[0].get(each) for each in random.sample(KNOTS, random.choice([2, 3, 3]))}
    for each, types in knots.items():
        knots[each] = types if types and random.random() < 0.6 else random.sample(TYPES, random.randint(1, 3))
    binds = {each: version[1].get(each) for each in random.sample(BINDS, random.choice([2, 3, 3]))}
    for each, needed in binds.items():
        is_kept = needed and knots.keys() >= {*needed} and random.random() < 0.6
        binds[each] = needed if is_kept else random.sample([*knots], random.randint(1, 2))
    return knots, binds


def written(version):
    knots, binds = version
    descriptors = [bind(name, needed[0], name, f"{name}.done", *needed[1:]) for name, needed in binds.items()]
    return document(
        [gate(name, *types) for name, types in knots.items()], [*descriptors, emit("tell", min(knots), "t")]
    )


class Model:
    def __init__(self):
        self.lacks = {}  # of each open clew and rendezvous, by unit and key
        self.calls, self.ready = [], []

    def strands(self, version):
        """A rendezvous that an earlier, forced upgrade stranded does not count again."""
        knots, binds = version
        return any(
            unit not in knots | binds or (unit in BINDS and lacks & (self.knots.keys() - knots))
            for (unit, _), lacks in self.lacks.items()
        )

    def upgrade(self, version):
        self.knots, self.binds = version
        self.lacks = {place: lacks for place, lacks in self.lacks.items() if place[0] in self.knots | self.binds}

    def completes(self, unit, key, needed, given):
        if given not in self.lacks.get((unit, key), needed):
            return False
        self.lacks.setdefault((unit, key), set(needed)).remove(given)
        return not self.lacks[unit, key] and not self.lacks.pop((unit, key))

    def take(self, key, fact_type):
        for knot in [each for each, types in self.knots.items() if self.completes(each, key, types, fact_type)]:
            self.ready.append((knot, key))
            for name, needed in self.binds.items():
                if (name, key) not in self.calls and self.completes(name, key, needed, knot):
                    self.calls.append((name, key))


def play(nest, folder, seed):
    random, model, version = Random(seed), Model(), ({}, {})
    folder.mkdir()
    shop = Shop(nest, folder / "run.jsonl")
    for _ in range(7):
        upgrade = random.random() < 0.7 or not version[0]
        if upgrade:
            version = changed(random, version)
            if model.strands(version):
                upgrade, before = "force", shop.files()
                with pytest.raises(nest.Defect, match="cannot be upgraded"):
                    shop.open(written(version), upgrade=True)
                assert shop.files() == before
            model.upgrade(version)
        fed = [(random.choice("abcdef"), random.choice(TYPES)) for _ in range(random.randrange(14))]
        with shop.open(written(version), upgrade=upgrade) as machine:
            for key, fact_type in fed:
                machine.settle(facts(key, fact_type))
                model.take(key, fact_type)
            survey = machine.engine.survey()
        log = nest.read_log(shop.path)
        assert shop.calls == model.calls
        assert [(each.payload["knotId"], each.key) for each in log.select(kind="sys.knot.ready")] == model.ready
        assert survey == log.survey()
        open_ = {(each.unit, each.key): len(each.lacks) for each in survey.entries if each.state != "absorbed"}
        assert open_ == {place: len(lacks) for place, lacks in model.lacks.items()}
    assert nest.verify(shop.path) == []
    summary = nest.summarize(shop.path)
    assert summary.waiting + summary.open_rendezvous == len(model.lacks)
    outcomes = nest.digest(shop.path).outcomes
    assert sum(outcomes.get(each, {}).get("published", 0) for each in BINDS) == len(model.calls)
    return shop.path


@pytest.mark.parametrize("seed", range(100, 106))
def test_checkpoints_change_nothing(nest, tmp_path, seed, eagerly):
    assert play(nest, tmp_path / "logs", seed).with_suffix(".jsonl.checkpoint").exists()


@pytest.mark.parametrize("seed", range(25))
def test_both_cores_follow_the_model(tmp_path, seed):
    ours, theirs = play(nest_fast, tmp_path / "ours", seed), play(nest_fast.reference, tmp_path / "theirs", seed)
    assert ours.read_bytes() == theirs.read_bytes()
    if seed < 5:
        for reading in ("summary", "trace", "growth", "show"):
            assert main([reading, str(ours)]) == 0
