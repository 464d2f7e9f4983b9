"""A feed keeps each key in order while some are held (ruling 23)."""

from random import Random

import pytest

from nest_fast.limits import FEED_WINDOW
from nest_fast.rules.envelope import fact
from tests.core.builders import facts_of


def numbered(keys):
    return [fact("a", {"n": n}, key) for n, key in enumerate(keys)]


@pytest.mark.parametrize("read", [False, True])
def test_a_held_keys_facts_wait_in_order_and_go_first_when_it_is_released(core, read):
    engine, facts = core.Engine(), numbered(["x", None, "x", "y", None, "y"])
    feed = engine.stage(facts_of(core, *facts) if read else facts)
    feed.hold("x")
    feed.hold(None)
    assert (engine.advance(feed, 1), feed.remaining) == (1, 5)
    feed.release("x")
    assert engine.advance(feed, 1) == 1
    feed.hold("x")
    assert (engine.advance(feed, 9), engine.advance(feed, 9), feed.remaining) == (1, 0, 3)
    for key in (None, "x", "never held"):
        feed.release(key)
    assert (engine.advance(feed, 9), feed.remaining) == (3, 0)
    assert [each.data["n"] for each in engine.log] == [3, 0, 5, 1, 4, 2]


def test_other_keys_go_ahead_only_within_the_window(core):
    engine = core.Engine()
    feed = engine.stage([fact("a", key="x")] * FEED_WINDOW + [fact("a", key="y")])
    feed.hold("x")
    assert engine.advance(feed, 9) == 0
    feed.release("x")
    assert engine.advance(feed, 1) == 1
    feed.hold("x")
    assert (engine.advance(feed, 9), engine.log[1].key, feed.remaining) == (1, "y", FEED_WINDOW - 1)


def test_any_holds_leave_each_key_in_order(agree):
    def observe(core):
        random, engine = Random(0), core.Engine()
        feed = engine.stage(numbered(random.choices("uvwxyz", k=3000)))
        while feed.remaining:
            random.choice([feed.hold, feed.release])(random.choice("uvwxyz"))
            yield engine.advance(feed, random.randrange(3)), feed.remaining
        order = [(each.key, each.data["n"]) for each in engine.log]
        assert len(order) == 3000 and sorted(order, key=lambda each: each[0]) == sorted(order)
        yield order

    agree(observe)
