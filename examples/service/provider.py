"""Stands in for a payment provider and a carrier. Put your own clients in its place.

Like a real one, it does each thing once for each idempotency key, and its connections break before and after it acts.
"""

import os
import random
import sqlite3
from contextlib import closing

BOOKS = os.environ.get("PROVIDER_BOOKS", "provider.sqlite")
FLAKINESS = 0.1


class Declined(Exception):
    pass


def call(action: str, order: str | None, idempotency_key: str, card: str | None = None) -> str:
    """The provider's reference for what it did."""
    _maybe_break()
    if card == "declined":
        raise Declined("the card was declined")
    with closing(sqlite3.connect(BOOKS, timeout=30)) as books, books:
        books.execute("PRAGMA synchronous = OFF")
        books.execute("CREATE TABLE IF NOT EXISTS done (key TEXT PRIMARY KEY, action TEXT, order_id TEXT)")
        books.execute("INSERT OR IGNORE INTO done VALUES (?, ?, ?)", (idempotency_key, action, order))
    _maybe_break()
    return f"{action}-{idempotency_key[:12]}"


def _maybe_break() -> None:
    if random.random() < FLAKINESS:
        raise ConnectionResetError("connection reset by peer")
