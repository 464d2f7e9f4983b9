"""What a seed stands for: a pipeline, its functions, days of facts, and the way in."""

from dataclasses import dataclass
from random import Random

from nest_fast.rules.envelope import fact

ENTRANCES = ["feed", "session", "run", "feed", "per_key", "run", "batch"]
HEALTHY = ["k", "007", "7", "é/ü", '["north","17"]']
POISONS = ["deep", "text", "loop"]  # each is also the name of its key
INPUTS = ["a", "b", "c"]
HOUR, HOURS = 3_600_000, 9
END, UNTIL = 10 * HOUR, "1970-01-01T10:00:00Z"
LOOP_LIMIT = 300

CLAUSES = [{"gt": 0}, {"gte": 2}, {"lt": 3}, {"lte": 1}, {"in": [1, 2]}, {"not_in": [0]}, {"exists": True}]
CONDITIONS = ["q >= 2", "p != null && q > 1", "!(p == null) || q == 3", "q > 0 && (w.n < 2 || p > q)", "false", "q > 0"]
POLICIES = [{}, {}, {}, {"retries": 1}, {"pure": True}]


@dataclass
class Scenario:
    entrance: str
    core: str
    document: dict
    functions: dict  # by instruction: whether it is async, and its options for `hosted`
    days: list  # of facts, in the order in which each day's file has them
    store: dict  # options of the machine
    is_upgraded: bool  # from the second day on
    is_eager: bool  # machines take checkpoints and roll over as often as they can

    @property
    def is_timed(self):
        return any("expire" in knot["wind"] for knot in self.document["knots"])

    @property
    def is_live(self):
        return self.entrance in ("session", "per_key")

    def document_of(self, days):
        """An upgrade adds a stage of its own, and changes a knot that only a poisoned key reaches."""
        if days < 2 or not self.is_upgraded:
            return self.document
        extra = knot("extra", [{"as": "it", "match": INPUTS, "reduce": "count"}], "it >= 2")
        knots = [each | {"condition": "it > 9"} if each["id"] == "text" else each for each in self.document["knots"]]
        descriptors = [*self.document["descriptors"], emit("extra", "extra")]
        return self.document | {"knots": [*knots, extra], "descriptors": descriptors}

    def facts(self, days=None):
        """In the order in which they happened."""
        return sorted((each for day in self.days[:days] for each in day), key=lambda each: each["payload"].get("at", 0))


def scenario_of(seed):
    random = Random(seed)
    entrance, core = ENTRANCES[seed % len(ENTRANCES)], random.choice(["compiled", "compiled", "reference"])
    document = some_document(random, is_timed=random.random() < 0.5)
    instructions = [each["id"] for each in document["descriptors"] if each["action"] == "operator"]
    functions = {name: (random.random() < 0.6, random.choice(POLICIES)) for name in instructions}
    store = {"segment_bytes": 4096} if random.random() < 0.4 else {}
    is_upgraded, is_eager = random.random() < 0.4, random.random() < 0.6
    scenario = Scenario(entrance, core, document, functions, [], store, is_upgraded, is_eager)
    scenario.days = some_days(random, scenario)
    return scenario


def knot(name, rules, condition, **wind):
    return {"id": name, "strategy": "deterministic", "wind": {"collect": rules, **wind}, "condition": condition}


def emit(on, writes):
    return {"id": f"say.{on}", "on": on, "action": "emit", "writes": writes}


def some_document(random, is_timed):
    """Each knot collects inputs and what earlier ones lead to, so that only a poisoned key goes round."""
    types, knots, descriptors = [*INPUTS], [], []

    def rule(name, **members):
        where = {"where": [{"field": "v.n", **random.choice(CLAUSES)}]} if random.random() < 0.25 else {}
        distinct = {"distinct": "v.id"} if random.random() < 0.2 else {}
        match = {*random.sample(types, random.randint(1, 3)), *random.sample(types[-2:], random.randint(0, 2))}
        return {"as": name, "match": sorted(match), **members, **where, **distinct}

    for number in range(random.randint(2, 4)):
        name, reducer = f"knot{number}", random.choice(["first", "sum", "min", "max", "latest"])
        rules = [rule("p", field="v.n", reduce=reducer), rule("q", reduce="count"), rule("w", field="v")]
        rules += [rule("all", field="v.id", reduce="append")] * (random.random() < 0.3)
        wind = {"reset": random.choice(["on_ready", "never"]), "report": random.choice(["every", "every", "edge"])}
        if is_timed and (number == 0 or random.random() < 0.5):
            wind["expire"] = {"after": f"{random.randint(1, 4)}h", "writes": f"expired{number}"}
            types.append(f"expired{number}")
        knots.append(knot(name, rules, random.choice(CONDITIONS), **wind))
        if fires := random.choice(["once", "every", "every", "until_success"] + [None] * 2 * bool(number)):
            demands = {"demands": [{"as": "first", "knot": "knot0"}]} if number and random.random() < 0.3 else {}
            service = {"instruction": f"act{number}", "emit": {"writes": f"out{number}"}}
            bind = {"id": f"act{number}", "on": name, "action": "operator", "fires": fires, "service": service}
            descriptors.append(bind | demands)
        else:
            descriptors.append(emit(name, f"out{number}"))
        types.append(f"out{number}")

    deep = {"as": "it", "match": "a", "field": "v", "reduce": "append", "where": [{"field": "v.deep", "exists": True}]}
    knots += [
        knot("deep", [deep], "it != null"),
        knot("text", [{"as": "it", "match": "a", "field": "v.text", "reduce": "sum"}], "false"),
        knot("loop", [{"as": "it", "match": ["loop", "looped"], "reduce": "count"}], "it > 0"),
    ]
    descriptors += [emit("deep", "deeper"), emit("loop", "looped")]
    inputs = [{"id": each, "writes": each, "field": "v"} for each in [*INPUTS, "loop", "tick"]]
    closes = {"closes": [random.choice(types[2:])]} if random.random() < 0.3 else {}
    return {"pipeline": "drawn", "inputs": inputs, "knots": knots, "descriptors": descriptors, **closes}


def nested(levels):
    return [nested(levels - 1)] if levels else 0


def some_days(random, scenario):
    """Three of them. A session takes only an input's value, and refuses a deep one at once."""
    poisons = random.sample(POISONS[scenario.is_live :], random.randint(1, 2))
    keys, days = [*random.sample(HEALTHY, 4), *poisons], [[], [], []]
    for hour in range(HOURS):
        at, day = hour * HOUR if scenario.is_timed else None, days[hour * len(days) // HOURS]
        for _ in range(random.randint(2, 7)):
            key, fact_type = random.choice(keys), random.choice(INPUTS)
            data = {"v": {"n": random.randrange(4), "id": random.randrange(6), "hour": hour}}
            if key in poisons and random.random() < 0.5:
                fact_type, data["v"][key] = "loop" if key == "loop" else "a", nested(124) if key == "deep" else "5"
            day += [fact(fact_type, data, key, at=at)] * random.choice([1, 1, 1, 2])
        if scenario.is_timed and scenario.is_live:  # so that each deadline passes at its own hour, as in a feed
            day += [fact("tick", {"v": hour}, key, at=at) for key in keys]
    if scenario.is_timed and not scenario.is_live:
        for day in days:
            random.shuffle(day)
    return days
