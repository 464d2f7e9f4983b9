"""Input far past a limit of docs/limits.md is refused within a cap on memory and processor time."""

import gzip
from functools import partial
from io import BytesIO, RawIOBase
from pathlib import Path

import pytest

import nest_fast as nest
from nest_fast.rules.envelope import fact
from tests.controllers.figures import reason
from tests.controllers.test_unfold import unfolded
from tests.core.builders import emit, gate, nested, rule
from tests.core.test_limits import doubled
from tests.native.confinement import MIB, apart, cap, plain_glibc


class Endless(RawIOBase):
    def readinto(self, buffer):
        buffer[:] = b" " * len(buffer)
        return len(buffer)


def reading(lines):
    return partial(nest.read_log, BytesIO(lines))


def reading_value(text):
    return reading(b'{"kind":"domain.fact","key":null,"payload":{"factType":"t","data":{"x":%s}},"offset":0}\n' % text)


def running(*seeds):
    return partial(nest.Machine().run, seeds)


def loading(folder, text):
    (folder / "pipeline.yaml").write_text(text)
    return partial(nest.load_pipeline, folder)


def loading_a_sparse_terabyte(folder):
    with open(folder / "pipeline.yaml", "wb") as file:
        file.truncate(1 << 40)
    return partial(nest.load_pipeline, folder)


def aliases(template):
    return "a0: &a0 {x: x}\n" + "".join(f"a{n}: &a{n} {template.replace('*', f'*a{n - 1} ')}\n" for n in range(1, 60))


def unfolding(items, data=None):
    return lambda: reason(unfolded(nest, items, data))


# What to do, made in a folder before the cap; the words of its refusal; and the MiB that it may take.
CASES = {
    "an endless line": (lambda _: partial(nest.read_log, Endless()), "limit of 128 MiB", 400),
    "a gzip bomb": (lambda _: reading(gzip.compress(b"x" * MIB) * 20_000), "limit of 128 MiB", 400),
    "a long string in a line": (lambda _: reading_value(b'"%s"' % (b"x" * 65 * MIB)), "larger than 64 MiB", 768),
    "many values in a line": (lambda _: reading_value(b"[%s0]" % (b"{}," * 22 * MIB)), "larger than 64 MiB", 768),
    "arrays in a line": (lambda _: reading_value(b"[" * 10 * MIB), "deeper than 128", 128),
    "objects in a line": (lambda _: reading_value(b'{"":' * 2 * MIB), "deeper than 128", 128),
    "digits in a line": (lambda _: reading_value(b"9" * 10 * MIB), "beyond 64 bits", 128),
    "a deep value": (lambda _: running(fact("t", {"x": nested(200_000)})), "deeper than 128", 16),
    "a huge integer": (lambda _: running(fact("t", {"x": 1 << 10**8})), "beyond 64 bits", 16),
    "a shared value": (lambda _: running(fact("t", {"x": doubled(0, 100)})), "larger than 64 MiB", 400),
    "shared escapes": (lambda _: running(fact("t", {"x": ["\0" * MIB] * MIB})), "larger than 64 MiB", 400),
    "a huge key": (lambda _: running(fact("t", key="k" * 200 * MIB)), "larger than 64 MiB", 16),
    "many rules": (lambda _: running(gate("g", *[rule("a")] * 50_000)), "limit of 10000", 64),
    "a runaway wave": (
        lambda _: running(
            gate("g", rule("a", field="x"), condition="a == null"),
            *[emit(f"e{n}", "g", "a") for n in range(100)],
            fact("a"),
        ),
        "runaway wave",
        64,
    ),
    "a huge document": (loading_a_sparse_terabyte, "limit of 4 MiB", 64),
    "a deep document": (lambda folder: loading(folder, "[" * 4 * MIB), "limit of 64", 64),
    "aliases": (lambda folder: loading(folder, aliases("[*, *, *, *, *, *, *, *, *]")), "aliases repeat", 64),
    "merges": (lambda folder: loading(folder, aliases("{<<: [*, *, *], a: *, b: *}")), "aliases repeat", 64),
    "many items": (lambda _: unfolding([0] * 200_000), "limit of 1,000", 64),
    "a large template": (lambda _: unfolding([0] * 1000, {"x": "x" * 4 * MIB}), "limit of 16 MiB", 128),
    "many placeholders": (lambda _: unfolding(["x" * MIB], {"x": "{item}" * 100_000}), "limit of 16 MiB", 128),
}


def refuse(name, folder):
    prepare, _, mebibytes = CASES[name]
    attempt = prepare(Path(folder))
    cap(memory=mebibytes * MIB, seconds=5)
    try:
        print(attempt())
    except nest.NestError as error:
        print(error)


@plain_glibc
@pytest.mark.parametrize("name", CASES)
def test_it_is_refused_cheaply(tmp_path, name):
    assert CASES[name][1] in apart(refuse, name, str(tmp_path))
