"""`python -m tests.fuzz TARGET FOLDER [libFuzzer options]`: fuzz one target, keeping its corpus in the folder.

With no arguments, list the targets.
"""

import sys
from pathlib import Path

from tests.fuzz.seeds import TOKENS, seeds
from tests.fuzz.targets import TARGETS

if not sys.argv[1:]:
    print(*TARGETS)
    sys.exit()

import atheris

target, folder, *options = sys.argv[1:]
corpus = Path(folder, target)
corpus.mkdir(parents=True, exist_ok=True)
for index, seed in enumerate(seeds()[target]):
    (corpus / f"seed-{index}").write_bytes(seed)
dictionary = Path(folder, "tokens.dict")
dictionary.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in token) + '"\n' for token in TOKENS))

defaults = [f"-dict={dictionary}", f"-artifact_prefix={corpus}-", "-timeout=20", "-print_final_stats=1"]
atheris.Setup([sys.argv[0], *defaults, *options, str(corpus)], TARGETS[target])
atheris.Fuzz()
