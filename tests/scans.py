"""Scans and files for the tests."""

import io
import struct
import subprocess
import sys

import numpy as np
from PIL import Image

import rnfl_ray
from rnfl_ray.core.geometry import Modality
from rnfl_ray.oct.simulator.anatomy import Group, grow_retina
from rnfl_ray.oct.simulator.scanner import Display, scan_retina
from rnfl_ray.readers.lookup import read_images
from rnfl_ray.readers.wishes import Wishes

SCALE = 3.87167
PATIENT = b"CANARY-PATIENT-ID"


def simulated_scan(seed, group=Group.HEALTHY, grow=None):
    rng = np.random.default_rng([seed, 99])
    retina = grow(rng) if grow else grow_retina(rng, group)
    return scan_retina(rng, retina, Display.FOURTH_ROOT, 496, SCALE)


def true_global(scan):
    return scan.boundaries.thickness_px.mean() * scan.um_per_px


def row_of(image, **options):
    return rnfl_ray.score_image(image, **(options or {"device": "spectralis"})).row


def encode(pixels, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def decode_scan(data):
    (scan,) = read_images(io.BytesIO(data), Wishes(Modality.OCT))
    return scan


def as_vol(scan, eye=b"OD", pattern=2, lines=None, quality_db=30):
    """A Heidelberg raw export, written field by field."""
    rows, columns = scan.pixels.shape
    lines = lines or scan.boundaries
    header_bytes = 256 + 3 * 4 * columns
    header = struct.pack(
        "<12s3i3d2i2did4sQ2i",
        *(b"HSF-OCT-103", columns, 1, rows, 3.5 * np.pi / columns, 0, SCALE / 1000),
        *(16, 16, 0.01, 0.01, 30, 0, eye, 0, pattern, header_bytes),
    )
    header += bytes(36) + PATIENT
    scan_header = struct.pack(
        "<12si4d2if", b"HSF-BS-103", header_bytes, 0, 0, 0, 0, 3, 256, quality_db
    )
    stored = np.array([lines.ilm_row, scan.surfaces[-1], lines.rnfl_row], "<f4")
    light = ((scan.pixels / 255) ** 4).astype("<f4")
    parts = [header.ljust(2048, b"\0"), bytes(256), scan_header.ljust(256, b"\0")]
    return b"".join([*parts, stored.tobytes(), light.tobytes()])


def distinct_copies(files, count):
    """The files' bytes in turn, each with an ending of its own that decoders ignore."""
    contents = [file.read_bytes() for file in files]
    return (contents[number % len(files)] + b"%08d" % number for number in range(count))


def command(*arguments):
    return [sys.executable, "-m", "rnfl_ray", *map(str, arguments)]


def rnfl(*arguments):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=600)
