"""The shape of the source, which docs/architecture.md describes."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from tests.commands import ROOT

MODULES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.glob("nest_fast/**/*.py")}
COMPILED = sorted(ROOT.glob("src/**/*.pxi"))
REFERENCE = [path for path in ROOT.glob("nest_fast/reference/*/**/*.py") if path.stem != "__init__"]
TYPE = re.compile(r"^(?:cdef (?:packed )?)?(?:class|struct|enum|union) ([A-Z]\w*)", re.MULTILINE)
# What the rules parse, and the struct that the compiled core makes of it.
NATIVE_FORMS = {
    "Field": {"nest_fast/rules/conditions", "engine/matcher"},
    "Operand": {"nest_fast/rules/conditions", "engine/conditions"},
}


def imports_of(module):
    """Also those inside functions, and those for type checkers alone."""
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from MODULES.keys() & {source, *(f"{source}.{alias.name}" for alias in node.names)}


def test_there_is_no_import_circle():
    assert set(TopologicalSorter({module: set(imports_of(module)) for module in MODULES}).static_order()) == {*MODULES}


def place_of(path):
    """As "log/tape", which is the same for a file of the compiled core and for its twin."""
    return re.sub(r"^(src|nest_fast/reference)/", "", path.relative_to(ROOT).with_suffix("").as_posix())


def test_a_class_name_has_one_meaning():
    homes = defaultdict(set)
    for path in [*COMPILED, *MODULES.values()]:
        if path != MODULES["nest_fast.protocol"]:
            for name in TYPE.findall(path.read_text()):
                homes[name].add(place_of(path))
    assert {name: places for name, places in homes.items() if len(places) > 1} == NATIVE_FORMS


def test_each_file_of_the_reference_has_a_compiled_twin():
    assert REFERENCE and {*map(place_of, REFERENCE)} - {*map(place_of, COMPILED)} == set()
