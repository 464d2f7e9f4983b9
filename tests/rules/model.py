"""Rulings 27 to 30 in plain Python that shares nothing with either core, and random knots to hold them to it."""

import json
import math
from fractions import Fraction

NUMBERS = [0, 1, 1.0, -0.0, 2, -3, 0.1, 2.5, 2**53 + 1, 2.0**53, 2**63, 2**64 - 1, 2.0**64, -(2**63), -(2.0**63), 1e308]
TEXTS = ["", "a", "ab", "1", '"', "#", "\\", "]", "\n", "\x0b", "\r", " ", "\x7f", "é", "\uffff", "😀"]
ODDITIES = [None, True, False, [], [1], [1.0], {"n": 1, "t": "a"}, {"t": "a", "n": 1.0}]
PATHS = ["n", "n", "n", "t", "o.n", "o.n", "o.t", "o", "o.n.n", "absent"]
SLOTS = ["p", "q", "p.n"]
ORDERS = {"<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}}
CLAUSE_ORDERS = {"lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
NOTHING = object()


class Fault(Exception):
    pass


def kind(value):
    return "number" if type(value) in (int, float) else type(value)


def reach(value, path):
    if isinstance(value, dict) and path in value:
        return value[path]
    for step in path.split("."):
        if not isinstance(value, dict) or step not in value:
            return NOTHING
        value = value[step]
    return value


def exact(value):
    """Equal just for values that are the same, and in their order."""
    if isinstance(value, dict):
        return "object", {name: exact(member) for name, member in value.items()}
    if isinstance(value, list):
        return "array", [exact(item) for item in value]
    if isinstance(value, str):
        return "text", [ord(letter) for letter in value]
    return kind(value), Fraction(value) if kind(value) == "number" else value


def equal(ours, theirs):
    return not isinstance(ours, dict | list) and exact(ours) == exact(theirs)


def in_order(order, ours, theirs):
    if ours in (None, NOTHING) or theirs in (None, NOTHING):
        return False
    if kind(ours) != kind(theirs) or kind(ours) not in ("number", str):
        raise Fault
    return (exact(ours) > exact(theirs)) - (exact(ours) < exact(theirs)) in ORDERS[order]


def passes(where, data):
    tests = [
        (name, reach(data, clause["field"]), clause[name]) for clause in where for name in clause.keys() - {"field"}
    ]
    for name, value, operand in tests:
        if name == "exists" and (value is not NOTHING) != operand:
            return False
        if name in ("equals", "not_equals", "in", "not_in"):
            options = operand if name.endswith("in") else [operand]
            if any(equal(value, option) for option in options) == name.startswith("not"):
                return False
    return all(in_order(CLAUSE_ORDERS[name], value, operand) for name, value, operand in tests if name in CLAUSE_ORDERS)


def fold(reducer, values):
    """A slot, from all that it has wound."""
    if reducer in ("latest", "append"):
        return values[-1] if reducer == "latest" else [None if each is NOTHING else each for each in values]
    if reducer == "count":
        return len(values)
    if reducer == "first" or not values:
        return values[0] if values else None
    if set(map(kind, values)) not in ([{"number"}] if reducer == "sum" else [{"number"}, {str}]):
        raise Fault
    if reducer != "sum":
        return {"min": min, "max": max}[reducer](values, key=exact)
    total = 0
    for value in values:
        total += value
    if math.isinf(total) or (type(total) is int and not -(2**63) <= total < 2**64):
        raise Fault
    return total


def holds(tree, slots):
    match tree:
        case bool():
            return tree
        case ("!", inner):
            return not holds(inner, slots)
        case ("&&", left, right):
            return holds(left, slots) and holds(right, slots)
        case ("||", left, right):
            return holds(left, slots) or holds(right, slots)
    left, right = (side(each, slots) for each in tree[1:])
    return in_order(tree[0], left, right) if tree[0] in ORDERS else equal(left, right) == (tree[0] == "==")


def side(operand, slots):
    if isinstance(operand, list):
        return operand[0]
    slot = max((name for name in slots if f"{operand}.".startswith(f"{name}.")), key=len)
    value = slots[slot] if slot == operand else reach(slots[slot], operand[len(slot) + 1 :])
    return None if value is NOTHING else value


def history(wind, tree, events):
    """For each event of one key: "fault", an understanding, or None."""
    wound, was_true = {rule["as"]: [] for rule in wind["collect"]}, False
    for fact_type, data in events:
        after, slots, is_taken = dict(wound), {}, False
        try:
            for rule in wind["collect"]:
                slot, reducer = rule["as"], rule["reduce"]
                identity = reach(data, rule["distinct"]) if "distinct" in rule else object()
                value = reach(data, rule["field"]) if "field" in rule else data
                is_new = identity not in (None, NOTHING) and all(exact(identity) != met for met, _ in wound[slot])
                if fact_type in rule["match"] and passes(rule["where"], data) and is_new:
                    is_taken = True
                    if reducer in ("latest", "append") or value not in (None, NOTHING):
                        after[slot] = [*wound[slot], (exact(identity), value)]
                is_empty = not after[slot] and reducer in ("latest", "append")
                slots[slot] = NOTHING if is_empty else fold(reducer, [each for _, each in after[slot]])
            wound = after
            is_true = holds(tree, slots) if is_taken else was_true
        except Fault:
            yield "fault"
            continue
        reports = is_taken and is_true and not (was_true and wind["report"] == "edge")
        yield {name: value for name, value in slots.items() if value is not NOTHING} if reports else None
        was_true = is_true
        if reports and wind["reset"] == "on_ready":
            wound, was_true = {name: [] for name in wound}, False


def some_value(random, usual):
    return random.choice(random.choices([usual, NUMBERS, TEXTS, ODDITIES], [20, 1, 1, 2])[0])


def some_data(random):
    def members():
        return {
            name: some_value(random, usual) for name, usual in [("n", NUMBERS), ("t", TEXTS)] if random.random() < 0.9
        }

    return {**members(), "o": members(), **({"o.n": some_value(random, NUMBERS)} if random.random() < 0.1 else {})}


def some_literal(random, name):
    return random.choice(TEXTS if name.endswith("t") != (random.random() < 0.05) else NUMBERS)


def some_clause(random):
    field = random.choice(PATHS)
    name = random.choice(["equals", "not_equals", "in", "not_in", "exists", *CLAUSE_ORDERS])
    if name.endswith("in"):
        return {"field": field, name: random.sample([*NUMBERS, *TEXTS, None, True], random.randint(1, 25))}
    return {"field": field, name: random.random() < 0.7 if name == "exists" else some_literal(random, field)}


def some_wind(random):
    rules = []
    for slot in random.sample(SLOTS, random.randint(1, 3)):
        reducer = random.choice(["latest", "append", "first", "count", "sum", "min", "max"])
        rule = {"as": slot, "match": random.sample("abc", random.randint(1, 3)), "reduce": reducer}
        rule["where"] = [some_clause(random) for _ in range(random.choice([0, 0, 1, 2]))]
        if reducer in ("sum", "min", "max") or random.random() < 0.6:
            rule["field"] = random.choice(PATHS)
        if random.random() < 0.3:
            rule["distinct"] = random.choice(PATHS)
        rules.append(rule)
    return {"collect": rules, "reset": random.choice(["on_ready", "never"]), "report": random.choice(["every", "edge"])}


def some_tree(random, slots, depth=0):
    shape = random.choice(["test"] * (1 + 2 * depth) + ["&&", "||", "!"])
    if shape != "test":
        return shape, *(some_tree(random, slots, depth + 1) for _ in range(1 + (shape != "!")))
    if random.random() < 0.05:
        return random.random() < 0.5
    left, other = (random.choice(slots) + random.choice(["", "", "", ".n", ".t", ".o.n"]) for _ in range(2))
    right = random.choice([other, [None], [random.choice([True, False])], *[[some_literal(random, left)]] * 5])
    return random.choice(["==", "!=", *ORDERS]), *random.sample([left, right], 2)


def written(tree, random, binding=0):
    """With no more parentheses than precedence needs, but now and then."""
    if isinstance(tree, bool):
        return json.dumps(tree)
    space = random.choice(["", " ", " ", "\n"])
    strength = {"||": 1, "&&": 2}.get(tree[0], 3)
    if tree[0] == "!":
        text = f"!{space}{written(tree[1], random, 3)}"
    elif strength < 3:
        text = f"{space}{tree[0]}{space}".join(written(part, random, strength) for part in tree[1:])
    else:
        sides = [each if isinstance(each, str) else json.dumps(each[0], ensure_ascii=not space) for each in tree[1:]]
        text = f"{space}{tree[0]}{space}".join(sides)
    return f"({text})" if strength < binding or random.random() < 0.1 else text


def some_knot(random):
    """A knot as an author writes it, and its condition as a tree."""
    wind = some_wind(random)
    tree = some_tree(random, [rule["as"] for rule in wind["collect"]])
    return {"id": "k", "strategy": "deterministic", "wind": wind, "condition": written(tree, random)}, tree
