"""A durable two-step workflow in DBOS, on its SQLite system database."""

import os
import sqlite3
from contextlib import closing, contextmanager

# DBOS talks to a network only if these, or its configuration, name a Conductor or a collector.
for name in [name for name in os.environ if name.startswith("DBOS")]:
    del os.environ[name]

from dbos import DBOS, SetWorkflowID  # noqa: E402


@DBOS.step()
def charge(order):
    return {"cents": order["cents"]}


@DBOS.step()
def ship(payment):
    return {"paid": payment["cents"]}


@DBOS.workflow()
def fulfil(order):
    return ship(charge(order))


@contextmanager
def launched(path):
    """Gives a function that runs one order, from any thread."""
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = WAL")  # which is faster than its default, and as durable
    url = f"sqlite:///{path}"
    DBOS(config={"name": "fulfil", "system_database_url": url, "enable_otlp": False, "log_level": "ERROR"})
    DBOS.launch()

    def run(key, order):
        with SetWorkflowID(key):
            return fulfil(order)

    try:
        yield run
    finally:
        DBOS.destroy()
