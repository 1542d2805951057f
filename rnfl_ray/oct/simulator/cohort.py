"""Write a labelled cohort of simulated Spectralis scans."""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum

import numpy as np
import pandas as pd
from PIL import Image

from rnfl_ray.core.errors import UsageError
from rnfl_ray.core.eye import Eye
from rnfl_ray.core.geometry import SPECTRALIS_ROWS, SPECTRALIS_UM_PER_PX, Modality
from rnfl_ray.core.progress import Progress, no_progress
from rnfl_ray.core.scan import Device, Geometry
from rnfl_ray.core.schema import Row
from rnfl_ray.core.sectors import ScanOrder
from rnfl_ray.oct.lines import draw_lines
from rnfl_ray.oct.simulator.anatomy import Group, grow_retina
from rnfl_ray.oct.simulator.faults import wrong_lines
from rnfl_ray.oct.simulator.scanner import Display, scan_retina
from rnfl_ray.oct.thickness import thickness_columns
from rnfl_ray.sources.files import Location, absolute, locate, write_bytes
from rnfl_ray.sources.manifests.boundary_files import format_boundaries

_REPEATS = 2
_SCANS_PER_SUBJECT = _REPEATS * len(Eye)
_WRONG_SHARE = 0.3


class Lines(StrEnum):
    """Which scans have the device's lines drawn in."""

    NONE = "none"
    SOME = "some"
    ALL = "all"


def simulate(
    out: Location,
    count: int,
    *,
    lines: str = Lines.SOME,
    seed: int = 0,
    progress: Progress = no_progress,
) -> str:
    """Write `count` scans, their boundary files and a manifest, whose path is returned.

    Each subject has two eyes, each scanned twice. Subjects take the four groups in turn.
    """
    if count < 1 or seed < 0 or lines not in list(Lines):
        raise UsageError(
            f"Give a positive count and seed, and lines as one of: {', '.join(Lines)}."
        )
    folder = absolute(out)
    manifest = f"{folder}/manifest.csv"
    files, path = locate(manifest)
    if files.exists(path) and not files.cat_file(path).startswith(b"path,simulated,"):
        raise UsageError(f"{manifest} exists and is not simulated. Choose another folder.")

    rows = []
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for row in threads.map(lambda n: _write_scan(folder, n, Lines(lines), seed), range(count)):
            rows.append(row)
            progress("Simulating", len(rows), count)
    write_bytes(manifest, pd.DataFrame(rows).round(2).to_csv(index=False).encode())
    return manifest


def _write_scan(folder: str, number: int, lines: Lines, seed: int) -> Row:
    subject, scan_number = divmod(number, _SCANS_PER_SUBJECT)
    repeat, side = divmod(scan_number, len(Eye))
    group, eye = list(Group)[subject % len(Group)], list(Eye)[side]
    retina = grow_retina(np.random.default_rng([seed, subject, side, 0, 1]), group)
    rng = np.random.default_rng([seed, subject, side, repeat, 2])
    scan = scan_retina(rng, retina, Display.FOURTH_ROOT, SPECTRALIS_ROWS, SPECTRALIS_UM_PER_PX)

    pixels, drawn = scan.pixels, "absent"
    if lines == Lines.ALL or (lines == Lines.SOME and rng.random() < 0.5):
        drawn = "wrong" if rng.random() < _WRONG_SHARE else "right"
        pixels = draw_lines(pixels, wrong_lines(rng, scan) if drawn == "wrong" else scan.boundaries)
    name = f"sim{seed}-{subject:05}-{eye}-{repeat + 1}"
    png = io.BytesIO()
    Image.fromarray(pixels).save(png, "PNG", compress_level=1)
    write_bytes(f"{folder}/scans/{name}.png", png.getvalue())
    write_bytes(f"{folder}/boundaries/{name}.csv", format_boundaries(scan.boundaries))

    thickness_um = scan.boundaries.thickness_px * scan.um_per_px
    truth = thickness_columns(thickness_um, Geometry(order=ScanOrder.TSNIT))
    return {
        "path": f"scans/{name}.png",
        "simulated": "yes",
        "subject": f"sim{seed}-{subject:05}",
        "eye": eye,
        "group": group,
        "modality": Modality.OCT,
        "device": Device.SPECTRALIS,
        "drawn_lines": drawn,
        "true_boundaries": f"boundaries/{name}.csv",
    } | {f"true_{column}": value for column, value in truth.items()}
