"""`python -m tests.simulation FIRST STOP` runs those seeds, and prints each failure and then counts as JSON."""

import json
import pkgutil
import sys
from collections import Counter
from importlib import import_module

from tests.simulation.simulator import simulate

for package in ("cli", "batch", "store", "session", "runtime", "controllers"):  # once, and not in each life
    for module in pkgutil.iter_modules(import_module(f"nest_fast.{package}").__path__):
        import_module(f"nest_fast.{package}.{module.name}")

counts = Counter()
for seed in range(*map(int, sys.argv[1:])):
    try:
        counts.update(simulate(seed))
    except AssertionError as error:
        counts["failures"] += 1
        print(f"seed {seed}: {error}", file=sys.stderr, flush=True)
print(json.dumps(counts))
sys.exit(bool(counts["failures"]))
