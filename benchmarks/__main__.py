"""Print each speed target, and whether it is met. Other options go to pytest."""

import argparse
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import pytest

from . import tables
from .figures import Results, Row, describe_machine
from .harness import SIZES


class Collector:
    """A pytest plugin that gathers the rows of the benchmarks whose results checked out."""

    def __init__(self) -> None:
        self.rows: list[Row] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and report.passed:
            self.rows += [row for _, row in report.user_properties if isinstance(row, Row)]


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__, allow_abbrev=False)
    parser.add_argument("--size", choices=SIZES, default="usual", help="a fiftieth of the usual input, or ten times it")
    add = partial(
        parser.add_mutually_exclusive_group().add_argument, dest="marks", action="store_const", default="target"
    )
    add("--all", const="not ten_million", help="also the other workloads, and figures that have no target")
    add("--ten-million", const="ten_million", help="only the targets of `run` on ten million facts")
    parser.add_argument(
        "-k", metavar="WORDS", default="", help="only benchmarks that match, such as 'joins and orders'"
    )
    parser.add_argument("--rounds", type=int, default=3, help="how many rounds to take the best of (default: 3)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the results")
    parser.add_argument("--load", type=Path, metavar="FILE", help="report saved results, and run nothing")
    parser.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    parser.add_argument("--charts", type=Path, metavar="FOLDER", help="draw the charts there")
    return parser.parse_known_args()


def run(args: argparse.Namespace, for_pytest: list[str]) -> tuple[Results, int]:
    options = [f"--size={args.size}", f"--rounds={args.rounds}", "-k", args.k, "-m", args.marks]
    options += ["--benchmark-quiet", "--no-header", "--tb=short", "-rsfE", "-p", "no:cacheprovider"]
    collector = Collector()
    with redirect_stdout(sys.stderr):  # standard output is for the tables alone
        status = pytest.main([str(Path(__file__).parent), *options, *for_pytest], plugins=[collector])
    setting = {**describe_machine(), "size": args.size, "method": f"best of {args.rounds} rounds"}
    return Results(setting, collector.rows), status


def main() -> int:
    args, for_pytest = parse_arguments()
    results, status = (Results.load(args.load), 0) if args.load else run(args, for_pytest)
    if not results.rows:
        return status
    if args.markdown:
        print(tables.as_markdown(results))
    else:
        tables.show(results)
    if args.json:
        results.save(args.json)
    if args.charts:
        from . import charts  # needs matplotlib

        charts.draw(results, args.charts)
    return status


if __name__ == "__main__":
    sys.exit(main())
