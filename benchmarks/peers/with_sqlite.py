"""SQLite at its best for many callers: those that wait together share one transaction, and so one sync."""

import asyncio
import sqlite3
from contextlib import closing

import orjson


class GroupCommit:
    def __init__(self, path):
        self.database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self.database.execute("PRAGMA journal_mode = WAL")
        self.database.execute("PRAGMA synchronous = FULL")
        self.database.execute("CREATE TABLE log (key TEXT, data BLOB)")
        self.waiting, self.flushing = [], None

    async def submit(self, values, key):
        done = asyncio.get_running_loop().create_future()
        self.waiting.append(((key, orjson.dumps(values)), done))
        self.flushing = self.flushing or asyncio.create_task(self._flush())
        await done

    async def _flush(self):
        while self.waiting:
            group, self.waiting = self.waiting, []
            await asyncio.get_running_loop().run_in_executor(None, self._write, [row for row, _ in group])
            for _, done in group:
                done.set_result(None)
        self.flushing = None

    def _write(self, rows):
        self.database.execute("BEGIN")
        self.database.executemany("INSERT INTO log VALUES (?, ?)", rows)
        self.database.execute("COMMIT")


def read(path):
    with closing(sqlite3.connect(path)) as database:
        return [(key, orjson.loads(data)) for key, data in database.execute("SELECT key, data FROM log")]
