"""The pages of a PDF, as pictures. Its text and its metadata are never read."""

import math
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnfl_ray.core.errors import ImageError, Reason

MOST_PAGES = 8
# An A4 page at 225 dpi, which a scan of 768 columns across half of it does not exceed.
_PAGE_PIXELS = 4_900_000
_LONGEST_SIDE = 8000
# PDFium must not run in two threads at once.
_PDFIUM = threading.Lock()


@dataclass(frozen=True)
class Placed:
    """A picture that is stored in the PDF, in the pixels of its rendered page."""

    left: int
    top: int
    right: int
    bottom: int
    stored_columns: int
    stored_rows: int


@dataclass(frozen=True)
class PdfPage:
    pixels: np.ndarray
    pictures: list[Placed]


def is_pdf(data: bytes) -> bool:
    return data[:1024].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"%PDF-")


def render_pages(data: bytes) -> list[PdfPage]:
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
        pictures.append(Placed(*corners.min(axis=0), *corners.max(axis=0), *stored))
    pixels = np.array(bitmap.to_numpy()[..., :3])
    bitmap.close()
    return PdfPage(pixels, pictures)
