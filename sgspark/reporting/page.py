"""The report: one HTML page that holds everything it shows."""

import base64
import hashlib
import re
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from sgspark.errors import printable
from sgspark.evaluate import Score
from sgspark.io.location import PathLike
from sgspark.io.outputs import free_file, writing
from sgspark.model.embeddings import Embeddings
from sgspark.model.training_summary import Training
from sgspark.reporting import MAP_WORDS, summary
from sgspark.reporting.wordmap import BLUE, STYLE, draw_map, rendered

SEARCH_WORDS = 10_000
NEIGHBORS = 12
MARKED_POINTS = 30  # a loss curve with fewer points shows each as a dot


def report(
    model: Embeddings,
    output: PathLike,
    scores: Sequence[Score] = (),
    *,
    title: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write the page of `model` to `output`, with any `scores` from `sgspark.evaluate`."""
    file = free_file(output, overwrite)
    card = model.card
    assets = resources.files("sgspark.reporting")
    template, style, script = ((assets / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.from_string(template).render(
        title=title or f"{summary.nouns(card)[0].removesuffix('s').capitalize()} vectors",
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        card=card,
        nouns=summary.nouns(card)[0],
        overview=summary.overview(card),
        accounting=summary.accounting(card),
        settings=summary.settings(card),
        scores=scores,
        loss_curve=card.training and _inline(_loss_curve(card.training)),
        word_map=_inline(draw_map(model, words=(), top=MAP_WORDS, k=0, kind="svg")),
        map_words=min(MAP_WORDS, len(model)),
        search=_search_table(model),
    )
    with writing(file) as stream:
        stream.write(page.encode(errors="replace"))


def _search_table(model: Embeddings) -> dict[str, Any]:
    """The frequent words, and each one's neighbours among them, with cosines in thousandths."""
    rows = np.arange(min(SEARCH_WORDS, len(model)))
    k = max(1, min(NEIGHBORS, len(rows) - 1))
    found = model.search(restrict_vocab=len(rows)).nearest(model.vectors[rows], k, exclude=rows[:, None])
    return {
        "words": list(map(printable, model.vocabulary["word"][: len(rows)].to_pylist())),
        "titles": model.vocabulary["title"][: len(rows)].to_pylist() if model.has_titles else [],
        "rows": found.rows.tolist(),
        "cosines": np.rint(1000 * found.scores).astype(int).tolist(),
    }


def _loss_curve(training: Training) -> bytes:
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(6, 3), layout="constrained")
        axes = figure.add_subplot(xlabel="epochs", ylabel="loss per pair")
        marker = "." if len(training.loss_curve) < MARKED_POINTS else ""
        axes.plot(*zip(*training.loss_curve, strict=True), color=BLUE, marker=marker)
        axes.set_xlim(left=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        return rendered(figure, "svg")


def _inline(svg: bytes) -> str:
    """The drawing under a bare tag, which the page sizes. matplotlib has escaped the text in it."""
    parts = re.search(r'<svg [^>]*?(viewBox="[^"]*")[^>]*>(.*)', svg.decode(), re.DOTALL)
    assert parts
    return f"<svg {parts[1]}>{parts[2]}"
