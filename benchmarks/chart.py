"""Draw the docs' charts from their tables, so that the figures stand in one place.

python -m benchmarks.chart
"""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
SPEED = re.compile(r"^\| ([^|]+) \| [\d.]+ s \| ([\d.]+)M \|", re.MULTILINE)
ROW = re.compile(r"^\| (sgspark|Plain averaging|Spark MLlib) \| (\d+)[^|]* \| ([\d.]+)[^|]* \| ([\d.]+)", re.MULTILINE)
SCALING = re.compile(r"^\| (\d+) \|(?: ([\d.]+) s)? \| ([\d.]+) GB \| ([\d.]+) GB \|", re.MULTILINE)


def speed() -> None:
    """A panel for each table that has a column of tokens a second."""
    sections = re.split(r"^## ", (DOCS / "performance.md").read_text(encoding="utf-8"), flags=re.MULTILINE)
    tables = {section.partition("\n")[0]: rows for section in sections if (rows := SPEED.findall(section))}
    figure = Figure(figsize=(9, 5), layout="constrained")
    panels = figure.subplots(len(tables), sharex=True, height_ratios=[len(rows) for rows in tables.values()])
    for axes, (title, rows) in zip(panels, tables.items(), strict=True):
        names = [name.replace("`", "") for name, _ in rows]
        colors = ["#2b6cb0" if "sgspark" in name or "submit" in name else "#a0aec0" for name in names]
        axes.bar_label(axes.barh(names, [float(rate) for _, rate in rows], color=colors), padding=3)
        axes.set_title(title, loc="left")
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("Million tokens a second, as a whole process on two cores")
    figure.savefig(DOCS / "speed.png", dpi=110)


def against_workers(name: str, panels: dict[str, dict[str, list[tuple[str, str]]]]) -> None:
    """Each panel has a title and named lines, whose points are a count of workers and a value."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    counts = sorted({int(count) for lines in panels.values() for points in lines.values() for count, _ in points})
    for axes, (title, lines) in zip(figure.subplots(1, len(panels), sharex=True), panels.items(), strict=True):
        for label, points in lines.items():
            known = [(int(count), float(value)) for count, value in points if value]
            axes.plot(*zip(*known, strict=True), marker="o", label=label)
        axes.set(title=title, xlabel="Workers", xscale="log", ylim=(0, None))
        axes.set_xticks(counts, map(str, counts))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    if len(figure.axes[0].lines) > 1:
        figure.axes[0].legend(frameon=False, loc="lower left")
    figure.savefig(DOCS / name, dpi=110)


def quality_by_workers() -> None:
    rows = ROW.findall((DOCS / "performance.md").read_text(encoding="utf-8"))
    panels = {
        title: {system: [(row[1], row[column]) for row in rows if row[0] == system] for system, *_ in rows}
        for column, title in enumerate(("Word similarity", "Analogies"), 2)
    }
    against_workers("quality-by-workers.png", panels)


def scaling() -> None:
    rows = SCALING.findall((DOCS / "performance.md").read_text(encoding="utf-8"))
    titles = ("Seconds of training, on two cores", "GB sent by a worker", "GB of a worker's memory")
    panels = {title: {"sgspark": [(row[0], row[column]) for row in rows]} for column, title in enumerate(titles, 1)}
    against_workers("scaling.png", panels)


if __name__ == "__main__":
    speed()
    quality_by_workers()
    scaling()
