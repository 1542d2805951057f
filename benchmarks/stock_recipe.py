"""The baselines: RNFL-Net's and regional-cnn's steps by the obvious library calls, in float32."""

import multiprocessing
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from scipy.ndimage import median_filter
from skimage.color import rgb2gray
from skimage.restoration import inpaint_biharmonic
from skimage.transform import iradon, radon, resize

from rnfl_ray.methods.networks.regional import convolutional_network
from rnfl_ray.methods.rnfl_net import SIZE, RnflNet
from rnfl_ray.oct import shadows


def preprocess(path: Path) -> np.ndarray:
    rgb = np.asarray(Image.open(path).convert("RGB"))
    grey = inpaint_biharmonic(rgb2gray(rgb), np.ptp(rgb, axis=2) > 24)
    small = resize(grey, (SIZE, SIZE))

    under_ilm = np.arange(SIZE)[:, None] >= shadows.estimate_ilm(small)
    left, strengths, right = np.linalg.svd(small)
    rank = shadows.SVD_RANK
    simple = np.clip(left[:, :rank] * strengths[:rank] @ right[:rank], 0, 1)
    steps = np.arange(shadows.ANGLES)
    angles = steps * 180 / shadows.ANGLES
    # No mirror padding, as in the authors' code: it would only make the baseline slower.
    with warnings.catch_warnings(action="ignore"):  # Of the corners that its default leaves out.
        projections = radon(under_ilm * (1 - simple) ** shadows.GAMMA, angles)
    projections[:, 0] **= 2
    projections *= np.exp(-shadows.DECAY_PER_ANGLE * steps)
    sums = iradon(projections, angles, SIZE, filter_name="cosine").sum(axis=0)
    sums -= median_filter(sums, 13)
    return inpaint_biharmonic(small, (sums > np.percentile(sums, shadows.PERCENTILE)) & under_ilm)


@torch.inference_mode()
def scans_per_second(paths: list[Path]) -> float:
    """One core's rate, after the first scan. Weights do not change the time, so they are random."""
    torch.set_num_threads(1)
    network = RnflNet().network().eval()
    finished = []
    for path in paths:
        image = torch.from_numpy(preprocess(path)).float()
        (network(image[None, None]).argmax(dim=1) == 1).sum(dim=1)
        finished.append(time.perf_counter())
    return (len(paths) - 1) / (finished[-1] - finished[0])


def fan_masks(size: int) -> torch.Tensor:
    """The whole circle, then its twelve fans."""
    down, right = np.indices((size, size)) - (size - 1) / 2
    fan = np.rint(np.degrees(np.arctan2(down, right)) / 30) % 12
    circle = np.hypot(down, right) < size / 2
    return torch.tensor(np.stack([circle, *(circle & (fan == n) for n in range(12))]))


@torch.inference_mode()
def photos_per_second(paths: list[Path]) -> float:
    """A full decode, the brightest spot, and `regional-cnn`'s 13 passes at the paper's size."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    network, masks = convolutional_network(320, 320).eval(), fan_masks(320)
    finished = []
    for path in paths:
        photo = cv2.imread(str(path))
        kernel, crop = (round(pixels * photo.shape[1] / 3216) for pixels in (65, 320))
        grey = cv2.GaussianBlur(cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY), (kernel | 1,) * 2, 0)
        disc = cv2.resize(
            cv2.getRectSubPix(photo, (crop, crop), cv2.minMaxLoc(grey)[3]), (320, 320)
        )
        for mask in masks:
            network(torch.from_numpy(disc).permute(2, 0, 1)[None].contiguous() / 255 * mask)
        finished.append(time.perf_counter())
    return (len(paths) - 1) / (finished[-1] - finished[0])


def on_all_cores(recipe: Callable[[list[Path]], float], paths: list[Path]) -> float:
    """Images a second, with one plain process a core."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    cores = len(os.sched_getaffinity(0))
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        return sum(pool.map(recipe, [paths] * cores, 1))
