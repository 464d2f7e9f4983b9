"""One life of a user's program: a process that does a step's work, unless a mishap ends it first."""

import asyncio
import importlib
import json
import os
import signal
import sys
import traceback
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import count, groupby
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from nest_fast.batch import workers
from nest_fast.cli.main import main
from nest_fast.controllers.hosted import hosted
from nest_fast.errors import Defect, ServiceError
from tests.commands import jsonl
from tests.conftest import NAMESPACES, be_eager
from tests.simulation.scenarios import END, HEALTHY, INPUTS, LOOP_LIMIT, POISONS, UNTIL

DONE, STOPPED, BROKEN = 0, 1, 70  # exit statuses: the last is for what no user should meet
BUG = "a bug in a function"
SYSTEM_CALLS = ["fsync", "fdatasync", "replace", "rename", "ftruncate", "unlink", "mkdir"]
FED = {*INPUTS, "loop", "tick"}


class Life(NamedTuple):
    number: int
    days: int  # how many have come
    files: list  # the days that a command is given, by number
    asks: bool  # for what is unanswered to be discharged again
    mishap: str | None  # "kill", "interrupt" or "bug"
    after: int  # so many moments: writes, syncs and the like, and the starts and ends of calls
    retries: bool = False  # what failed, now that the service declines nothing
    archives: bool = False


def outcome_of(scope, declines=True):
    number = zlib.crc32(json.dumps(scope, sort_keys=True).encode())
    if declines and number % 4 == 0:
        raise ServiceError("declined")
    return {"n": number % 7}


class World:
    """Notes each effect in a file, and brings about the life's mishap."""

    def __init__(self, life):
        self.life, self.moments, self.write = life, count(), os.write
        self.effects = os.open("effects", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.write = self.torn_write
        for name in filter(lambda name: hasattr(os, name), SYSTEM_CALLS):
            setattr(os, name, self.after_a_moment(getattr(os, name)))

    def moment(self):
        if self.life.mishap in ("kill", "interrupt") and next(self.moments) == self.life.after:
            os.kill(os.getpid(), signal.SIGKILL if self.life.mishap == "kill" else signal.SIGINT)

    def after_a_moment(self, call):
        return lambda *arguments, **options: self.moment() or call(*arguments, **options)

    def torn_write(self, descriptor, data):
        self.moment()
        return self.write(descriptor, data[: max(300, len(data) * 2 // 3)])

    def act(self, scope, intention):
        self.moment()
        effect = [self.life.number, intention.key, intention.bind_id, intention.uid, intention.idempotency_key]
        self.write(self.effects, jsonl([effect]))
        self.moment()

    def function(self, is_async, policy):
        def plain(scope, intention):
            self.act(scope, intention)
            if self.life.mishap == "bug" and not policy and next(self.moments) == self.life.after % 4:
                raise ValueError(BUG)
            return outcome_of(scope, declines=not self.life.retries)

        async def later(scope, intention):
            for _ in range(zlib.crc32(intention.uid.encode()) % 9):  # so that answers overtake each other
                await asyncio.sleep(0)
            try:
                return plain(scope, intention)
            finally:
                await asyncio.sleep(0)

        return hosted(later if is_async else plain, **policy)


def live(scenario, life, held):
    """In a forked process. `held` counts each key's inputs on the log. Returns the exit status, or minus a signal."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    status = BROKEN
    try:
        signal.alarm(60)
        said = os.open("said", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        for stream in (1, 2):
            os.dup2(said, stream)
        status = Program(scenario, life, held).work()
    except KeyboardInterrupt:
        status = STOPPED
    except BaseException as error:
        traceback.print_exc()
        status = STOPPED if BUG in str(error) else BROKEN
    finally:
        sys.stderr.flush()
        os._exit(status)


class Program:
    def __init__(self, scenario, life, held):
        self.scenario, self.life, self.held = scenario, life, held
        self.nest = importlib.import_module(NAMESPACES[scenario.core])
        self.pipeline = self.nest.load_pipeline(scenario.document_of(life.days))
        if scenario.is_eager:
            be_eager(pytest.MonkeyPatch())
        world = World(life)
        self.functions = {name: world.function(*kind) for name, kind in scenario.functions.items()}
        self.options = {"controllers": [self.nest.FunctionHost(self.functions)], "loop_limit": LOOP_LIMIT}
        self.options |= scenario.store | ({"upgrade": True} if scenario.is_upgraded else {})
        self.unanswered = "discharge" if life.asks else None
        self.is_last = life.days == len(scenario.days) and scenario.is_timed
        self.now = 0

    def work(self):
        if self.life.archives:
            return {0: DONE, 130: STOPPED}.get(main(["archive", "log", "--to", "old"]), BROKEN)
        if self.scenario.entrance in ("run", "batch"):
            return self.command()
        if self.scenario.is_live:
            asyncio.run(self.serve())
        else:
            self.feed()
        return DONE

    def lacking(self):
        for each in self.scenario.facts(self.life.days):
            self.held[each["key"]] -= 1
            if self.held[each["key"]] < 0:
                yield each

    def machine(self):
        return self.nest.Machine(self.pipeline, store="log", resume=True, unanswered=self.unanswered, **self.options)

    def feed(self):
        with self.machine() as machine:
            work = machine.retry if self.life.retries else lambda: machine.feed(list(self.lacking()))
            for step in [work] + [lambda: machine.advance(END)] * self.is_last:
                try:
                    step()
                except Defect as defect:
                    if BUG in str(defect) or not defect.faults or any(f.key not in POISONS for f in defect.faults):
                        raise

    async def serve(self):
        """The clock stands still while the program is down."""
        lacking = list(self.lacking())
        self.now = int(Path("now").read_text() or 0) if Path("now").exists() else 0
        machine = self.machine() if self.scenario.entrance == "session" else None
        async with self.session(machine, self.unanswered):  # what was left comes first
            pass
        async with self.session(machine, "keep") as session:
            for key in HEALTHY * self.life.retries:
                await session.retry(key)
            for self.now, facts in groupby(lacking, lambda each: each["payload"].get("at", 0)):
                with open("now", "r+" if Path("now").exists() else "w") as file:
                    file.write(f"{self.now:12}")
                by_key = groupby(sorted(facts, key=lambda each: each["key"]), lambda each: each["key"])
                await asyncio.gather(*(self.submit_in_turn(session, key, list(own)) for key, own in by_key))
        if machine:
            machine.close()

    def session(self, machine, unanswered):
        if machine:
            return self.nest.Session(machine, clock=lambda: self.now / 1000)
        options = {"max_open": 3, "unanswered": unanswered, **self.options}
        return self.nest.Session.per_key(self.pipeline, "log", clock=lambda: self.now / 1000, **options)

    async def submit_in_turn(self, session, key, facts):
        for each in facts:
            try:
                await session.submit({each["payload"]["factType"]: each["payload"]["data"]["v"]}, key=key)
            except Defect as defect:
                if BUG in str(defect) or key not in POISONS:
                    raise

    def command(self):
        scenario, life = self.scenario, self.life
        sys.modules["simulated"] = SimpleNamespace(FUNCTIONS=self.functions, __spec__=None)
        workers.LocalWorkers = lambda _: ThreadPoolExecutor(1)
        Path("pipeline.yaml").write_text(json.dumps(scenario.document_of(life.days)))
        arguments = [scenario.entrance, "pipeline.yaml", "--functions", "simulated", "--engine", scenario.core]
        arguments += ["--out", "log", "--loop-limit", LOOP_LIMIT, "--facts", *(f"day{day}" for day in life.files)]
        arguments += ["--shards", 2] * (scenario.entrance == "batch") + ["--until", UNTIL] * self.is_last
        arguments += [part for size in scenario.store.values() for part in ("--segment-bytes", size)]
        if os.path.exists("log"):
            arguments += ["--resume"] + ["--upgrade"] * scenario.is_upgraded
            arguments += ["--retry-failed"] if life.retries else ["--unanswered", "discharge"] * life.asks
        status = main(list(map(str, arguments)))
        sys.stderr.flush()
        said = Path("said").read_text()
        if status == 130 or BUG in said:
            return STOPPED
        return DONE if status == 0 or (status == 1 and any(f"key '{key}'" in said for key in POISONS)) else BROKEN
