"""A fulfilment service on one stored machine. It carries on its log when it is restarted or deployed anew."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import provider
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, Gauge, Histogram, generate_latest
from pydantic import BaseModel, Field

import nest_fast as nest

PIPELINE = nest.load_pipeline(Path(__file__).with_name("pipeline.yaml"))
LOG = os.environ.get("FULFILMENT_LOG", "fulfilment.jsonl")

Order = Annotated[str, InPath(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Text = Annotated[str, Field(min_length=1, max_length=200)]
Scope = dict[str, Any]


# The steps. `retries` declares each safe to repeat, which its idempotency key makes true.


@nest.hosted(retries=5, timeout=10)
def authorise(scope: Scope, intention: nest.Intention) -> Scope:
    """A hold moves no money, and lapses if the order is cancelled."""
    try:
        return {"hold": provider.call("authorise", intention.key, intention.idempotency_key, scope["order"]["card"])}
    except provider.Declined as refusal:
        raise nest.ServiceError(str(refusal)) from None


@nest.hosted(retries=5, timeout=10)
def capture(scope: Scope, intention: nest.Intention) -> Scope:
    return {"receipt": provider.call("capture", intention.key, intention.idempotency_key)}


@nest.hosted(retries=5, timeout=10)
def ship(scope: Scope, intention: nest.Intention) -> Scope:
    return {"parcel": provider.call("ship", intention.key, intention.idempotency_key)}


STEPS = nest.FunctionHost({"authorise": authorise, "capture": capture, "ship": ship})
STEP_SECONDS = Histogram("fulfilment_step_seconds", "Calls to providers", ["instruction", "ending"])
SESSION = Gauge("fulfilment_session", "What Session.stats() gives", ["stat", "instruction"])


def observe(step: nest.Discharged) -> None:
    STEP_SECONDS.labels(step.instruction, step.ending).observe(step.seconds)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    # A new deployment waits for the old one to let go of the log, and then commits its own pipeline to it.
    with nest.Machine(PIPELINE, controllers=[STEPS], store=LOG, resume=True, wait=60, upgrade=True) as machine:
        async with nest.Session(machine, on_discharge=observe) as app.state.session:
            yield


app = FastAPI(title="Fulfilment", lifespan=lifespan)


class Placed(BaseModel):
    cents: Annotated[int, Field(gt=0, lt=10**12, strict=True)]


class Card(BaseModel):
    id: Text  # of the webhook, which is the same when it is sent again
    token: Text


class Approval(BaseModel):
    by: Text


@app.post("/orders/{order}", status_code=202)
async def place(order: Order, placed: Placed) -> Scope:
    return await _take(order, order={"id": order, "cents": placed.cents})


@app.post("/orders/{order}/card", status_code=202)
async def give_card(order: Order, card: Card) -> Scope:
    return await _take(order, card=card)


@app.post("/orders/{order}/approval", status_code=202)
async def approve(order: Order, approval: Approval) -> Scope:
    return await _take(order, approval=approval)


@app.get("/orders/{order}")
async def status(order: Order) -> Scope:
    return (await _session().status(order)).to_dict()


@app.post("/orders/{order}/retry", status_code=202)
async def retry(order: Order) -> Scope:
    return (await _session().retry(order, wait="committed")).to_dict()


@app.get("/metrics")
async def metrics() -> Response:
    stats: Scope = dict(_session().stats())
    for stat, value in stats.items():
        for instruction, number in value.items() if isinstance(value, dict) else [("", value)]:
            SESSION.labels(stat, instruction).set(number)
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


@app.exception_handler(RequestValidationError)
async def refuse(request: Request, error: RequestValidationError) -> Response:
    """The default would quote the input, which may hold a card's token."""
    return JSONResponse([{"at": each["loc"], "cause": each["msg"]} for each in error.errors()], 422)


async def _take(key: str, /, **values: object) -> Scope:
    """Answer as soon as the webhook is on disk. Its sender will repeat one that is not acknowledged."""
    try:
        return (await _session().submit(values, key=key, wait="committed", timeout=10)).to_dict()
    except nest.SubmitTimeout as error:
        raise HTTPException(503, str(error)) from None


def _session() -> nest.Session:
    session: nest.Session = app.state.session
    return session
