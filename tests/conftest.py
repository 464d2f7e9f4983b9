"""Fixtures that run one test over both cores. A missing extension fails its half; it is never skipped."""

import importlib
import signal

import pytest
from hypothesis import HealthCheck, settings

NAMESPACES = {"compiled": "nest_fast", "reference": "nest_fast.reference"}
CORES = {"compiled": "nest_fast._core", "reference": "nest_fast.reference.core"}

# The fixtures below are modules, which hold no state from one example to the next.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=5000)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=20)
settings.load_profile("seeded")

# A shell starts a background job with SIGINT ignored, and its children inherit that, so Ctrl-C tests would hang.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=list(CORES))
def core_name(request):
    return request.param


@pytest.fixture
def nest(core_name):
    """The public namespace."""
    return importlib.import_module(NAMESPACES[core_name])


@pytest.fixture
def core(core_name):
    """The core module of `nest`."""
    return importlib.import_module(CORES[core_name])


@pytest.fixture
def eagerly(monkeypatch):
    be_eager(monkeypatch)


def be_eager(monkeypatch):
    """Machines take a checkpoint and roll over as often as they can, and check no table before they use it."""
    for name in ("LEAST_BYTES", "EVERY_BYTES", "ROLL_BYTES", "ROLL_RATIO", "PAUSE_FACTOR"):
        monkeypatch.setattr(f"nest_fast.store.checkpoints.{name}", int(name.endswith("BYTES")))
    monkeypatch.setattr("nest_fast.store.restoring.CHECKED_AT_ONCE_BYTES", 0)
    monkeypatch.setattr("nest_fast.store.key_runs.SMALL_BYTES", 0)
