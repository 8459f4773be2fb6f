"""Draws the figures of geometry.md. Run it from the project's root."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import recbole_hyper

IMAGES = Path(__file__).parent
BLUE, ORANGE, GREY = "#2b6cb0", "#dd6b20", "#718096"


def geometry() -> Figure:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    side, disk = figure.subplots(1, 2)
    along, r = np.linspace(-1.6, 1.6), 1.3
    side.plot(np.sinh(along), np.cosh(along), color=BLUE)
    side.plot([-1, 1], [0, 0], color=GREY, linewidth=3)
    side.plot([0, np.sinh(r)], [-1, np.cosh(r)], ":", color=GREY)
    side.annotate("", (r, 1), (0, 1), arrowprops={"arrowstyle": "->", "color": ORANGE, "linewidth": 2})
    side.scatter(
        [0, np.sinh(r), np.tanh(r / 2)], [1, np.cosh(r), 0], color=["black", ORANGE, ORANGE], zorder=3
    )
    labels = {
        "origin": (-0.3, 1.15), "tangent vector v": (1.35, 0.93), "expmap0(v)": (0.5, 2.0),
        "hyperboloid": (-1.75, 2.2), "Poincaré ball": (-1.2, 0.12), "the same point": (0.7, -0.3),
    }  # fmt: skip
    for text, place in labels.items():
        side.text(*place, text)
    side.set(title="From the side, with time upward", aspect=1, xlim=(-2.5, 3))

    for distance in (1, 2, 3, np.inf):
        angles, radius = np.linspace(0, 2 * np.pi, 200), np.tanh(distance / 2)
        disk.plot(radius * np.cos(angles), radius * np.sin(angles), ":" if distance < 9 else "-", color=GREY)
    parents = np.zeros(1, complex)
    for depth in (1, 2, 3):
        points = np.tanh(depth / 2) * np.exp(2j * np.pi * (np.arange(3**depth) + 0.5) / 3**depth)
        ends = np.stack([parents.repeat(3), points])
        disk.plot(ends.real, ends.imag, "o-", color=BLUE, markersize=3, linewidth=0.8)
        parents = points
    disk.set(
        title="The disk: each ring is 1 further out, and has room\nfor about three times as many points",
        aspect=1,
    )
    for panel in (side, disk):
        panel.set_axis_off()
    return figure


if __name__ == "__main__":
    geometry().savefig(IMAGES / "geometry.png", dpi=110)
    with tempfile.TemporaryDirectory() as folder:
        recbole_hyper.run(
            "HGCF", data="dataset/shop/events.csv", item_data="dataset/shop/items.csv", output=folder
        )
        recbole_hyper.report(folder, colour_by="category")
        shutil.copyfile(Path(folder) / "figures/poincare_disk.png", IMAGES / "shop_disk.png")
