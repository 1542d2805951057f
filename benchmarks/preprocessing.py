"""Inpainting and `rnfl-net`'s preprocessing against scikit-image, and the shadows found."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from skimage import restoration
from threadpoolctl import threadpool_limits

import rnfl_ray
from benchmarks import stock_recipe
from benchmarks.targets import report
from rnfl_ray.core.geometry import SPECTRALIS_ROWS, SPECTRALIS_UM_PER_PX
from rnfl_ray.core.scan import Scan
from rnfl_ray.methods.rnfl_net import SIZE, RnflNet
from rnfl_ray.oct.inpaint import inpaint_biharmonic
from rnfl_ray.oct.lines import line_mask, remove_lines
from rnfl_ray.oct.shadows import shadow_mask
from rnfl_ray.oct.simulator.anatomy import COLUMNS, UM_PER_COLUMN, Group, grow_retina
from rnfl_ray.oct.simulator.scanner import Display, scan_retina
from rnfl_ray.readers.pictures import decode_image


def timed(name: str, function: Callable, inputs: list) -> tuple[float, list]:
    function(inputs[0])
    started = time.perf_counter()
    outputs = [function(item) for item in inputs]
    milliseconds = 1000 * (time.perf_counter() - started) / len(inputs)
    print(f"{name}: {milliseconds:.1f} ms")
    return milliseconds, outputs


def shadows_found() -> float:
    """The share of all simulated vessels with a masked column under them."""
    widths, found = [], []
    for seed in range(1000, 1200):
        rng = np.random.default_rng(seed)
        retina = grow_retina(rng, list(Group)[seed % len(Group)])
        scan = scan_retina(rng, retina, Display.FOURTH_ROOT, SPECTRALIS_ROWS, SPECTRALIS_UM_PER_PX)
        small = cv2.resize(scan.pixels, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
        shaded = shadow_mask(small)[-1].repeat(COLUMNS // SIZE)
        for vessel in retina.vessels:
            widths.append(2 * vessel.radius_um * vessel.stretch / UM_PER_COLUMN)
            under = np.rint(vessel.column + np.linspace(-0.5, 0.5, 50) * widths[-1]).astype(int)
            found.append(shaded[under % COLUMNS].any())
    wide = np.array(widths) >= COLUMNS / SIZE
    print(
        f"Shadows a pixel or more wide at {SIZE} x {SIZE}: {np.mean(found, where=wide):.1%} found"
    )
    print(f"Narrower ones, {np.mean(~wide):.0%} of all: {np.mean(found, where=~wide):.1%} found")
    return float(np.mean(found))


def main() -> None:
    cv2.setNumThreads(1)
    threadpool_limits(1)
    with tempfile.TemporaryDirectory() as folder:
        rnfl_ray.simulate(folder, 40, lines="all", seed=404)
        paths = sorted(Path(folder, "scans").iterdir())
        stock, _ = timed("Stock preprocessing", stock_recipe.preprocess, paths)
        method = RnflNet()
        ours, _ = timed(
            "Ours",
            lambda p: method.prepare(remove_lines(Scan(decode_image(p.read_bytes())))),
            paths,
        )
        pictures = [decode_image(path.read_bytes()) for path in paths]

    jobs = [(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), line_mask(rgb)) for rgb in pictures]
    slow, expected = timed(
        "scikit-image inpainting", lambda j: restoration.inpaint_biharmonic(*j), jobs
    )
    fast, filled = timed("Ours", lambda job: inpaint_biharmonic(*job), jobs)
    worst = np.abs(255 * np.array(expected) - filled).max()
    report(
        [
            ("inpainting, largest difference in grey levels", worst, "at most", 1),
            ("inpainting, times scikit-image", slow / fast, "at least", 5),
            ("preprocessing from the file, times the stock recipe", stock / ours, "at least", 15),
            ("share of all shadows found", shadows_found(), "at least", 0.9),
        ]
    )


if __name__ == "__main__":
    main()
