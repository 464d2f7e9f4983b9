"""YAML, positions, packages and the limits on them."""

import json
import os

import pytest

from nest_fast import reference
from nest_fast.authoring import limits
from nest_fast.authoring.yaml_reader import parse_yaml
from tests.authoring.documents import diagnostics

PIPELINE = """\
pipeline: p
inputs: [{ id: a, writes: a }]
knots:
  - id: k
    strategy: deterministic
    wind:
      collect: [{ as: a, match: a }]
    condition: a != null
descriptors:
  - id: d
    on: k
    action: operator
    service:
      instruction: go
      schema: schemas/s.json
      emit: { writes: done }
"""


@pytest.fixture
def package(tmp_path):
    def make(text=PIPELINE, schema='{"type": "object"}'):
        folder = tmp_path / "package"
        (folder / "schemas").mkdir(parents=True, exist_ok=True)
        (folder / "pipeline.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        (folder / "schemas" / "s.json").write_bytes(schema.encode())
        return folder

    return make


def test_a_folder_and_its_file_give_the_same_records_with_the_schema_embedded(package):
    folder = package()
    records = reference.load_pipeline(folder).records
    assert records == reference.load_pipeline(str(folder / "pipeline.yaml")).records
    assert records[1]["payload"]["operator"]["service"]["schema"] == {"type": "object"}


def test_a_value_left_blank_is_reported_at_its_own_key(package):
    (found,) = diagnostics(package(PIPELINE.replace("instruction: go", "instruction:\n      # to do")))
    assert (found.path, found.line, found.column) == ("descriptors[0].service.instruction", 14, 7)


def test_a_dict_can_be_given_a_folder(package):
    folder, document = package(), parse_yaml(PIPELINE, "").value
    assert reference.load_pipeline(document, folder=folder).records == reference.load_pipeline(folder).records


def test_a_byte_order_mark_and_crlf_change_nothing(package):
    text = PIPELINE.replace("instruction: go", "instruction: |\n        go\n        on")
    clean = reference.load_pipeline(package(text)).records
    marked = package("\ufeff" + text.replace("\n", "\r\n"), '\ufeff{\r\n"type": "object"}')
    assert reference.load_pipeline(marked).records == clean


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((text, text) for text in ("on", "no", "2026-07-14", "2026-07-14T10:00:00Z", "12:30", "1_000", "0b1", "=")),
        *(("010", 10), ("0o10", 8), ("0x1F", 31), ("-3", -3), ("1e3", 1000.0), (".5", 0.5), ("1.0", 1.0)),
        *(("~", None), ("", None), ("True", True), ("'true'", "true"), ("!!str 5", "5"), ("!!float 5", 5.0)),
        ('"\\ud83d\\ude00"', "\U0001f600"),
    ],
)
def test_scalars_follow_the_core_schema_of_yaml_1_2(written, value):
    document = parse_yaml(f"on: {written}", "")
    assert (document.errors, repr(document.value)) == ([], repr({"on": value}))


def test_a_long_decimal_keeps_its_digits_and_what_was_stored_with_its_float_goes_on(nest, package, tmp_path):
    def pipeline(number):
        where = f"match: a, where: [{{ field: n, gte: +{number}, lte: !!float {number} }}]"
        folder = package(PIPELINE.replace("match: a", where))
        (folder / "schemas" / "s.json").write_text(f'{{"properties": {{"n": {{"maximum": {number}}}}}}}')
        return nest.load_pipeline(folder)

    long, rounded = pipeline("1700000000.123456789"), pipeline("1700000000.1234567")
    machine = nest.Machine(long)
    assert machine.log.to_jsonl().count(b":1700000000.123456789") == 3
    assert len(machine.settle([nest.fact("a", {"n": 1700000000.1234567})])) == 3
    assert long.fingerprint == rounded.fingerprint
    nest.Machine(rounded, store=tmp_path / "log").close()
    nest.Machine.resume(tmp_path / "log", long).close()


def test_aliases_and_merges_repeat_values():
    document = parse_yaml("a: &x {p: 1, q: 2}\nb: *x\nc: {q: 3, <<: *x}\nd: {<<: *x, q: 4}", "")
    assert list(document.value.values()) == [{"p": 1, "q": q} for q in (2, 2, 3, 4)]


def test_diagnostics_come_in_file_order_with_their_places(package):
    text = PIPELINE.replace("match: a", "mach: a").replace("on: k", "on: j") + "pipeline: q\n"
    folder = package(text)
    found = diagnostics(folder)
    assert [(each.path, each.line, each.column) for each in found] == [
        ("knots[0].wind.collect[0].match", 7, 17),
        ("knots[0].wind.collect[0].mach", 7, 26),
        ("descriptors[0].on", 11, 9),
        ("pipeline", 17, 1),
    ]
    assert str(found[1]) == f"{folder}/pipeline.yaml:7:26: {found[1].path}: unknown key; did you mean 'match'?"
    assert found[3].message == "duplicate key, first written on line 1"


BOMB = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))
TOWER = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 100))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "the file is empty"),
        ("- a", "must be a mapping"),
        ("pipeline: [a", "not valid YAML"),
        ("pipeline: p\n\ttitle: t", "not valid YAML"),
        ("pipeline: \x07", "U+0007"),
        ('pipeline: "\\UFFFFFFFF"', "not valid YAML"),
        ('pipeline: "\\ud800"', "lone surrogate"),
        ("%YAML 1.9\n---\npipeline: p", "not valid YAML"),
        ("pipeline: p\n---\npipeline: q", "second YAML document"),
        ("pipeline: {index}: x", "not valid YAML"),
        ("pipeline: {{index}}", "a key must be text"),
        ("pipeline: !!python/name:os.getcwd x", "does not give a JSON value"),
        ("pipeline: !!set {a}", "does not give a JSON value"),
        ("pipeline: .nan", "NaN"),
        ("pipeline: 1e999", "infinity"),
        ("pipeline: 18446744073709551616", "64 bits"),
        ("pipeline: " + "9" * 5000, "64 bits"),
        ("pipeline: *nothing", "names no anchor"),
        ("pipeline: &a [*a]", "names no anchor"),
        ("pipeline: p".encode("utf-16"), "not UTF-8"),
        (BOMB, "aliases repeat more than the limit"),
        (f"a: &a {'x' * 10_000}\nb: [{'*a,' * 500}]", "aliases repeat more than the limit"),
        (TOWER, "nested deeper than the limit of 64"),
        ("[" * 100_000, "nested deeper than the limit of 64"),
        ("#" * (limits.MAX_FILE_BYTES + 1), "larger than the limit of 4 MiB"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_file_that_is_not_usable_yaml_says_why(package, text, words):
    folder = package(text)
    assert any(words in each.message and each.file == str(folder / "pipeline.yaml") for each in diagnostics(folder))


def test_a_missing_file_is_a_diagnostic(tmp_path):
    assert str(diagnostics(tmp_path)[0]) == f"{tmp_path}/pipeline.yaml: cannot read the file: No such file or directory"


@pytest.mark.parametrize(
    "reference_text", ["../out.json", "../package/schemas/s.json", "{out}", "file.json", "dir/out.json"]
)
def test_a_reference_cannot_leave_the_package(package, tmp_path, reference_text):
    outside = tmp_path / "out.json"
    outside.write_text("{}")
    folder = package(PIPELINE.replace("schemas/s.json", reference_text.format(out=outside)))
    (folder / "file.json").symlink_to(outside)
    (folder / "dir").symlink_to(tmp_path)
    (found,) = diagnostics(folder)
    assert (found.line, found.message.endswith("must stay inside the pipeline package")) == (15, True)


def test_links_that_stay_inside_are_followed(package, tmp_path):
    folder = package(PIPELINE.replace("schemas/s.json", "alias.json"))
    (folder / "alias.json").symlink_to("schemas/s.json")
    (tmp_path / "link").symlink_to(folder)
    assert reference.load_pipeline(tmp_path / "link").id == "p"


def test_a_reference_must_name_a_regular_file(package):
    folder = package(PIPELINE.replace("schemas/s.json", "pipe"))
    os.mkfifo(folder / "pipe")
    assert "names no file" in diagnostics(folder)[0].message


@pytest.mark.parametrize(
    ("schema", "path", "line", "words"),
    [
        ('{\n\t"properties": {\n\t\t"a": {"$ref": "#/a"}}}', ".properties.a.$ref", 3, "in this schema"),
        ('{\n"type": }', "", 2, "not valid JSON"),
        ('{\n"minimum": 1e999}', ".minimum", 2, "infinity"),
        ("[]", "", 1, "must be a mapping"),
        ('{"items":' * 5000 + "{}" + "}" * 5000, ".items" * 4, 1, "nested deeper than the limit of 64"),
        ('{"items":' * 64 + "{}" + "}" * 64, ".items" * 4, 1, "nested deeper than the limit of 64"),
    ],
    ids=range(6),
)
def test_a_fault_in_a_schema_is_placed_in_its_own_file(package, schema, path, line, words):
    folder = package(schema=schema)
    (found,) = diagnostics(folder)
    assert (found.file, found.line) == (str(folder / "schemas/s.json"), line)
    assert found.path == f"descriptors[0].service.schema{path}"
    assert words in found.message


def test_one_schema_cannot_be_embedded_without_bound(package):
    head, descriptor = PIPELINE.split("descriptors:\n")
    text = head + "descriptors:\n" + "".join(descriptor.replace("id: d", f"id: d{n}") for n in range(6))
    (found,) = diagnostics(package(text, json.dumps({"description": "x" * (3 << 20)})))
    assert "limit of 16 MiB" in found.message
