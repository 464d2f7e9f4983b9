"""What became of the cells of a table."""

import re


def spelled_cells(facts):
    """The JSON text of each fact's last column, which is `x`; None where it was left out."""
    found = (re.search(r',"x":(.*)}}}$', line, re.DOTALL) for line in facts.to_jsonl().decode().split("\n")[:-1])
    return [each and each[1] for each in found]
