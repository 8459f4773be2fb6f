"""Items on the Poincaré disk."""

import math
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from recbole_hyper.data.logs import Data
from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.errors import UserError, did_you_mean
from recbole_hyper.reading.roles import plain
from recbole_hyper.reporting.figures import GREY, panels_of, plain_log_ticks, shortened

_MOST_POINTS, _MOST_COLOURS, _NAMED = 20_000, 9, 6
_OTHER_COLOUR = "#cbd5e0"


@dataclass(frozen=True)
class Points:
    """A model's items, as tangent vectors at the origin, with the data that it learned from."""

    tangents: np.ndarray
    c: float
    data: Data


def poincare_disks(models: dict[str, Points], colour_by: str | None) -> Figure:
    """Coloured by a column of the table of items, or else by popularity."""
    figure, panels = panels_of(len(models), columns=2, width=5.2, height=4.2)
    for panel, (label, points) in zip(panels, models.items(), strict=True):
        data, popularity = points.data, points.data.target.matrix().getnnz(axis=0)
        shown = np.argsort(-popularity, kind="stable")[: np.count_nonzero(popularity)]
        shown = np.r_[shown[:_NAMED], shown[_NAMED :: math.ceil(len(shown) / _MOST_POINTS)]][::-1]
        places, is_projected = _places(points.tangents[shown], points.c)
        tags, tag_of = _colouring(data, colour_by)
        palette = np.array(
            [*map(mpl.colors.to_hex, mpl.color_sequences["tab10"][: len(tags)]), _OTHER_COLOUR]
        )
        colours: dict[str, Any] = (
            {"c": palette[tag_of[shown]]} if tags else {"c": popularity[shown], "norm": LogNorm()}
        )
        size = float(np.clip(8000 / len(shown), 3, 24))
        dots = panel.scatter(places[:, 0], places[:, 1], s=size, linewidths=0, rasterized=True, **colours)
        reach = _draw_rim(panel, places)
        _name(
            panel,
            places[-_NAMED:],
            data.item_titles()[shown[-_NAMED:]],
            data.items.names[shown[-_NAMED:]],
            reach,
        )
        notes = ["projected: all lie at one radius"] * is_projected
        notes += [f"dotted: {reach:.2g} of the disk's radius"] * (reach < 1)
        panel.set_title("\n".join([f"{shortened(label)}, c = {points.c:.2g}", *notes]))
    if tags:
        marks = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in palette]
        names = [f" {each}" for each in (*tags, "other")]
        figure.legend(
            marks, names, loc="outside lower center", ncols=min(len(names), 3 * min(len(models), 2))
        )
    else:
        plain_log_ticks(figure.colorbar(dots, ax=panels, label="training rows", shrink=0.7).ax.yaxis)
    return figure


def _places(tangents: np.ndarray, c: float) -> tuple[np.ndarray, bool]:
    """The angle is that of the directions' two principal components, and the distance from the centre exact.

    Items that all lie at one radius would make a bare ring, so those are projected onto that plane.
    """
    lengths = np.linalg.norm(tangents, axis=1, keepdims=True)
    directions = tangents / np.maximum(lengths, 1e-12)
    directions -= directions.mean(axis=0)
    plane = np.pad(directions @ np.linalg.svd(directions, full_matrices=False)[2][:2].T, ((0, 0), (0, 1)))[
        :, :2
    ]
    if is_projected := bool(np.ptp(lengths) < 0.01 * lengths.max()):
        lengths = lengths * np.linalg.norm(plane, axis=1, keepdims=True)
    angles = np.arctan2(plane[:, 1], plane[:, 0])
    return np.tanh(c**0.5 * lengths / 2) * np.c_[np.cos(angles), np.sin(angles)], is_projected


def _draw_rim(panel: Axes, places: np.ndarray) -> float:
    """Items that all lie near the origin would be one dot, so the view closes in on them."""
    furthest = float(np.linalg.norm(places, axis=1).max())
    reach = 1.0 if furthest > 0.5 else 1.15 * furthest or 1.0
    panel.add_patch(Circle((0, 0), reach, fill=False, color=GREY, linestyle="-" if reach == 1 else ":"))
    panel.set(xlim=(-1.03 * reach, 2.1 * reach), ylim=(-1.03 * reach, 1.03 * reach), aspect=1)
    panel.set_axis_off()
    return reach


def _name(panel: Axes, places: np.ndarray, titles: np.ndarray, ids: np.ndarray, reach: float) -> None:
    """Beside the disk, since popular items crowd together."""
    heights = np.linspace(-0.7, 0.7, len(places)) * reach
    for height, item in zip(heights, places[:, 1].argsort(), strict=True):
        panel.annotate(
            shortened(titles[item] or ids[item]),
            tuple(places[item]),
            (1.08 * reach, height),
            fontsize="x-small",
            verticalalignment="center",
            arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "relpos": (0, 0.5)},
        )


def _colouring(data: Data, column: str | None) -> tuple[list[str], np.ndarray]:
    """A column's commonest tags, and for each item the rarest of those that it has, or −1.

    By default it is the column that colours most items.
    """
    matrix, names = data.item_tags().tocsc(), (data.tags.tags if data.tags else Vocabulary.of()).names[1:]
    by_column: dict[str, list[int]] = {}
    counts = matrix.getnnz(axis=0)
    for tag in np.argsort(-counts[1:], kind="stable")[: len(names)]:
        by_column.setdefault(names[tag].partition("=")[0], []).append(tag + 1)
    commonest = {name: tags[:_MOST_COLOURS] for name, tags in by_column.items() if counts[tags[0]]}
    if column is not None and plain(column) not in commonest:
        raise UserError(f"The model's item_data has no column {column}.{did_you_mean(column, commonest)}")
    if column is None:
        varied = [name for name, tags in commonest.items() if len(tags) > 1]
        column = max(
            varied, key=lambda name: int((matrix[:, commonest[name]].getnnz(axis=1) > 0).sum()), default=""
        )
    tags, tag_of = commonest.get(plain(column), []), np.full(len(data.items), -1)
    for place, tag in enumerate(tags):
        tag_of[matrix[:, tag].indices] = place
    return [names[tag - 1] for tag in tags], tag_of
