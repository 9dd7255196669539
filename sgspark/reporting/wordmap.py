"""A labelled t-SNE map of some of a model's words."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager, get_font
from sklearn.manifold import TSNE

from sgspark.errors import InputError, printable
from sgspark.io.location import PathLike
from sgspark.io.outputs import free_file, writing
from sgspark.model.embeddings import Embeddings
from sgspark.option_names import option
from sgspark.reporting import MAP_WORDS, MOST_MAP_WORDS
from sgspark.search.exact import unit
from sgspark.text.keys import Word

KINDS = ("png", "svg", "pdf")
FONT, INK, BLUE = "DejaVu Sans", "#1f2933", "#2b6cb0"
COLOURS = (BLUE, "#c05621", "#2f855a", "#b83280", "#6b46c1", "#8a6d00", "#0987a0", "#c53030")
LABEL_LETTERS = 30
# A label is never TeX or a formula, whatever the user's matplotlibrc says, and in SVG it stays text.
STYLE = {"text.usetex": False, "text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "sgspark"}


def plot(
    model: Embeddings,
    output: PathLike,
    words: Word | Sequence[Word] = (),
    *,
    top: int = MAP_WORDS,
    k: int = 10,
    overwrite: bool = False,
) -> None:
    """Draw the `top` most frequent words, or `words` and the `k` neighbours of each, into a .png, .svg or .pdf file."""
    file = free_file(output, overwrite)
    kind = file.name.rpartition(".")[2].lower()
    if kind not in KINDS:
        raise InputError(f"{file} must end in .png, .svg or .pdf, which chooses the kind of picture")
    picture = draw_map(model, [words] if isinstance(words, Word) else list(words), top=top, k=k, kind=kind)
    with writing(file) as stream:
        stream.write(picture)


def draw_map(model: Embeddings, words: Sequence[Word], top: int, k: int, kind: str) -> bytes:
    """In SVG, the label of row r is the group with the id `word-r`."""
    groups = _groups(model, words, top, k)
    rows = list(groups)
    asked = {model.get_index(word) for word in words}
    labels = [_label(entry["word"], entry.get("title")) for entry in model.vocabulary.take(rows).to_pylist()]
    fonts, missing = _fonts("".join(labels))
    if missing and kind != "svg":
        warnings.warn(f"no installed font has {missing[:10]}: install one, or draw an .svg", stacklevel=3)
    points = _layout(model.vectors[rows])
    scale = max(1, len(rows) / MAP_WORDS) ** 0.5  # the area grows with the number of words
    with mpl.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(12 * scale, 8 * scale), facecolor="white")
        axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.07, 1.07), ylim=(-0.05, 1.05))
        axes.set_axis_off()
        colours = [COLOURS[group % len(COLOURS)] for group in groups.values()]
        sizes = [48 if row in asked else 12 for row in rows]
        axes.scatter(points[:, 0], points[:, 1], s=sizes, c=colours, linewidths=0)
        texts = []
        for row, label, point, colour in zip(rows, labels, points, colours, strict=True):
            look: dict[str, Any] = {"size": 14, "weight": "bold"} if row in asked else {"size": 11}
            look |= {"color": colour if words else INK, "family": fonts, "ha": "center", "va": "center"}
            texts.append(axes.annotate(label, point, (0, 0), textcoords="offset points", gid=f"word-{row}", **look))
        _place_labels(figure, texts, axes.transData.transform(points))
        return rendered(figure, kind)


def rendered(figure: Figure, kind: str) -> bytes:
    picture = io.BytesIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))  # so that the same map gives the same bytes
    figure.savefig(picture, format=kind, dpi=130, metadata=no_metadata if kind == "svg" else None)
    return picture.getvalue()


def _groups(model: Embeddings, words: Sequence[Word], top: int, k: int) -> dict[int, int]:
    """The rows to draw, each with the number of the word that it is drawn for."""
    wanted = len(words) * (1 + k) if words else top
    if wanted < 1 or min(wanted, len(model)) > MOST_MAP_WORDS:
        raise InputError(
            f"a map holds 1 to {MOST_MAP_WORDS:,} words, not {wanted:,}: change {option('top')} or {option('k')}"
        )
    if not words:
        return dict.fromkeys(range(min(top, len(model))), 0)
    asked = np.array([model.get_index(word) for word in words])
    groups = {int(row): group for group, row in enumerate(asked)}
    if not k:
        return groups
    neighbors = model.search().nearest(model.vectors[asked], k, exclude=asked[:, None])
    for rows_at_rank in neighbors.rows.T.tolist():  # a shared neighbour goes to the word that ranks it highest
        groups |= {row: group for group, row in enumerate(rows_at_rank) if row >= 0 and row not in groups}
    return groups


def _label(word: str, title: str | None) -> str:
    text = printable(f"{word} {title}" if title else word)
    return text if len(text) <= LABEL_LETTERS else text[: LABEL_LETTERS - 1] + "…"


def _fonts(text: str) -> tuple[list[str], str]:
    """Installed fonts that between them have the letters of `text`, and any letters that none has."""
    fonts = []
    missing = set(map(ord, text)) | {ord("a")}
    for entry in sorted(fontManager.ttflist, key=lambda entry: (entry.name != FONT, entry.name)):
        if not missing:
            break
        if entry.name.startswith("Last Resort"):  # it has a placeholder for every letter
            continue
        found = missing & get_font(entry.fname).get_charmap().keys()
        if found:
            fonts.append(entry.name)
            missing -= found
    return [*fonts, "sans-serif"], "".join(map(chr, sorted(missing)))


def _layout(vectors: np.ndarray) -> np.ndarray:
    """[words, 2], from 0 to 1. The same vectors give the same map."""
    if len(vectors) < 3:
        return np.linspace((0.3, 0.5), (0.7, 0.5), len(vectors))
    perplexity = min(30, (len(vectors) - 1) / 2)
    points = TSNE(perplexity=perplexity, init="random", random_state=0).fit_transform(unit(vectors))
    return (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(min=1e-9)


def _place_labels(figure: Figure, texts: list[Any], dots: np.ndarray) -> None:
    """Put each label, in turn, at the nearest place around its dot where it covers least of the others."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    pixels = figure.dpi / 72  # in a point
    around = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])
    middle = np.array(figure.bbox.size) / 2
    # The boxes to avoid, each as its center and half its size: the dots, and then each label once it is placed.
    centers = list(dots)
    halves = [np.full(2, 2 * pixels)] * len(dots)
    for text, dot in zip(texts, dots, strict=True):
        half = np.array(text.get_window_extent(renderer).size) / 2 + (pixels, 0)
        shifts = np.concatenate([around * (half + gap * pixels) for gap in (3, 9, 16)])
        apart = abs((dot + shifts)[:, None] - np.array(centers))
        covered = (half + np.array(halves) - apart).clip(min=0).prod(axis=2).sum(axis=1)
        outside = (abs(dot + shifts - middle) + half > middle).any(axis=1)
        shift = shifts[np.argmin(covered + 1e9 * outside)]
        text.xyann = tuple(shift / pixels)
        centers.append(dot + shift)
        halves.append(half)
