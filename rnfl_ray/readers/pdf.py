"""The scans in a PDF report, whose pages are rendered as pictures.

Its text and its metadata are never read.
"""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import cv2
import numpy as np

from rnfl_ray.core.errors import ImageError, Reason
from rnfl_ray.core.scan import Scan
from rnfl_ray.readers.pages.panels import Box, find_scans, whole_scan_rows
from rnfl_ray.readers.pages.scans_on_page import placed_at, with_eyes
from rnfl_ray.readers.wishes import Wishes

MOST_PAGES = 8
# An A4 page at 225 dpi, which a scan of 768 columns across half of it does not exceed.
_PAGE_PIXELS = 4_900_000
_LONGEST_SIDE = 8000
# PDFium must not run in two threads at once.
_PDFIUM = threading.Lock()


@dataclass(frozen=True)
class Placed:
    """A picture that is stored in the PDF, in the pixels of its rendered page."""

    box: Box
    stored_columns: int
    stored_rows: int


@dataclass(frozen=True)
class PdfPage:
    pixels: np.ndarray
    pictures: list[Placed]


def recognises(start: bytes) -> bool:
    return start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"%PDF-")


def read(file: BinaryIO, wishes: Wishes) -> Iterator[Scan]:
    pages = _render_pages(file.read())
    places = [(n, box) for n, page in enumerate(pages) for box in find_scans(page.pixels)]
    scans = [_at_stored_size(pages[n], box) for n, box in places]
    yield from with_eyes(scans, places, [page.pixels for page in pages])


def _at_stored_size(page: PdfPage, box: Box) -> Scan:
    """Undo the zoom, and any stretch, with which the PDF places the scan's picture."""
    for picture in reversed(page.pictures):
        placed = picture.box
        margins = np.subtract(box, placed) * [1, 1, -1, -1] / box.width
        if margins.min() < -0.02:
            continue
        if margins.max() < 0.02 and min(placed) >= 0:  # A frame may cover its outermost pixels.
            box = placed
        columns = round(box.width * picture.stored_columns / placed.width)
        rows = round(box.height * picture.stored_rows / placed.height)
        if 0 < rows * columns <= 16 * box.width * box.height:
            size = (columns, whole_scan_rows(rows, columns, 0.005) or rows)
            pixels = cv2.resize(box.cut(page.pixels), size, interpolation=cv2.INTER_AREA)
            return placed_at(Scan(pixels), box)
    return placed_at(Scan(box.cut(page.pixels), is_rendered=True), box)


def _render_pages(data: bytes) -> list[PdfPage]:
    import pypdfium2 as pdfium

    try:
        with _PDFIUM, pdfium.PdfDocument(data) as document:
            if len(document) > MOST_PAGES:
                message = f"The PDF has over {MOST_PAGES} pages. Export one examination's report."
                raise ImageError(Reason.TOO_LARGE, message)
            return [_render(page) for page in document]
    except (pdfium.PdfiumError, ValueError, ZeroDivisionError):
        message = "The PDF is damaged or has a password. Export it again, without one."
        raise ImageError(Reason.DAMAGED_FILE, message) from None


def _render(page: Any) -> PdfPage:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    width, height = page.get_size()
    zoom = min(math.sqrt(_PAGE_PIXELS / (width * height)), _LONGEST_SIDE / max(width, height))
    bitmap = page.render(zoom, rev_byteorder=True, may_draw_forms=False)
    to_pixels = bitmap.get_posconv(page).to_bitmap
    pictures = []
    for picture in page.get_objects([FPDF_PAGEOBJ_IMAGE], max_depth=1):
        matrix = picture.get_matrix()
        corners = np.array([to_pixels(*matrix.on_point(*c)) for c in ((0, 0), (1, 0), (1, 1))])
        across, down = np.abs(corners[1] - corners[0])
        stored = picture.get_px_size()[:: 1 if across >= down else -1]
        pictures.append(Placed(Box(*corners.min(axis=0), *corners.max(axis=0)), *stored))
    pixels = np.array(bitmap.to_numpy()[..., :3])
    bitmap.close()
    return PdfPage(pixels, pictures)
