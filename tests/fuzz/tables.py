"""The fuzz targets for tables: the cells of a CSV file, and the buffers of an Arrow array."""

import csv
import tempfile
from pathlib import Path

import pyarrow as pa

import nest_fast
from nest_fast import reference
from tests.tables.conftest import DOCUMENT, FIELDS

PIPELINES = [nest.load_pipeline(DOCUMENT) for nest in (nest_fast, reference)]
DIALECTS = [(separator, decimal) for separator in ",;" for decimal in (None, ".", ",")]
FIXED_TYPES = [pa.int8(), pa.int64(), pa.uint64(), pa.float16(), pa.float32(), pa.float64(), pa.date32()]
FIXED_TYPES += [pa.decimal32(9, 2), pa.decimal64(18, 0), pa.decimal128(38, 9), pa.decimal128(38, 38)]
FIXED_TYPES += [pa.decimal128(38, -3), pa.decimal256(76, 20), pa.date64(), pa.time32("s"), pa.time64("ns")]
FIXED_TYPES += [each(unit) for each in (pa.timestamp, pa.duration) for unit in ("s", "ms", "us", "ns")]
ARROW_TYPES = [*FIXED_TYPES, pa.string(), pa.large_string(), pa.string_view()]
WRAPPINGS = [
    lambda array: array,
    lambda array: array[1:],
    lambda array: pa.StructArray.from_arrays([array, array], ["a", "é"])[1:],
    lambda array: pa.ListArray.from_arrays([0, len(array) // 2, None, len(array)], array),
    lambda array: pa.DictionaryArray.from_arrays(pa.array([None, *reversed(range(len(array)))], "int16"), array),
]


def read_alike(source, **options):
    outcomes = []
    for pipeline in PIPELINES:
        rejects = []
        outcomes.append((pipeline.read_facts(source, rejects=rejects.append, **FIELDS, **options).to_jsonl(), rejects))
    assert outcomes[0] == outcomes[1], outcomes


def cells(data):
    """A cell for each line, in the dialect that the first byte chooses."""
    separator, decimal = DIALECTS[int.from_bytes(data[:1]) % len(DIALECTS)]
    rows = [("placed", "k", cell) for cell in data[1:].decode(errors="replace").split("\n")]
    with tempfile.TemporaryDirectory() as folder:
        with open(path := Path(folder, "t.csv"), "w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=separator).writerows([("e", "k", "x"), *rows])
        read_alike(path, decimal=decimal)


def arrow(data):
    """The first two bytes choose a column's type and what it is wrapped in. The rest are its values."""
    arrow_type, values = ARROW_TYPES[int.from_bytes(data[:1]) % len(ARROW_TYPES)], data[2:1000]
    if arrow_type in FIXED_TYPES:
        array = pa.Array.from_buffers(arrow_type, len(values) // arrow_type.byte_width, [None, pa.py_buffer(values)])
    else:
        binary = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary(), pa.string_view(): pa.binary_view()}
        array = pa.array([each or None for each in values.split(b"\n")], binary[arrow_type]).view(arrow_type)
    if len(array) > 1:
        column = WRAPPINGS[data[1] % len(WRAPPINGS)](array)
        read_alike(pa.table({"e": ["placed"] * len(column), "k": ["k"] * len(column), "x": column}))
