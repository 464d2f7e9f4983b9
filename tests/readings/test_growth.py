import json
import random
import sys
from collections import Counter

import pytest

from nest_fast.io.zstd import LEVEL, zstd
from nest_fast.readings.growth import Share, growth
from nest_fast.rules.envelope import fact
from tests.commands import FIRST_DAY, FLIGHTS
from tests.readings.logs import cell, command, emit, journal, knot, response, run, shop, written


def shares(log, label):
    tuples, sizes = Counter(), Counter()
    for tuple_ in log:
        tuples[label(tuple_)] += 1
        sizes[label(tuple_)] += len(tuple_.to_json()) + 1
    return {name: Share(tuples[name], size) for name, size in sizes.most_common()}


@pytest.mark.usefixtures("any_slicing")
def test_shares_are_the_bytes_of_the_lines(core):
    log = shop(core)
    measured = growth(log)
    assert (measured.tuples, measured.wire_bytes, measured.keys) == (len(log), len(log.to_jsonl()), 6)
    assert measured.arena_bytes == log.nbytes
    assert measured.by_kind == shares(log, lambda t: t.kind)
    assert measured.by_fact_type == shares(log.select(kind="domain.fact"), lambda t: t.fact_type)
    assert list(measured.by_key.items()) == list(shares(log, lambda t: t.key).items())
    assert measured.by_knot["mood"] == shares(log, lambda t: b'"mood"' in t.to_json())[True]
    inputs = log.select(fact_type=["ordered", "paid", "left", "said"])
    assert measured.input == (len(inputs), inputs.wire_size)
    assert measured.amplification == log.wire_size / inputs.wire_size


@pytest.mark.usefixtures("any_slicing")
def test_keys_of_equal_weight_come_in_order_of_appearance(core):
    log = run(core, *[fact("x", {}, None)] * 10, *(fact("x", {}, key) for key in "zyxwvutsrqpp"))
    assert list(growth(log, limit=4).by_key) == [None, "p", "z", "y"]
    assert growth(log, limit=0).by_key == {}


@pytest.mark.parametrize("keys", [["k"], [None], [f"k{n}" for n in range(5)]])
def test_the_quadratic_knot_is_named_and_the_linear_one_is_not(core, keys):
    [trend] = growth(journal(core, 100, keys)).superlinear
    assert trend.knot == "journal"
    assert 1.8 < trend.exponent <= 2
    assert "reset: never" in trend.cause


@pytest.mark.parametrize(("entries", "keys"), [(12, 30), (2, 5)])
def test_it_is_named_when_keys_are_many_and_their_histories_short(core, monkeypatch, entries, keys):
    log = journal(core, entries, [f"k{n}" for n in range(keys)])
    [trend] = growth(log).superlinear
    assert trend.knot == "journal"
    monkeypatch.setattr("nest_fast.readings.scanning.SLICE_TUPLES", 50)  # no key is twice in a slice
    monkeypatch.setattr("nest_fast.readings.trends.MERGED_ROWS", 60)
    assert growth(log).superlinear == [trend]


def readiness(understandings):
    """Of a knot whose record says nothing, as with a strategy in Python."""
    payloads = ((key, {"knotId": "own", "understanding": each}) for key, each in understandings)
    return [{"kind": "sys.knot.ready", "key": key, "payload": payload} for key, payload in payloads]


@pytest.mark.parametrize(
    ("understanding", "grows"),
    [
        (lambda n, noise: ["a" * 2000, [0] * n], True),  # slowly, beside a large constant
        (lambda n, noise: ["a" * noise, ["entry"] * n], True),
        (lambda n, noise: ["a" * noise, 10 * n], False),  # a counter's digits
        (lambda n, noise: ["entry"] * (n % 2), False),
    ],
)
def test_a_trend_is_told_from_noise_with_no_help_from_the_record(core, understanding, grows):
    draw = random.Random(2)
    tuples = readiness((f"k{key}", understanding(n, draw.randrange(200))) for n in range(21) for key in range(40))
    engine = core.Engine()
    engine.run(tuples)
    assert bool(growth(engine.log).superlinear) is grows


def test_the_compressed_size_is_near_that_of_the_whole():
    import nest_fast

    machine = nest_fast.Machine(nest_fast.load_pipeline(FLIGHTS))
    machine.feed(machine.pipeline.read_facts(FIRST_DAY))
    whole = len(zstd.compress(machine.log.to_jsonl(), LEVEL))
    assert growth(machine.log).compressed_bytes == pytest.approx(whole, rel=0.15)


def test_a_state_that_grows_through_the_world_is_named(core):
    tacts = [(fact("said", {"text": "a"}), response("c", n, None, 0, "word " * 20 * n)) for n in range(1, 30)]
    log = run(core, cell("c", "said", budget=50), *(emission for tact in tacts for emission in tact))
    assert [trend.knot for trend in growth(log).superlinear] == ["c"]


def test_sizes_that_merely_vary_are_no_trend(core):
    sizes = random.Random(1).choices([1, 10, 5000], k=400)
    facts = [fact("x", {"text": "a" * size}, f"k{n % 10}") for n, size in enumerate(sizes)]
    assert growth(run(core, knot("echo", "x"), emit("out", "echo", "y"), *facts)).superlinear == []


def test_a_quadratic_log_is_measured_without_being_spelled():
    import nest_fast

    machine = nest_fast.Machine()
    machine.run([knot("journal", "noted", reduce="append", reset="never")])
    machine.feed([fact("noted", {"text": "a" * 100}, "k")] * 100_000)
    measured = growth(machine.log)
    assert measured.wire_bytes == machine.log.wire_size > 500e9
    assert measured.arena_bytes < 100e6
    assert [(trend.knot, trend.exponent) for trend in measured.superlinear] == [("journal", 2.0)]


@pytest.mark.usefixtures("any_slicing")
def test_the_curve_ends_at_the_totals(core):
    log = journal(core, 110)
    measured = growth(log)
    lengths, inputs, knots, rest = measured.curve
    journals = knots["journal"]
    assert (lengths[0], lengths[-1]) == (0, len(log))
    assert (inputs[-1], journals[-1]) == (measured.input.bytes, measured.by_knot["journal"].bytes)
    assert list(map(sum, zip(inputs, *knots.values(), rest, strict=True))) == [log[:n].wire_size for n in lengths]


def test_the_command(core, core_name, tmp_path, capsys):
    path = written(tmp_path, journal(core, 60))
    status, out, _ = command(capsys, core_name, "growth", path, "--plot", tmp_path / "growth.png")
    assert status == 0
    assert "journal grows faster than linearly" in out
    assert (tmp_path / "growth.png").read_bytes().startswith(b"\x89PNG")
    report = json.loads(command(capsys, core_name, "growth", path, "--json")[1])
    assert (report["wire_bytes"], report["superlinear"][0]["knot"]) == (path.stat().st_size, "journal")


def test_a_plot_without_matplotlib_says_how_to_get_it(core_name, tmp_path, capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "nest_fast.readings.plot")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    status, _, err = command(capsys, core_name, "growth", written(tmp_path, ""), "--plot", tmp_path / "growth.png")
    assert status == 1
    assert "pip install matplotlib" in err


@pytest.mark.parametrize(("name", "option"), [("growth", "--plot"), ("trace", "--html")])
def test_a_picture_never_replaces_the_log(core_name, tmp_path, capsys, name, option):
    path = written(tmp_path, [fact("x")], "log.png")
    before = path.read_bytes()
    with pytest.raises(SystemExit, match="2"):
        command(capsys, core_name, name, path, option, path)
    assert path.read_bytes() == before
