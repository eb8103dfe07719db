#!/usr/bin/env python3
"""Draws one step of a Zarr store from `jacobi --write` or `particles --write`, as a PNG.

Needs `pip install "zarr>=3" matplotlib`, and zfpy for a store written with --error-bound.
"""

import argparse
import sys
from pathlib import Path

try:
    import numpy as np
    import zarr
    from matplotlib.figure import Figure
except ImportError as missing:
    sys.exit(f'error: {missing}; run `pip install "zarr>=3" matplotlib`')

# Larger data is thinned to this many cells along a side, or this many particles.
MOST_CELLS = 2048
MOST_PARTICLES = 200_000


class UsageError(Exception):
    """What was asked for is not in the store."""


def open_step(store: Path, step: int | None) -> tuple[int, zarr.Group]:
    """Opens `step`, or else the last one."""
    if not (store / "zarr.json").is_file():
        raise UsageError(f"{store} is not a Zarr store; give the folder that --write was given")
    steps = sorted(int(entry.name) for entry in store.iterdir() if entry.name.isdecimal())
    if not steps:
        raise UsageError(f"{store} has no finished step")
    if step is None:
        step = steps[-1]
    if step not in steps:
        shown = steps if len(steps) <= 12 else [*steps[:3], "...", steps[-1]]
        raise UsageError(f"{store} has no step {step}; it has {', '.join(map(str, shown))}")
    return step, zarr.open_group(store / str(step), mode="r")


def draw_field(figure: Figure, field: object, title: str) -> None:
    """Draws a 2D field as an image."""
    if not isinstance(field, zarr.Array) or field.ndim != 2:
        raise UsageError(f"{title} is neither a 2D field nor particles with x and y positions")
    rows, columns = field.shape
    stride = -(-max(rows, columns) // MOST_CELLS)
    axes = figure.add_subplot(title=title, xlabel="column", ylabel="row")
    cells = np.asarray(field[::stride, ::stride])
    figure.colorbar(axes.imshow(cells, extent=(0, columns, rows, 0)))


def draw_particles(figure: Figure, x: object, y: object, title: str) -> None:
    """Draws particles as seen along z."""
    if not (isinstance(x, zarr.Array) and isinstance(y, zarr.Array)):
        raise UsageError(f"{title} has no position/x and position/y")
    (count,) = x.shape
    stride = max(1, -(-count // MOST_PARTICLES))
    axes = figure.add_subplot(title=f"{title}: {count:,} particles", xlabel="x", ylabel="y")
    axes.plot(np.asarray(x[::stride]), np.asarray(y[::stride]), ".", markersize=1, alpha=0.4)
    axes.set_aspect("equal")


def plot(store: Path, step: int | None, name: str | None) -> Figure:
    """Draws the field or species `name`, or else the first."""
    step, group = open_step(store, step)
    names = sorted(group.keys())
    name = name or next(iter(names), "data")
    if name not in group:
        raise UsageError(f"step {step} has no {name}; it has {', '.join(names) or 'nothing'}")
    figure, data, title = Figure(layout="constrained"), group[name], f"{name} at step {step}"
    if isinstance(data, zarr.Group):
        draw_particles(figure, data.get("position/x"), data.get("position/y"), title)
    else:
        draw_field(figure, data, title)
    return figure


def main() -> None:
    """Exits with 2 for bad usage or input."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="the folder that --write was given")
    parser.add_argument("png", type=Path, help="the picture to write")
    parser.add_argument("--step", type=int, help="the step to draw (default: the last)")
    parser.add_argument("--name", help="the field or species to draw (default: the first)")
    flags = parser.parse_args()
    try:
        plot(flags.store, flags.step, flags.name).savefig(flags.png, format="png", dpi=150)
    except (UsageError, OSError, ValueError, RuntimeError) as cause:
        parser.exit(2, f"error: {cause}\n")


if __name__ == "__main__":
    main()
