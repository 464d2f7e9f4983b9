"""Pipelines with deadlines, and a short way to tell what happened on a key."""

from nest_fast.rules.envelope import fact

MINUTE = 60_000


def waits(name, opens, ends, after, writes, **wind):
    """A knot that is ready once it has both types, and otherwise expires."""
    collect = [{"as": "opened", "match": opens}, {"as": "ended", "match": ends}]
    wind = {"collect": collect, "expire": {"after": after, "writes": writes}, **wind}
    return {"id": name, "strategy": "deterministic", "wind": wind, "condition": "opened != null && ended != null"}


def window(name, match, after, writes):
    wind = {"collect": [{"as": "n", "match": match, "reduce": "count"}], "expire": {"after": after, "writes": writes}}
    return {"id": name, "strategy": "deterministic", "wind": wind, "condition": "false"}


def pipeline_of(nest, *knots, descriptors=()):
    inputs = [{"id": name, "writes": name} for name in ("order", "payment", "note")]
    document = {"pipeline": "timed", "inputs": inputs, "knots": list(knots)}
    return nest.load_pipeline(document | ({"descriptors": list(descriptors)} if descriptors else {}))


def unpaid(nest, **wind):
    return pipeline_of(nest, waits("paid", "order", "payment", "15m", "unpaid", **wind))


def dunning(nest):
    """An order that is unpaid after 15 minutes gets a reminder, and is lost 10 minutes after that."""
    late = {"collect": [{"as": "late", "match": "unpaid"}]}
    service = {"instruction": "remind", "emit": {"writes": "reminded"}}
    return pipeline_of(
        nest,
        waits("paid", "order", "payment", "15m", "unpaid"),
        {"id": "late", "strategy": "deterministic", "wind": late, "condition": "late != null"},
        waits("chased", "reminded", "payment", "10m", "lost"),
        window("archive", "order", "60m", "archived"),
        descriptors=[{"id": "remind", "on": "late", "action": "operator", "service": service}],
    )


def at(minutes, fact_type, key="k"):
    return fact(fact_type, {}, key, at=round(minutes * MINUTE))


def story(log, key="k"):
    """Each fact as "type minute" and each readiness as "knot!", without clocks and requests."""
    return [
        f"{each.payload['knotId']}!" if each.fact_type is None else f"{each.fact_type} {each.at / MINUTE:g}"
        for each in log.select(key=key)
        if each.fact_type not in ("nest.clock", "service.request") and not each.kind.endswith("defined")
    ]


DUNNED = ["order 0", "unpaid 15", "late!", "reminded 15", "lost 25"]
