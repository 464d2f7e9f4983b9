"""A shop's pipeline, and the ways in which it changes."""

from copy import deepcopy

from nest_fast.rules.envelope import fact

MINUTE = 60_000


def gate(knot_id, *types, **wind):
    """Ready once it has a fact of each type, in a slot of that name."""
    collect = [{"as": each, "match": each, "field": "v", "reduce": "latest"} for each in types]
    condition = " && ".join(f"{each} != null" for each in types)
    return {"id": knot_id, "strategy": "deterministic", "wind": {"collect": collect, **wind}, "condition": condition}


def bind(bind_id, on, instruction, writes, *demands, **more):
    service = {"instruction": instruction, "emit": {"writes": writes}}
    demanded = {"demands": [{"as": each, "knot": each} for each in demands]} if demands else {}
    return {"id": bind_id, "on": on, "action": "operator", "service": service, **demanded, **more}


def emit(descriptor_id, on, writes):
    return {"id": descriptor_id, "on": on, "action": "emit", "writes": writes}


def document(knots, descriptors, inputs=("order", "payment", "address", "check"), **more):
    declared = [{"id": each, "writes": each, "field": "v"} for each in inputs]
    return deepcopy({"pipeline": "shop", "inputs": declared, "knots": knots, "descriptors": descriptors, **more})


PAID, CHECKED_TOO = gate("paid", "order", "payment"), gate("paid", "order", "payment", "check")
ADDRESSED = gate("addressed", "address")
CHARGE = bind("charge", "paid", "charge", "charged")
V1 = document([PAID], [CHARGE])
V2 = document([CHECKED_TOO], [CHARGE, emit("tell", "paid", "told")])


def facts(key, *types, at=None):
    return [fact(each, {"v": f"{each} of {key}"}, key, at=at) for each in types]


class Shop:
    """One stored log through its deployments, with every call that its services got."""

    def __init__(self, nest, path):
        self.nest, self.path, self.calls = nest, path, []

    def controllers(self, names=("charge", "ship", "send")):
        def service(name):
            def call(scope, intention):
                self.calls.append((name, intention.key))
                self.scope = scope
                return {}

            return call

        return [self.nest.FunctionHost({name: service(name) for name in names})]

    def open(self, written, **options):
        options.setdefault("controllers", self.controllers())
        pipeline = self.nest.load_pipeline(written, strategies=options.pop("strategies", None))
        return self.nest.Machine(pipeline, store=self.path, resume=True, sync=False, **options)

    def run(self, written, *fed, **options):
        with self.open(written, **options) as machine:
            machine.feed([each for some in fed for each in some])
        return self.nest.read_log(self.path)

    def files(self):
        return {each: each.read_bytes() for each in self.path.parent.rglob("*") if each.is_file()}
