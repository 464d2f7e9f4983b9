"""Schemas as pydantic writes them (ruling 34)."""

import datetime
import decimal
import enum
import uuid
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from nest_fast import reference
from nest_fast.errors import Defect
from nest_fast.rules.schema import MAX_REFERENCED, schema_faults, violations
from nest_fast.rules.values import spell
from tests.authoring.documents import UNFOLD, changed, diagnostics

SCHEMA = "descriptors[1].service.schema"


class Colour(enum.Enum):
    RED = "red"


class Line(BaseModel):
    """One line of an order."""

    model_config = ConfigDict(extra="forbid")
    sku: str = Field(min_length=2, max_length=4, pattern="^[A-Z]+$", examples=["AB"])
    count: int = Field(default=2, gt=0, multiple_of=2)


class Card(BaseModel):
    kind: Literal["card"]


class Cash(BaseModel):
    kind: Literal["cash"]


class Order(BaseModel):
    lines: list[Line] = Field(min_length=1)
    note: str | None = None
    paid_by: Card | Cash = Field(default=Card(kind="card"), discriminator="kind")
    pair: tuple[int, str] = (1, "a")
    tags: set[str] = set()
    stock: dict[Colour, int] = {}
    codes: dict[Annotated[str, Field(pattern="^a")], int] = {}
    price: decimal.Decimal = Field(default=decimal.Decimal(1), max_digits=5)
    when: datetime.datetime | None = None
    token: uuid.UUID | None = None
    extra: dict[str, Any] = {}
    replaces: "Order | None" = None


class Sum(BaseModel):
    left: "Sum | Product | int"
    sign: Literal["+"]


class Product(BaseModel):
    left: "Sum | Product | int"
    sign: Literal["*"]


class Question(BaseModel):
    question: str


class Plan(BaseModel):
    questions: list[Question] | None = Field(max_length=3)


LINES = [{"sku": "AB"}]


@pytest.mark.parametrize(
    ("members", "place"),
    [
        ({}, None),
        ({"note": None, "paid_by": {"kind": "cash"}, "price": "1.5", "replaces": {"lines": LINES}}, None),
        ({"lines": []}, "lines"),
        ({"lines": [{"sku": "A"}]}, "lines[0].sku"),
        ({"lines": [{"sku": "ab"}]}, "lines[0].sku"),
        ({"lines": [{"sku": "AB", "count": 0}]}, "lines[0].count"),
        ({"lines": [{"sku": "AB", "count": 3}]}, "lines[0].count"),
        ({"lines": [{"sku": "AB", "other": 1}]}, "lines[0]"),
        ({"note": 1}, "note"),
        ({"paid_by": {"kind": "gold"}}, "paid_by"),
        ({"pair": [1, 2]}, "pair[1]"),
        ({"stock": {"blue": 1}}, "stock"),
        ({"codes": {"ab": "x"}}, "codes.ab"),
        ({"replaces": {"lines": []}}, "replaces"),
    ],
)
def test_a_result_is_judged_as_its_model_judges_it(members, place):
    result = {"lines": LINES, **members}
    found = violations(spell(Order.model_json_schema()), result)
    assert [each.partition(":")[0] for each in found] == ([f"result.{place}"] if place else [])
    if place:
        with pytest.raises(ValidationError):
            Order.model_validate(result)
    else:
        Order.model_validate(result)


@pytest.mark.parametrize("mode", ["validation", "serialization"])
def test_a_pipeline_embeds_such_a_schema_unchanged(mode):
    schema = Order.model_json_schema(mode=mode)
    document = changed({SCHEMA: schema, "descriptors[1].service.emit": {"writes": "done"}})
    assert reference.load_pipeline(document).records[-1]["payload"]["operator"]["service"]["schema"] == schema


def test_an_unfold_is_checked_through_references():
    reference.load_pipeline(changed({SCHEMA: Plan.model_json_schema()}))
    (found,) = diagnostics(changed({SCHEMA: Plan.model_json_schema(), f"{UNFOLD}.head.data.text": "{item.questoin}"}))
    assert "did you mean 'question'?" in found.message


@pytest.mark.parametrize("target", ["other.json", "other.json#/$defs/a", "#/$defs/b", "#/default", "#anchor", ""])
def test_no_reference_leaves_the_schema(target):
    schema = {"$defs": {"a": {}}, "default": {}, "items": {"$ref": target}}
    assert [path for path, _ in schema_faults(schema)] == [("items", "$ref")]
    with pytest.raises(Defect, match=r"schema\.items\.\$ref"):
        violations(spell(schema), [1])


def test_a_dialect_is_not_fetched_and_an_id_is_refused(tmp_path):
    assert violations(spell({"$schema": (tmp_path / "absent.json").as_uri(), "required": ["a"]}), {"a": 1}) == []
    assert schema_faults({"$id": "other.json"})


def chain(length, link):
    """Definitions that each refer to the next."""
    definitions = {str(at): link({"$ref": f"#/$defs/{at + 1}"}) for at in range(length)}
    return {"$defs": {**definitions, str(length): {"type": "integer"}}, "$ref": "#/$defs/0"}


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"$ref": "#"}, "leads back to itself"),
        ({"$defs": {"a": {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/a"}]}}}, "leads back to itself"),
        (chain(60, lambda following: {"allOf": [following, following]}), "alternatives"),
        (chain(MAX_REFERENCED, lambda following: {"items": following}), "limit of"),
    ],
)
def test_a_schema_without_end_is_refused(schema, words):
    ((_, why),) = schema_faults(schema)
    assert words in why


def either(keyword):
    return lambda following: {keyword: [{"properties": {"left": following}, "maxProperties": most} for most in (2, 3)]}


@pytest.mark.parametrize(
    "schema",
    [Sum.model_json_schema(), chain(100, either("anyOf")), chain(100, either("allOf"))],
    ids=["recursive", "anyOf", "allOf"],
)
def test_a_deep_result_is_judged_and_explained_without_trying_every_way_down(schema):
    for leaf, is_valid in (1, True), ("one", False):
        result = leaf
        for level in range(100):
            result = {"left": result, "sign": "*+"[level % 2]}
        assert (violations(spell(schema), result) == []) == is_valid


def test_the_longest_chain_of_references_is_followed():
    schema = chain(MAX_REFERENCED - 1, lambda following: {**following, "minimum": 0})
    assert violations(spell(schema), 1) == []
    assert violations(spell(schema), "one")
