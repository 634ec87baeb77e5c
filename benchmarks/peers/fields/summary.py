"""The results as Markdown."""

import textwrap

from ..page import mean_ratio, table
from ..results import Race, Solve
from .systems import field_of
from .trial import Outcome

COLUMNS = {
    "System": "--",
    "Field": "--",
    "Rows": "-:",
    "Krylith (iterations)": "--",
    "Krylith, s": "-:",
    "Best peer (iterations)": "--",
    "Peer, s": "-:",
    "Ratio": "-:",
}


def cells(solve: Solve | None) -> list[str]:
    return [f"{solve.solver} ({solve.iterations})", f"{solve.seconds:#.3g}"] if solve else ["not solved", ""]


def markdown(outcomes: dict[str, Outcome]) -> str:
    races = {name: Race(each.ours, each.peer) for name, each in outcomes.items() if each.ours and each.peer}
    ratios = {name: f"{race.ratio:.2f}" for name, race in races.items()}
    rows = [
        [name, field_of(name), f"{each.rows:,}", *cells(each.ours), *cells(each.peer), ratios.get(name, "")]
        for name, each in outcomes.items()
    ]
    verdict = f"Krylith solved {sum(bool(each.ours) for each in outcomes.values())} of {len(outcomes)}."
    if races:
        worst = min(races, key=lambda name: races[name].ratio)
        verdict += (
            f" Over the {len(races)} that both sides solved, the geometric mean of the ratios is"
            f" **{mean_ratio(races):.2f}**, and the worst is **{ratios[worst]}**, on `{worst}`."
        )
    return f"{table(COLUMNS, rows)}\n\n{textwrap.fill(verdict, width=116)}"
