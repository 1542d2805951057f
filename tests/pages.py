"""Report pages with random layouts, drawn around given scans."""

import io

import cv2
import numpy as np
from matplotlib import get_data_path
from PIL import Image, ImageDraw, ImageFont

import rnfl_ray
from tests.scans import encode

NAME = "CANARY, Patient"
PAPERS = [(255, 255, 255), (240, 240, 236), (200, 205, 215), (70, 70, 76), (20, 40, 90), (0, 0, 0)]
FONTS = ["DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSerif-Bold", "cmr10"]
_scorer = rnfl_ray.Scorer("boundary-net")


def rows_of(source, **options):
    """The row of each image in a file."""
    return [result.row for result in _scorer.score_all(source, **options)]


def infrared(rng, side):
    """A grey fundus picture with a dark disc, vessels and the scan's green ring."""
    y, x = np.mgrid[-1:1:256j, -1:1:256j]
    light = rng.uniform(90, 170) * (1 - rng.uniform(0.1, 0.4) * (x**2 + y**2))
    light -= 70 * np.exp(-(x**2 + y**2) / 0.03)
    for angle in rng.uniform(0, 2 * np.pi, 12):
        turn = np.arctan2(y, x) - angle - rng.normal(0, 0.4) * np.hypot(x, y)
        light -= 50 * np.exp(-((np.sin(turn / 2) * np.hypot(x, y) / 0.008) ** 2))
    grey = cv2.resize(light, (side, side)) + rng.normal(0, 5, (side, side))
    picture = cv2.cvtColor(grey.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)
    return cv2.circle(picture, (side // 2, side // 2), side // 5, (0, 255, 0), 1)


def draw_page(rng, scans, labels=("OD", "OS"), stacked=False, paper=None, zoom=None):
    """Each scan with a fundus picture, a plot and print around it. Returns RGB pixels."""
    zoom = zoom or rng.uniform(0.5, 1.4)
    paper = paper or PAPERS[rng.integers(len(PAPERS))]
    ink = (0, 0, 0) if sum(paper) > 400 else (255, 255, 255)
    font_file = f"{get_data_path()}/fonts/ttf/{rng.choice(FONTS)}.ttf"
    font = ImageFont.truetype(font_file, int(rng.integers(14, 26)))
    rows, columns = (round(side * zoom) for side in scans[0].shape[:2])
    side = int(rng.choice([0, rows, rows, 0.7 * rows]))
    gap, frame = int(rng.choice([0, 2, 8, 30])), int(rng.choice([0, 0, 1, 3]))
    left, top = int(rng.integers(8, 120)), int(rng.integers(110, 220))
    block = (side + gap + columns + int(rng.integers(12, 80)), rows + 250)
    step = (0, block[1]) if stacked else (block[0], 0)
    more = len(scans) - 1
    page = Image.new(
        "RGB", (left + block[0] + more * step[0], top + block[1] + more * step[1]), paper
    )

    draw = ImageDraw.Draw(page)
    draw.rectangle([0, 0, page.width, 30], (30, 80, 160))
    draw.text((10, 2), "RNFL Single Exam Report OU", "white", font)
    draw.text((10, 36), f"{NAME}   DOB: 05/05/1970   ID 00 05 08", ink, font)
    for number, scan in enumerate(scans):
        x, y = left + number * step[0], top + number * step[1]
        if labels:
            draw.text((x, y - 36), labels[number], ink, font)
        if side:
            page.paste(Image.fromarray(infrared(rng, side)), (x, y))
        x += side + gap
        if frame:
            draw.rectangle(
                [x - frame, y - frame, x + columns + frame - 1, y + rows + frame - 1], ink
            )
        page.paste(Image.fromarray(scan).resize((columns, rows), Image.BICUBIC), (x, y))

        y += rows + gap + frame + 1
        across = np.linspace(x, x + columns, 60)
        hump = 45 * np.sin(np.linspace(0, 2 * np.pi, 60)) ** 2 + 20
        draw.rectangle([x, y, x + columns, y + 130], "white", "grey")
        for share, colour in ((1.7, (80, 200, 90)), (1, "yellow"), (0.7, "red")):
            curve = list(zip(across, y + 130 - share * hump, strict=True))
            draw.polygon([(x, y + 130), *curve, (x + columns, y + 130)], colour)
        draw.text((x, y + 135), "TMP   SUP   NAS   INF   TMP", ink, font)
    return np.asarray(page)


def saved(rng, page):
    """As a PNG, a JPEG, or a JPEG of the page at another size."""
    kind = rng.integers(3)
    if kind == 2:
        factor = rng.uniform(0.85, 1.5)
        size = (round(page.shape[1] * factor), round(page.shape[0] * factor))
        page = np.asarray(Image.fromarray(page).resize(size, Image.BICUBIC))
    if kind == 0:
        return encode(page, compress_level=1)
    return encode(page, "JPEG", quality=int(rng.integers(60, 95)))


def as_pdf(*pages):
    first, *others = map(Image.fromarray, pages)
    file = io.BytesIO()
    first.save(
        file, "PDF", resolution=150, quality=90, save_all=True, append_images=others, title=NAME
    )
    return file.getvalue()
