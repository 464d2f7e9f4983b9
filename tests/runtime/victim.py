"""A writer that carries on its log until it is killed. It prints the log's length after each call."""

import asyncio
import importlib
import itertools
import os
import sys

from nest_fast.rules.envelope import fact
from tests.runtime.figures import host, jobs

BATCH = 40  # facts on one key, large enough for a kill to fall inside their write


def main(namespace, folder, entrance, life):
    nest = importlib.import_module(namespace)
    calls = os.open(f"{folder}/calls", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def work(scope, intention):
        os.write(calls, f"{intention.uid}\n".encode())
        return {}

    write = os.write
    os.write = lambda descriptor, data: write(descriptor, data[:700])  # short writes, with room for a kill between
    machine = nest.Machine.resume(f"{folder}/run.jsonl", jobs(nest), controllers=host(nest, work))
    keys = (f"{life}-{number}" for number in itertools.count())

    async def submit_for_ever(session):
        for key in keys:
            print((await session.submit({"job": list(range(BATCH))}, key))[-1].offset + 1, flush=True)

    async def serve():
        async with nest.Session(machine) as session:
            await asyncio.gather(*(submit_for_ever(session) for _ in range(4)))

    if entrance == "session":
        asyncio.run(serve())
    for key in keys:
        machine.settle([fact("job.asked", {"job": number}, key) for number in range(BATCH)])
        print(len(machine.log), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
