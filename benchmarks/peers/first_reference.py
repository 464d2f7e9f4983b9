"""Unfolds in the reference of version 0.1: `python first_reference.py PIPELINE FACTS LOG ROUNDS` prints the best time.

It needs that version on the path.
"""

import sys
from itertools import count
from time import perf_counter


def planner(nest):
    """No two steps are alike, and each is graded ready at once."""
    numbers = count()
    functions = {"plan": lambda _: {"steps": [f"нужно {next(numbers)}" for _ in range(3)]}, "close": lambda _: {}}
    return [nest.FunctionHost(functions)]


def main(document, facts, out, rounds):
    from nest_fast import reference

    pipeline, times = reference.load_pipeline(document), []
    for _ in range(int(rounds)):
        machine, start = reference.Machine(pipeline, controllers=planner(reference)), perf_counter()
        machine.feed(pipeline.read_facts(facts))
        times.append(perf_counter() - start)
    machine.log.write(out)
    print(min(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
