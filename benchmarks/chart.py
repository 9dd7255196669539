"""Draw the docs' charts from their tables, so that the figures stand in one place.

python -m benchmarks.chart
"""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
SPEED = re.compile(r"^\| ([^|]+) \| [\d.]+ s \| ([\d.]+)M \|", re.MULTILINE)
ROW = re.compile(r"^\| (sgspark|Plain averaging|Spark MLlib) \| (\d+)[^|]* \| ([\d.]+)[^|]* \| ([\d.]+)", re.MULTILINE)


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


def quality_by_workers() -> None:
    rows = ROW.findall((DOCS / "performance.md").read_text(encoding="utf-8"))
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for column, (axes, title) in enumerate(zip(figure.subplots(1, 2), ("Word similarity", "Analogies"), strict=True)):
        for system in dict.fromkeys(row[0] for row in rows):
            points = [(int(row[1]), float(row[2 + column])) for row in rows if row[0] == system]
            axes.plot(*zip(*points, strict=True), marker="o", label=system)
        counts = sorted({int(row[1]) for row in rows})
        axes.set(title=title, xlabel="Workers or partitions", xscale="log", ylim=(0, None))
        axes.set_xticks(counts, map(str, counts))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False, loc="lower left")
    figure.savefig(DOCS / "quality-by-workers.png", dpi=110)


if __name__ == "__main__":
    speed()
    quality_by_workers()
