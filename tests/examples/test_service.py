"""examples/service under uvicorn, over loopback."""

import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from random import Random

import httpx
import pytest

import nest_fast as nest
from tests.commands import ENVIRONMENT, EXAMPLES, wait_until


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(EXAMPLES / "service", tmp_path / "service")


def edit(folder, old, new):
    text = (folder / "pipeline.yaml").read_text()
    assert old in text
    (folder / "pipeline.yaml").write_text(text.replace(old, new))


@contextmanager
def service(folder):
    """The listening socket is ours, so no other process can have its port, and requests wait for the start."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "app:app", "--fd", str(listener.fileno()), "--log-level", "warning"]
        server = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, pass_fds=[listener.fileno()])
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        with httpx.Client(base_url=address, timeout=80, trust_env=False) as client:
            yield server, client
    finally:
        server.kill()
        server.wait()


def placed(order, cents=100):
    return f"/orders/{order}", {"cents": cents}


def card(order, token="visa"):
    return f"/orders/{order}/card", {"id": token, "token": token}


def approved(order):
    return f"/orders/{order}/approval", {"by": "finance"}


def send(client, *webhooks):
    for path, body in webhooks:
        assert client.post(path, json=body).status_code == 202


def finish(client, orders):
    """As an operator would, for the rare step that outlasts its retries."""
    for order in orders:
        wait_until(lambda order=order: client.post(f"/orders/{order}/retry").json()["closed"])


def books(folder, action):
    with closing(sqlite3.connect(folder / "provider.sqlite")) as database:
        return Counter(order for (order,) in database.execute("SELECT order_id FROM done WHERE action = ?", [action]))


def keys_with(log, fact_type):
    return Counter(each.key for each in log.select(fact_type=fact_type))


def test_under_load_a_kill_and_a_deployment(folder):
    """The sender repeats only what was not acknowledged, so an order that lost a webhook would never ship."""
    orders, random, unsent = [f"o{number}" for number in range(60)], Random(0), []
    webhooks = [placed(order, 100 + 99_000 * (number % 4 == 0)) for number, order in enumerate(orders)]
    webhooks += [*map(card, orders), *map(approved, orders[::4])]
    webhooks += random.sample(webhooks, 40)
    random.shuffle(webhooks)

    with service(folder) as (server, client), ThreadPoolExecutor(16) as senders:
        send(client, placed("second"), card("second", "declined"), placed("large", 90_000), card("large"))
        wait_until(lambda: "declined" in client.get("/orders/second").text)

        def deliver(number):
            if number == 110:
                server.kill()
            try:
                send(client, webhooks[number])
            except httpx.TransportError:
                unsent.append(webhooks[number])

        list(senders.map(deliver, range(len(webhooks))))
    assert 0 < len(unsent) < len(webhooks)

    with service(folder) as (old, client):
        send(client, *unsent[::2])
        edit(folder, "\ncloses:", "  - { id: receipt, on: paid, action: emit, writes: receipt.due }\ncloses:")
        edit(folder, "cents < 50000", "cents < 95000")
        with service(folder) as (_, client):
            old.terminate()
            send(client, *unsent[1::2])
            assert [each["unit"] for each in client.get("/orders/second").json()["failed"]] == ["authorise"]
            assert client.get("/orders/large").json()["deadline"]
            send(client, card("second"), placed("new", 90_000), card("new"))
            finish(client, ["second", "new"])
            send(client, placed("large", 90_000))  # an open order keeps the rule that it began under
            assert [each["unit"] for each in client.get("/orders/large").json()["waiting"]] == ["secured"]
            send(client, approved("large"))
            finish(client, orders := [*orders, "second", "large", "new"])
            send(client, *webhooks[:20])
            metrics = client.get("/metrics").text
    assert 'fulfilment_session{instruction="",stat="open_keys"} 0.0' in metrics
    assert 'fulfilment_step_seconds_count{ending="answered",instruction="ship"}' in metrics

    log, once = nest.read_log(folder / "fulfilment.jsonl"), Counter(orders)
    assert [books(folder, action) for action in ("authorise", "capture", "ship")] == [once] * 3
    assert keys_with(log, "order.paid") == keys_with(log, "order.shipped") == once
    assert Counter(["second", "large", "new"]) <= keys_with(log, "receipt.due") <= once
    assert not nest.verify(log) and not nest.summarize(log).unfinished


def test_no_order_is_both_cancelled_and_paid(folder):
    edit(folder, "after: 15m", "after: 2s")
    delays = [0] * 4 + [1.9 + number / 100 for number in range(12)] + [2.5]  # of each card, after its order
    orders = [f"o{number}" for number in range(len(delays))]

    def buy(order, delay):
        send(client, placed(order))
        time.sleep(delay)
        send(client, card(order))

    with service(folder) as (_, client), ThreadPoolExecutor(len(orders)) as buyers:
        list(buyers.map(buy, orders, delays))
        finish(client, orders)
    log = nest.read_log(folder / "fulfilment.jsonl")
    cancelled = keys_with(log, "order.cancelled")
    assert orders[-1] in cancelled and len(cancelled) < len(orders)
    assert cancelled + books(folder, "capture") == Counter(orders)


def test_bad_requests_are_refused_and_commit_nothing(folder):
    bodies = [b"{", b"[]", b'{"cents": NaN}', b'{"cents": "1"}', b'{"cents": -1}', b'{"id": "1", "token": "\\ud800"}']
    with service(folder) as (_, client):
        for path in ("/orders/1", "/orders/1/card"):
            for body in bodies:
                assert client.post(path, content=body, headers={"Content-Type": "application/json"}).status_code == 422
        assert client.post("/orders/a b", json={"cents": 1}).status_code == 422
        assert client.get("/orders/1").json()["waiting"] == []
    assert not nest.read_log(folder / "fulfilment.jsonl").select(kind="domain.fact")
