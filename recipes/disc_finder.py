"""Train the two networks of `rnfl_ray.fundus.finder` on GRAPE, ACRIMA and HYGD."""

import argparse
import zlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from torch.nn import functional

from recipes import disc_lookalikes as lookalikes
from rnfl_ray.core.photo import Disc
from rnfl_ray.fundus import finder
from rnfl_ray.fundus.finder import DISC, RIGHT, SIZE, X
from rnfl_ray.fundus.outline import fit_disc
from rnfl_ray.fundus.variation import turn_and_zoom, vary_colour, vary_optics
from rnfl_ray.fundus.views import cut, standardise
from rnfl_ray.methods.disc_finder import DiscFinder
from rnfl_ray.methods.networks.finder_networks import CLOSE_UP, SEARCH, FinderNetwork
from rnfl_ray.methods.runtimes.export import to_onnx
from rnfl_ray.readers.pictures import decode_image

BATCH = 32
SEARCH_PX = 96


@dataclass(frozen=True)
class Labelled:
    views: dict[int, tuple[np.ndarray, Disc]]
    """The photo and its disc, by the disc's diameter in it."""
    right_eye: float
    """NaN if unknown."""
    whole: bool


def is_held_out(subject, fold, folds):
    return zlib.crc32(subject.encode()) % folds == fold


def read_photos(data, fold, folds):
    photos = []
    sets = {"grape/manifest.csv": 0.47, "grape/crops.csv": 0.47, "acrima/manifest.csv": 0.58}
    for manifest, usual_share in sets.items():
        for row in pd.read_csv(data / manifest).to_dict("records"):
            if "subject" in row and is_held_out(row["subject"], fold, folds):
                continue
            rgb = decode_image(((data / manifest).parent / row["path"]).read_bytes())
            if whole := "true_disc_x" in row:
                around = Disc(row["true_disc_x"], row["true_disc_y"], 0.28 * len(rgb))
                fitted = fit_disc(cut(rgb, around, 1, 128), usual_share)
                fitted = fitted.scaled(around.diameter / 128)
                x, y = np.add((fitted.x, fitted.y), (around.x, around.y)) - around.diameter / 2
                disc = Disc(x, y, fitted.diameter)
            else:
                disc = fit_disc(rgb, usual_share)
            photos.append(
                labelled(rgb, disc, {"OD": 1, "OS": 0}.get(row.get("eye"), np.nan), whole)
            )
    return photos


def self_labelled(data, find_disc):
    """HYGD has no disc labels, but a fourth camera. Take the finder's surest answers as labels."""
    photos = []
    for path in pd.read_csv(data / "hygd/manifest.csv").path:
        rgb = decode_image((data / "hygd" / path).read_bytes())
        seen = find_disc(rgb)
        if seen.is_disc > 0.9 and 0.1 < seen.disc.diameter / len(rgb) < 0.19:
            right = round(seen.right_eye) if abs(seen.right_eye - 0.5) > 0.49 else np.nan
            photos.append(labelled(rgb, seen.disc, right, whole=True))
    print(len(photos), "photos of HYGD are model-labelled")
    return photos


def labelled(rgb, disc, right_eye, whole):
    views = {}
    for size in (48, 34, 24, 17, 12):
        if (zoom := size / disc.diameter) < 1.3:
            rgb = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
            disc = disc.scaled(zoom)
            views[size] = rgb, disc
    return Labelled(views, right_eye, whole)


def place(photo, side, disc, rng):
    """A square of the photo with its disc where asked. Returns it and the eye's side."""
    size = min(photo.views, key=lambda size: abs(np.log(size / disc.diameter / 1.1)))
    rgb, source = photo.views[size]
    flips = rng.choice([1, -1], 2)
    matrix = turn_and_zoom(rng, disc.diameter / size, (source.x, source.y), (0, 0))
    matrix = matrix * flips[:, None] + [[0, 0, disc.x], [0, 0, disc.y]]
    view = cv2.warpAffine(rgb, matrix, (side, side))
    return view, photo.right_eye if flips[0] == 1 else 1 - photo.right_eye


def finish(view, disc, rng):
    """Cut the frame at random, so that its edges do not give the disc away."""
    view = vary_optics(vary_colour(view, rng, red_free_share=0.2), rng)
    if rng.random() < 0.4:
        reach = disc.diameter * (0.6 + rng.exponential(0.6, (2, 2))) * [[-1], [1]]
        (left, top), (right, bottom) = np.add(reach, (disc.x, disc.y)).clip(0).astype(int)
        view[:top] = view[bottom:] = view[:, :left] = view[:, right:] = 0
    return standardise(view)


def search_example(wholes, crops, rng):
    kind, cells = rng.random(), SEARCH_PX // finder.CELL_PX
    size = np.exp(rng.uniform(np.log(9), np.log(34)))
    if kind < 0.85:  # The disc may lie outside the view.
        disc, photos = Disc(*rng.uniform(-8, SEARCH_PX + 8, 2), size), wholes
    else:
        disc, photos = Disc(*rng.uniform(25, SEARCH_PX - 25, 2), max(size, 15)), crops
    view, right = place(photos[rng.integers(len(photos))], SEARCH_PX, disc, rng)
    if photos is wholes and np.mean(view[..., 0] > 10) < 0.4:
        return search_example(wholes, crops, rng)
    visible = min(disc.x, disc.y) > 0 and max(disc.x, disc.y) < SEARCH_PX
    if kind < 0.08:
        view, visible = lookalikes.anything_else(SEARCH_PX, rng), False
    elif rng.random() < 0.35:
        view = lookalikes.with_atrophy(view, disc, rng)
    elif visible and rng.random() < 0.08:
        view = lookalikes.with_swelling(view, disc, rng)

    if rng.random() < 0.25:
        view = lookalikes.with_bad_light(view, rng)

    rows, columns = np.indices((cells, cells))
    x, y = disc.x / finder.CELL_PX - columns, disc.y / finder.CELL_PX - rows
    distance = np.hypot(x, y)
    target = np.full((6, cells, cells), np.nan, np.float32)
    target[DISC] = np.where((distance < 1.5) & (kind >= 0.08), np.nan, 0)
    if visible:
        size = np.log(disc.diameter / finder.SEARCHED_DISC_PX)
        for channel, value in enumerate([1, x, y, size, right]):
            near = distance < (0.8 if channel == DISC else 1.3)
            target[channel] = np.where(near, value, target[channel])
    return finish(view, disc, rng) if kind > 0.7 else finish(view, Disc(48, 48, 200), rng), target


def close_up_example(wholes, crops, rng):
    side, kind = finder.CLOSE_UP_PX, rng.random()
    usual, middle = side / finder.CLOSE_UP_DIAMETERS, (side - 1) / 2
    offset = rng.normal(0, [1, 1, 1.1]) * rng.choice([0.05, 0.17])
    disc = Disc(*(middle + offset[:2] * usual), usual * np.exp(offset[2]))
    target = np.array([0, *[np.nan] * 5], np.float32)
    if kind < 0.08:
        view = lookalikes.anything_else(side, rng)
    elif kind < 0.22:  # Retina away from the disc.
        away = rng.uniform(1.2, 4) * usual * np.array([1, rng.normal(0, 0.5)]) * rng.choice([1, -1])
        elsewhere = Disc(*(middle + away), disc.diameter * rng.uniform(0.5, 1.1))
        if rng.random() < 0.15:  # A whole photo, which is round and bright in the middle too.
            elsewhere = Disc(*rng.normal(middle, 8, 2), rng.uniform(6, 12))
        view, _ = place(wholes[rng.integers(len(wholes))], side, elsewhere, rng)
        if rng.random() < 0.6:
            view = lookalikes.with_bright_spot(view, disc, rng)
    else:
        photos = wholes if kind < 0.45 else crops
        view, right = place(photos[rng.integers(len(photos))], side, disc, rng)
        target[:] = 1, *offset, right, (swollen := rng.random() < 0.1)
        if swollen:
            view, target[[SIZE, RIGHT]] = lookalikes.with_swelling(view, disc, rng), np.nan
        elif rng.random() < 0.15:
            view = lookalikes.with_atrophy(view, disc, rng)
    return finish(view, disc, rng), target[:, None, None]


def losses(outputs, targets):
    """One mean for each output, over the places where its target is known."""
    known, truth = targets.isfinite(), targets.nan_to_num()
    each = functional.binary_cross_entropy_with_logits(outputs, truth, reduction="none")
    is_measure = torch.tensor([X <= channel <= SIZE for channel in range(6)])[:, None, None]
    misses = functional.smooth_l1_loss(outputs, truth, reduction="none", beta=0.05)
    totals = (torch.where(is_measure, misses, each) * known).sum((0, 2, 3))
    counts = known.sum((0, 2, 3))
    counts[DISC] = truth[:, DISC].sum()  # Few of a search's cells have a disc.
    return totals / counts.clamp(min=1)


def train(name, network, example, loss_weights, photos, steps):
    rng = np.random.default_rng(steps)
    # Detailed whole photos, and crops of a known side, come twice as often.
    wholes = [p for p in photos if p.whole for _ in range(2 if 48 in p.views else 1)]
    crops = [p for p in photos if not p.whole for _ in range(1 + np.isfinite(p.right_eye))]
    network.train()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, steps, pct_start=0.1)
    recent = []
    for step in range(1, steps + 1):
        examples = [example(wholes, crops, rng) for _ in range(BATCH)]
        views, targets = (torch.from_numpy(np.stack(part)) for part in zip(*examples, strict=True))
        each = losses(network(views).permute(0, 3, 1, 2), targets)
        optimizer.zero_grad()
        (each @ torch.tensor(loss_weights, dtype=each.dtype)).backward()
        optimizer.step()
        schedule.step()
        recent.append(each.detach().numpy())
        if step % 100 == 0:
            print(name, step, np.mean(recent[-100:], axis=0).round(3), flush=True)
    return {name: export(network)}


def export(network):
    """A graph that takes any number of views, of any size."""
    views = torch.zeros(2, SEARCH_PX, SEARCH_PX, 3)
    return to_onnx(network.eval(), views, ["cells"], free_axes=(0, 1, 2))


def print_held_out(data, find_disc, fold, folds):
    for manifest in ("manifest.csv", "crops.csv"):
        sides, places = [], []
        for row in pd.read_csv(data / "grape" / manifest).to_dict("records"):
            if is_held_out(row["subject"], fold, folds):
                rgb = decode_image((data / "grape" / row["path"]).read_bytes())
                seen = find_disc(rgb)
                odds = seen.right_eye if row["eye"] == "OD" else 1 - seen.right_eye
                sides.append(odds > finder.LIKELY_SIDE)
                if "true_disc_x" in row:
                    miss = (seen.disc.x - row["true_disc_x"], seen.disc.y - row["true_disc_y"])
                    places.append(np.hypot(*miss) < 0.05 * len(rgb))
        print(f"{manifest}: side {sum(sides)} of {len(sides)}, disc {sum(places)} of {len(places)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds grape and acrima")
    parser.add_argument("out", type=Path, help="the folder for the two graphs")
    parser.add_argument("--hold-out", type=int, default=-1, help="a fold of GRAPE's subjects")
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=1600)
    arguments = parser.parse_args()

    cv2.setNumThreads(1)
    torch.manual_seed(0)
    search, close_up = (
        FinderNetwork(layers).to(memory_format=torch.channels_last) for layers in (SEARCH, CLOSE_UP)
    )

    def train_both(photos, steps):
        first = train("search", search, search_example, [1, 1, 1, 2, 0.5, 0], photos, steps)
        importance = [1, 5, 5, 6, 1, 1]
        return first | train("close_up", close_up, close_up_example, importance, photos, 2 * steps)

    photos = read_photos(arguments.data, arguments.hold_out, arguments.folds)
    first_finder = DiscFinder(train_both(photos, arguments.steps // 2))
    graphs = train_both(photos + self_labelled(arguments.data, first_finder), arguments.steps)
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, graph in graphs.items():
        (arguments.out / f"{name}.onnx").write_bytes(graph)
    print_held_out(arguments.data, DiscFinder(graphs), arguments.hold_out, arguments.folds)


if __name__ == "__main__":
    main()
