"""Writes the results into the manual's page, as tables and a chart."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import geometric_mean

from .results import Kernel, Race, Results

BEGIN, END = "<!-- benchmarks/run writes from here -->", "<!-- to here -->"
PAGE, CHART = "performance.md", "performance.svg"

Compared = Mapping[str, Kernel | Race]


def table(columns: dict[str, str], rows: Iterable[list[str]]) -> str:
    """`columns` gives each heading its alignment: `--` or `-:`."""
    lines = [list(columns), list(columns.values()), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def mean_ratio(compared: Compared) -> float:
    return geometric_mean(item.ratio for item in compared.values())


def with_ratios(columns: dict[str, str], cells: dict[str, list[str]], compared: Compared) -> str:
    rows = [[name, *cells[name], f"{item.ratio:.2f}"] for name, item in compared.items()]
    mean = ["Geometric mean", *[""] * len(columns), f"**{mean_ratio(compared):.2f}**"]
    return table({"System": "--", **columns, "Ratio": "-:"}, [*rows, mean])


def kernel_table(kernels: dict[str, Kernel]) -> str:
    sides = ["Krylith", *next(iter(kernels.values())).peers]
    cells = {name: [f"{1e3 * time:#.3g}" for time in (k.ours, *k.peers.values())] for name, k in kernels.items()}
    return with_ratios({f"{side}, ms": "-:" for side in sides}, cells, kernels)


def race_table(races: dict[str, Race]) -> str:
    columns = {"Krylith (iterations)": "--", "Krylith, s": "-:", "PETSc (iterations)": "--", "PETSc, s": "-:"}
    cells = {
        name: [cell for s in (race.ours, race.peer) for cell in (f"{s.solver} ({s.iterations})", f"{s.seconds:#.3g}")]
        for name, race in races.items()
    }
    return with_ratios(columns, cells, races)


def markdown(results: Results) -> str:
    systems = [[name, f"{rows:,}", f"{entries:,}", text] for name, (rows, entries, text) in results.systems.items()]
    sections = {
        "Systems": table({"System": "--", "Rows": "-:", "Entries": "-:", "What it is": "--"}, systems),
        "Solve with no options": race_table(results.auto),
        "Solve with the same method": race_table(results.same),
        "Product": kernel_table(results.product),
        "Lower triangular solve": kernel_table(results.lower_solve) if results.lower_solve else "",
        "Applying ILU(0)": kernel_table(results.ilu0),
    }
    parts = [f"### {title}\n\n{body}" for title, body in sections.items() if body]
    return "\n\n".join([results.method, f"![The ratios in the tables below, as bars]({CHART})", *parts])


def chart(results: Results) -> str:
    """One panel of bars for each comparison, all on one scale, with a line where the two sides tie."""
    panels: dict[str, Compared] = {
        "Solve with no options": results.auto,
        "Solve with the same method": results.same,
        "Product": results.product,
    }
    left, top, panel_width, row_height = 80, 78, 250, 26
    unit = (panel_width - 70) / max(1.0, *(item.ratio for panel in panels.values() for item in panel.values()))
    bottom = top + row_height * len(results.systems)
    width, height = left + panel_width * len(panels), bottom + 30

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{words}</text>'

    shapes = [
        f'<rect width="{width}" height="{height}" fill="white"/>',
        text(12, 24, "How many times as fast as the fastest peer", 'font-size="16" font-weight="bold"'),
    ]
    for row, name in enumerate(results.systems):
        shapes.append(text(left - 10, top + row_height * row + 14, name, 'text-anchor="end"'))
    for number, (title, panel) in enumerate(panels.items()):
        x = left + panel_width * number
        shapes.append(text(x, top - 28, title, 'font-weight="bold"'))
        shapes.append(text(x, top - 11, f"geometric mean {mean_ratio(panel):.2f}", 'fill="#555"'))
        for row, item in enumerate(panel.values()):
            y, length, colour = top + row_height * row, item.ratio * unit, "#4c8fd1" if item.ratio >= 1 else "#e08a3c"
            shapes.append(f'<rect x="{x}" y="{y}" width="{length:.1f}" height="18" fill="{colour}"/>')
            shapes.append(text(x + max(length, unit) + 6, y + 14, f"{item.ratio:.2f}"))
        shapes.append(f'<path d="M{x + unit:.1f} {top - 4}V{bottom}" stroke="#222" stroke-dasharray="3 2"/>')
        shapes.append(text(x + unit, bottom + 15, "peer = 1", 'text-anchor="middle" fill="#555"'))
    frame = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame} fill="#222">', *shapes, "</svg>\n"])


def rewrite(page: str, begin: str, text: str, folder: Path) -> None:
    """Writes `page` into `folder`, with `text` between the marker `begin` and the next end marker."""
    start = page.index(begin)
    before, after = page[:start], page[page.index(END, start) :]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / PAGE).write_text(f"{before}{begin}\n\n{text}\n\n{after}", encoding="utf-8")


def publish(results: Results, page: str, folder: Path) -> None:
    """Writes `page` into `folder` with new results between its markers, and the chart beside it."""
    rewrite(page, BEGIN, markdown(results), folder)
    (folder / CHART).write_text(chart(results), encoding="utf-8")
