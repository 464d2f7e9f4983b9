"""Small logs for the tests of the readings, made by a machine or written out by hand."""

import json

from nest_fast.authoring.pipeline import load_pipeline
from nest_fast.cli.main import main
from nest_fast.rules.envelope import fact

MARKUP = '</pre></script><img src=x onerror="document.title=1">[bold red]x[/] $\\frac{$ :smile: \x1b[31m\x9b\u202e'

# Volume 03 §6 of the Nest Runtime Specification Set (CC BY 4.0).
SPECIFIED_EXAMPLE = """\
{"kind":"sys.knot.defined","key":null,"payload":{"id":"intent.understanding","strategy":"semantic_evaluator",\
"config":{"wind":{"collect":[{"as":"user_messages","match_type":"chat.message.received","reduce":"append",\
"field":"message"}]},"condition":{"evaluate_understanding":true,"questions":["…","…"],"threshold_grade":0.8}}},\
"offset":0}
{"kind":"sys.descriptor.defined","key":null,"payload":{"id":"action.notify.business.analyst",\
"subscribesTo":"intent.understanding","actionConfig":{"writes":"intent.understanding.ready"}},"offset":1}
{"kind":"domain.fact","key":"nest-1","payload":{"factType":"chat.message.received","data":{"message":"…"}},"offset":2}
{"kind":"sys.knot.ready","key":"nest-1","payload":{"knotId":"intent.understanding",\
"understanding":{"state":"…","grade":0.9}},"offset":3}
{"kind":"domain.fact","key":"nest-1","payload":{"factType":"intent.understanding.ready",\
"data":{"triggeredBy":["intent.understanding"],"understanding":{"state":"…","grade":0.9}}},"offset":4}
"""


def knot(name, *types, reduce="latest", reset="on_ready"):
    """A knot that is ready once it has a fact of each type, in a slot of that name."""
    slots = [f"s{index}" if not slot.isidentifier() else slot for index, slot in enumerate(types)]
    collect = [{"as": slot, "match_type": type_, "reduce": reduce} for slot, type_ in zip(slots, types, strict=True)]
    config = {"wind": {"collect": collect, "reset": reset}, "condition": " && ".join(f"{s} != null" for s in slots)}
    return _record("sys.knot.defined", id=name, strategy="deterministic", config=config)


def cell(name, fact_type, *, budget=2, threshold=0.9):
    collect = [{"as": "text", "match_type": fact_type, "reduce": "append", "field": "text"}]
    config = {
        "wind": {"collect": collect, "integrate": "through_world", "budget": budget},
        "condition": {"evaluate_understanding": True, "questions": ["?"], "threshold_grade": threshold},
    }
    return _record("sys.knot.defined", id=name, strategy="semantic_evaluator", config=config)


def emit(name, on, writes):
    return _record("sys.descriptor.defined", id=name, subscribesTo=on, actionConfig={"writes": writes})


def operator(name, on, *demands, gates=()):
    config = {
        "on": on,
        "demands": [{"as": demand, "knot": demand} for demand in demands],
        "gates": list(gates),
        "service": {"instruction": name, "emit": {"writes": f"{name}.done"}},
    }
    return _record("sys.descriptor.defined", id=name, operator=config)


def response(knot_id, number, key, grade, state="state"):
    return fact(
        "inference.response", {"knotId": knot_id, "uid": f"{knot_id}#{number}", "state": state, "grade": grade}, key
    )


def published(bind, number, key):
    return fact(f"{bind}.done", {"bindId": bind, "uid": f"{bind}#{number}", "result": {"n": number}}, key)


def failed(bind, number, key, reason="no stock"):
    return fact("service.failed", {"bindId": bind, "uid": f"{bind}#{number}", "reason": reason}, key)


def run(core, *emissions):
    """The log of a machine with no controller, given the emissions one at a time."""
    engine = core.Engine()
    for emission in emissions:
        engine.run([emission])
    return engine.log


def shop(core):
    """One key for each way that a bind or a clew can end."""
    return run(
        core,
        *(knot("order", "ordered"), knot("payment", "paid"), knot("pair", "left", "right"), cell("mood", "said")),
        *(operator("ship", "order", "payment"), operator("idle", "pair")),
        *(fact("ordered", {}, "shipped"), fact("paid", {}, "shipped"), published("ship", 1, "shipped")),
        *(fact("ordered", {}, "shipped"), fact("ordered", {}, "shipped")),
        *(fact("ordered", {}, "failed"), fact("paid", {}, "failed"), failed("ship", 2, "failed")),
        *(fact("ordered", {}, "pending"), fact("paid", {}, "pending")),
        fact("ordered", {}, "unpaid"),
        fact("left", {}, "half"),
        *(fact("said", {"text": "a"}, "spent"), response("mood", 1, "spent", 0.1)),
        *(fact("said", {"text": "b"}, "spent"), response("mood", 2, "spent", 0.2)),
    )


def journal(core, entries, keys=("k",)):
    """A quadratic knot beside a linear one."""
    facts = [fact("noted", {"text": "twenty characters..."}, key) for _ in range(entries) for key in keys]
    records = knot("journal", "noted", reduce="append", reset="never"), knot("last", "noted", reset="never")
    return run(core, *records, emit("publish", "journal", "journal.updated"), *facts)


FULFIL = {
    "pipeline": "fulfil",
    "inputs": [{"id": name, "writes": name} for name in ("placed", "paid", "cancelled")],
    "knots": [
        {
            "id": "due",
            "strategy": "deterministic",
            "wind": {
                "collect": [
                    {"as": "total", "match": "placed", "field": "cents", "reduce": "first"},
                    {"as": "received", "match": "paid", "field": "cents", "reduce": "sum", "distinct": "id"},
                ],
                "reset": "never",
                "expire": {"after": "15m", "writes": "unpaid"},
            },
            "condition": "total != null && received >= total",
        }
    ],
    "descriptors": [
        {
            "id": "ship",
            "on": "due",
            "action": "operator",
            "fires": "until_success",
            "service": {"instruction": "ship", "emit": {"writes": "ship.done"}},
        }
    ],
    "closes": ["ship.done", "unpaid", "cancelled"],
}


def fulfilment(core):
    """One key for each way that an order with a deadline can end."""

    def event(name, key, minute=0, cents=5, payment=1):
        return fact(name, {"cents": cents, "id": payment}, key, at=minute * 60_000)

    return run(
        core,
        *load_pipeline(core, FULFIL).records,
        *(event("placed", "retried"), event("paid", "retried"), failed("ship", 1, "retried")),
        *(event("paid", "retried", payment=2), published("ship", 2, "retried"), event("paid", "retried", payment=2)),
        *(event("placed", "expired"), event("paid", "expired", 20), event("paid", "expired", 21)),
        *(event("placed", "raced"), event("paid", "raced"), event("cancelled", "raced"), published("ship", 3, "raced")),
        *(event("placed", "short"), event("paid", "short", cents=2), event("paid", "short", cents=2)),
        event("placed", "fresh", 21),
    )


def hostile(core):
    """Markup and terminal controls in every text that a reading shows."""
    return run(
        core,
        *(knot(MARKUP, MARKUP), emit(f"emit {MARKUP}", MARKUP, f"out {MARKUP}"), operator(f"ask {MARKUP}", MARKUP)),
        *(fact(MARKUP, {MARKUP: MARKUP}, MARKUP), failed(f"ask {MARKUP}", 1, MARKUP, MARKUP)),
    )


def lines_of(emissions, start=0):
    return "".join(json.dumps({**emission, "offset": at}) + "\n" for at, emission in enumerate(emissions, start))


def written(folder, content, name="run.jsonl"):
    """The path of a file that holds a log, its text or a list of emissions."""
    content = lines_of(content) if isinstance(content, list) else content
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content.to_jsonl())
    return path


def command(capsys, core_name, *arguments):
    """The exit status, standard output and standard error of one command."""
    status = main([*map(str, arguments), "--engine", core_name])
    return status, *capsys.readouterr()


def _record(kind, **payload):
    return {"kind": kind, "key": None, "payload": payload}
