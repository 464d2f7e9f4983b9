import asyncio
import dataclasses
import datetime
import functools
import pickle
import types

import pydantic
import pytest

from tests.controllers.figures import answers, go, reason, service, winding


def double(scope):
    return {"twice": scope["in"]["n"] * 2}


async def double_later(scope):
    await asyncio.sleep(0)
    return double(scope)


class Doubler:
    async def __call__(self, scope):
        return double(scope)


def returning(nest, result, is_async=False, **figure):
    async def later(scope):
        return result

    return answers(nest, nest.FunctionHost({"work": later if is_async else lambda scope: result}), service(**figure))


@pytest.mark.parametrize(
    "function",
    [
        double,
        double_later,
        Doubler(),
        functools.partial(double_later),
        lambda scope: double_later(scope),
        lambda scope: types.MappingProxyType(double(scope)),
    ],
)
def test_a_result_is_published_under_the_declaration(nest, function):
    (published,) = answers(nest, nest.FunctionHost({"work": function}), service(), 21)
    assert (published.key, published.fact_type) == ("k", "done")
    assert published.data.to_json() == b'{"bindId":"bind","uid":"bind#1","result":{"twice":42}}'


@dataclasses.dataclass
class Invoice:
    cents: float
    day: datetime.date


class InvoiceModel(pydantic.BaseModel):
    cents: int
    day: datetime.date


@pytest.mark.parametrize("invoice", [Invoice, InvoiceModel])
@pytest.mark.parametrize("how", [{}, {"is_async": True}, {"schema": {"type": "object", "required": ["cents"]}}])
def test_a_dataclass_or_a_pydantic_model_is_an_object(nest, invoice, how):
    (published,) = returning(nest, invoice(cents=450, day=datetime.date(2026, 1, 2)), **how)
    assert published.data["result"] == {"cents": 450, "day": "2026-01-02"}


def test_such_a_result_is_held_to_the_rules_of_any_other(nest):
    assert "must be a JSON object" in reason(returning(nest, pydantic.RootModel[list[int]]([1])))
    with pytest.raises(nest.Defect, match=r"result\.cents: NaN"):
        returning(nest, Invoice(float("nan"), None))


def test_the_scope_is_a_copy(nest):
    machine = nest.Machine(controllers=[nest.FunctionHost({"work": lambda scope: scope.pop("in")})])
    request, published = machine.settle([*service(), go()])[-2:]
    assert (request.data["scope"], published.data["result"]) == ({"in": {"n": 1}}, {"n": 1})


@pytest.mark.parametrize("is_async", [False, True])
def test_a_result_that_is_changed_later_is_published_as_it_was(nest, is_async):
    shared = {}

    def work(scope):
        shared.update(scope["in"])
        return shared

    async def later(scope):
        return work(scope)

    machine = nest.Machine(controllers=[nest.FunctionHost({"work": later if is_async else work})])
    new = machine.settle([*service(), go(1, "a"), go(2, "b")])
    assert [each.data["result"] for each in new.select(fact_type="done")] == [{"n": 1}, {"n": 2}]


def test_a_function_can_learn_its_intention(nest):
    told = []

    def work(scope, intention):
        told.append(intention)
        return {}

    for _ in range(2):
        nest.Machine(controllers=[nest.FunctionHost({"work": work})]).settle([*service(), go(1, "a"), go(2, "b")])
    assert [(each.key, each.uid, each.bind_id) for each in told[:2]] == [
        ("a", "bind#1", "bind"),
        ("b", "bind#2", "bind"),
    ]
    assert len({each.idempotency_key for each in told}) == 4


@pytest.mark.parametrize(
    ("said", "logged"), [("no stock", "no stock"), ("", "ServiceError"), ("\ud800", "\\ud800")], ids=ascii
)
def test_a_service_error_is_a_failure_fact(nest, said, logged):
    def work(scope):
        raise nest.ServiceError(said)

    async def later(scope):
        work(scope)

    for function in (work, later):
        assert reason(answers(nest, nest.FunctionHost({"work": function}), service())) == logged


def test_any_other_exception_is_a_defect(nest):
    with pytest.raises(nest.Defect, match="ZeroDivisionError"):
        answers(nest, nest.FunctionHost({"work": lambda scope: 1 / 0}), service())


@pytest.mark.parametrize("result", [None, [], "text", 3, {1}])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_result_that_is_not_an_object_is_a_failure_fact(nest, result, is_async):
    assert "must be a JSON object" in reason(returning(nest, result, is_async))


@pytest.mark.parametrize(("value", "words"), [(float("nan"), "NaN"), ({1}, "set")])
@pytest.mark.parametrize("how", [{}, {"is_async": True}, {"schema": {"type": "object"}}])
def test_an_object_that_is_not_json_is_a_defect_with_its_path(nest, value, words, how):
    with pytest.raises(nest.Defect, match=rf"result\.totals\[0\]: .*{words}"):
        returning(nest, {"totals": [value]}, **how)


@pytest.mark.parametrize(
    ("schema", "accepted", "refused"),
    [
        ({"type": "number"}, [1, 1.5], [True, "1", None]),
        ({"type": "integer"}, [1, 1.0, 2**63], [1.5, True]),
        ({"type": "boolean"}, [False], [0]),
        ({"type": "string"}, [""], [1]),
        ({"enum": [1, "a", None]}, [1, 1.0, "a", None], [True, "1", [1]]),
        ({"enum": [False]}, [False], [0, None]),
        ({"type": "number", "minimum": 0, "maximum": 1}, [0, 1], [-0.1, 1.1]),
        ({"type": "array", "minItems": 1, "maxItems": 2, "items": {"type": "string"}}, [("a",)], [[], [1], ["a"] * 3]),
        ({"type": "object", "required": ["$ref"]}, [{"$ref": None, "extra": 1}], [{}, []]),
    ],
)
def test_a_result_is_held_to_its_schema(nest, schema, accepted, refused):
    schema = {"type": "object", "properties": {"x": schema}}
    for value in accepted:
        assert returning(nest, {"x": value}, schema=schema)[0].fact_type == "done"
    for value in refused:
        assert "violates the declared schema: result.x" in reason(returning(nest, {"x": value}, schema=schema))


def test_the_reason_for_a_large_violation_is_short(nest):
    schema = {"properties": {"x": {"maxItems": 1, "items": {"type": "number"}}}}
    assert len(reason(returning(nest, {"x": ["long" * 500] * 500}, schema=schema))) < 1500


def test_a_record_with_a_schema_outside_the_subset_is_a_defect(nest):
    with pytest.raises(nest.Defect, match=r"schema\.\$ref: unsupported"):
        returning(nest, {}, schema={"$ref": "#/nowhere"})


@pytest.mark.parametrize(
    "functions", [[double], {"work": 3}, {3: double}, {"work": lambda: {}}, {"work": lambda a, b: {}}]
)
def test_what_cannot_be_hosted_is_refused_at_once(nest, functions):
    with pytest.raises(TypeError):
        nest.FunctionHost(functions)


def test_a_host_pickles(nest):
    host = pickle.loads(pickle.dumps(nest.FunctionHost({"work": double})))
    assert answers(nest, host, service())[0].data["result"] == {"twice": 2}


def test_the_stub_joins_grades_and_echoes_the_lane(nest):
    machine = nest.Machine(controllers=[nest.InferenceStub()])
    new = machine.settle([*winding(lane="left"), go("hello"), go(""), go("Бюджет")])
    assert [each.data.to_json().decode() for each in new.select(fact_type="inference.response")] == [
        '{"knotId":"knot","uid":"knot#1","state":"hello","grade":0,"lane":"left"}',
        '{"knotId":"knot","uid":"knot#2","state":"hello Бюджет","grade":0.3,"lane":"left"}',
    ]
