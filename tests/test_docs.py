"""Every page runs as it stands, in a folder that holds a copy of examples/.

Blocks marked `python` run in order in one namespace, and so do the commands of blocks marked `sh`. A block marked
`text` holds lines that the block before it must have printed, in that order. A `yaml` block whose first line is a
comment that names a file is saved as that file, or must equal it if it exists. A fragment that cannot run is marked
`py` or `console`.
"""

import os
import re
import shutil
import subprocess
import sys

import pytest

import nest_fast
from tests.commands import ENVIRONMENT, EXAMPLES, ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *sorted(EXAMPLES.glob("*/README.md"))]
BLOCK = re.compile(r"^```(python|sh|text|yaml)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NAMED_FILE = re.compile(r"# (\S+\.yaml)\n(.*)", re.DOTALL)
# These set up an environment, or start a server or talk to one.
NOT_RUN = re.compile(r"^(make|pip|python -m (benchmarks|pytest)|uvicorn|curl|llama-server) (.*\\\n)*.*$", re.MULTILINE)
NEXT_BLOCK = "=== the next block ==="

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def plan(page, folder):
    """Save the page's files. Returns one programme with the page's line numbers, and what each block must print."""
    text = page.read_text()
    steps, promised = ["import subprocess", "namespace = {'__name__': '__main__'}"], []
    for block in BLOCK.finditer(text):
        language, body = block.groups()
        if language == "text":
            promised[-1] += body.splitlines()
        elif language == "yaml":
            if named := NAMED_FILE.fullmatch(body):
                if not (folder / named[1]).exists():
                    (folder / named[1]).write_text(named[2])
                assert (folder / named[1]).read_text() == named[2]
        else:
            promised.append([])
            steps.append(f"print({NEXT_BLOCK!r})")
            if language == "python":
                source = "\n" * text.count("\n", 0, block.start(2)) + body
                steps.append(f"exec(compile({source!r}, {str(page)!r}, 'exec'), namespace)")
            else:
                steps.append(f"subprocess.run(['bash', '-ec', {NOT_RUN.sub('', body)!r}], check=True)")
    return "\n".join(steps), promised


@each_page
def test_the_code_of_a_page_runs(page, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "work" / "examples")
    for name, module in {"nest-fast": "-m nest_fast", "python": ""}.items():
        (tmp_path / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {module} "$@"\n')
        (tmp_path / name).chmod(0o755)
    environment = {**ENVIRONMENT, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    script, promised = plan(page, tmp_path / "work")
    ended = subprocess.run(
        [sys.executable, "-uc", script],
        cwd=tmp_path / "work",
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert ended.returncode == 0, ended.stdout[-3000:]
    for lines, printed in zip(promised, ended.stdout.split(NEXT_BLOCK)[1:], strict=True):
        rest = map(str.rstrip, printed.splitlines())
        assert [line for line in lines if line not in rest] == [], printed


@each_page
def test_the_links_of_a_page_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text()))
    assert [file for file, _ in links if not (page.parent / file).exists()] == []
    for file, anchor in links:
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / (file or page.name)).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_api_page_names_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in nest_fast.__all__ if not re.search(rf"`{name}\b", text)] == []
