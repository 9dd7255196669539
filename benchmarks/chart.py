"""Draw docs/quality-by-workers.png from the table in docs/averaging.md, so that the figures stand in one place.

python -m benchmarks.chart
"""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| (sgspark|Plain averaging|Spark MLlib) \| (\d+)[^|]* \| ([\d.]+)[^|]* \| ([\d.]+)", re.MULTILINE)


def main() -> None:
    rows = ROW.findall((DOCS / "averaging.md").read_text(encoding="utf-8"))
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
    main()
