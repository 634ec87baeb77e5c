"""Times Krylith beside PETSc, hypre and MKL, and writes the tables and chart of performance.md."""

import argparse
import os
import tempfile
from pathlib import Path

from .contest import Contest
from .options import DOCS, method, parse
from .page import PAGE, publish
from .results import Results
from .systems import SYSTEMS, save

LEAST_SIDE = 12


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benchmarks/run", description=__doc__, epilog="See also: %(prog)s fields --help"
    )
    parser.add_argument("--side", type=int, default=88, help="cells along a cube's side (default: %(default)s)")
    chosen = parse(parser)
    if chosen.side < LEAST_SIDE:
        parser.error(f"--side must be at least {LEAST_SIDE}")
    return chosen


def main() -> None:
    chosen, results = arguments(), Results()
    page = (DOCS / PAGE).read_text(encoding="utf-8")
    for name, make in SYSTEMS.items():
        with tempfile.TemporaryDirectory() as folder:
            saved = save(make(chosen.side), Path(folder))
            results.systems[name] = (len(saved.b), saved.matrix.nnz, saved.system.description)
            contest = Contest(saved, os.environ["KRYLITH"], chosen.cores, chosen.rounds, chosen.library)
            results.product[name], lower_solve, results.ilu0[name] = contest.kernels()
            if lower_solve:
                results.lower_solve[name] = lower_solve
            results.same[name], results.auto[name] = contest.same_method(), contest.no_options()
        ratios = [table[name].ratio for table in (results.product, results.same, results.auto)]
        print("{:8} product {:.2f}x, same method {:.2f}x, no options {:.2f}x".format(name, *ratios), flush=True)
    results.method = method("benchmarks/run", f"side {chosen.side}", chosen, contest.versions)
    publish(results, page, chosen.output)
    print(f"wrote {chosen.output / PAGE}")


if __name__ == "__main__":
    main()
