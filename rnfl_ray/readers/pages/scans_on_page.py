"""From a screenshot or a PDF to the one or two scans on it, or to a refusal."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from rnfl_ray.core.errors import Finding, ImageError, Reason
from rnfl_ray.core.eye import Eye
from rnfl_ray.core.photo import Photo
from rnfl_ray.core.scan import Scan
from rnfl_ray.readers.pages.eye_labels import Label, eyes_by_labels, find_labels, names_both_eyes
from rnfl_ray.readers.pages.panels import (
    Box,
    find_scans,
    has_paper,
    is_blank_around,
    may_be_page,
    whole_scan_rows,
)
from rnfl_ray.readers.pdf import PdfPage, render_pages

_REMEDY = "Export each circle scan as a file of its own."


@dataclass(frozen=True)
class Found:
    """One image out of a file."""

    image: Scan | Photo
    findings: list[Finding] = field(default_factory=list)
    part: Eye | None = None
    """Which of a page's two scans it is."""
    has_own_pixels: bool = True
    """If not, they are those of our rendering, for which nobody can have stated a scale."""


def scans_in_image(scan: Scan) -> list[Found]:
    """A bare scan stays as it is."""
    pixels = scan.pixels
    if scan.geometry.axial_um_per_px or not may_be_page(pixels):
        return [Found(scan)]
    boxes = find_scans(pixels)
    if _is_bare(pixels, boxes):
        return [Found(scan)]
    found = [_cut_out(replace(scan, pixels=box.cut(pixels))) for box in boxes]
    return _with_eyes(found, [(0, box) for box in boxes], [pixels])


def scans_in_pdf(data: bytes) -> list[Found]:
    pages = render_pages(data)
    places = [(n, box) for n, page in enumerate(pages) for box in find_scans(page.pixels)]
    found = [_at_stored_size(pages[n], box) for n, box in places]
    return _with_eyes(found, places, [page.pixels for page in pages])


def _is_bare(pixels: np.ndarray, boxes: list[Box]) -> bool:
    """Margins and dark stretches belong to a scan, whose labels count its rows and columns."""
    rows, columns = pixels.shape[:2]
    if not boxes:
        return not has_paper(pixels)
    if any(_is_whole(box) and box.width < 0.97 * columns for box in boxes):
        return False
    image_is_whole = whole_scan_rows(rows, columns, 0) is not None
    if len(boxes) == 1 and boxes[0].width >= 0.97 * columns:
        return image_is_whole or not _is_whole(boxes[0]) or is_blank_around(pixels, boxes)
    if image_is_whole and not has_paper(pixels):
        return all(box.height > rows / 2 for box in boxes)
    return is_blank_around(pixels, boxes)


def _is_whole(box: Box) -> bool:
    return whole_scan_rows(box.height, box.width) is not None


def _cut_out(scan: Scan) -> Found:
    scan = replace(scan, pixels=np.ascontiguousarray(scan.pixels))
    if whole_scan_rows(*scan.pixels.shape[:2]):
        return Found(scan)
    message = "The scan on the page may be cropped or stretched. Check that the circle is whole."
    return Found(scan, [Finding(Reason.OPEN_ENDS, message)])


def _at_stored_size(page: PdfPage, box: Box) -> Found:
    """Undo the zoom, and any stretch, with which the PDF places the scan's picture."""
    for picture in reversed(page.pictures):
        placed = Box(picture.left, picture.top, picture.right, picture.bottom)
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
            return _cut_out(Scan(pixels))
    return replace(_cut_out(Scan(box.cut(page.pixels))), has_own_pixels=False)


def _with_eyes(
    found: list[Found], places: list[tuple[int, Box]], pages: list[np.ndarray]
) -> list[Found]:
    """`places` has each scan's page and box."""
    if not found:
        raise _not_understood("No grey B-scan, bright on dark, was found on the page.")
    if len(found) > 2:
        raise _not_understood(f"There are {len(found)} B-scans, and not one for each eye.")

    def stacked(page: int, box: Box) -> Box:
        above = sum(map(len, pages[:page]))
        return box._replace(top=box.top + above, bottom=box.bottom + above)

    labels = [
        Label(label.eye, stacked(page, label.box))
        for page in {page for page, _ in places}
        for label in find_labels(pages[page])
    ]
    if len(found) == 2:
        return _two_eyes(found, [stacked(*place) for place in places], labels)
    if not names_both_eyes(labels, places[0][1].width / 2):
        return found
    message = "The page is laid out for two eyes, and one B-scan was found. Check the page."
    return [
        replace(found[0], findings=[Finding(Reason.EYE_UNCONFIRMED, message), *found[0].findings])
    ]


def _two_eyes(found: list[Found], boxes: list[Box], labels: list[Label]) -> list[Found]:
    first, second = boxes
    readings = eyes_by_labels(first, second, labels)
    if readings in ({(Eye.OD, Eye.OS)}, {(Eye.OS, Eye.OD)}):
        return [_as_part(one, eye, eye) for one, eye in zip(found, readings.pop(), strict=True)]
    if readings or not _is_usual_layout(first, second, labels):
        raise _not_understood("The page has two B-scans, and does not label them OD and OS.")
    message = (
        "No labels OD and OS could be read, so the eye is unknown. The id only follows the custom "
        "of printing the right eye on the left. Check the page."
    )
    doubt = Finding(Reason.EYE_UNCONFIRMED, message)
    return [
        _as_part(replace(one, findings=[doubt, *one.findings]), part, None)
        for one, part in zip(found, Eye, strict=True)
    ]


def _as_part(found: Found, part: Eye, eye: Eye | None) -> Found:
    geometry = replace(found.image.geometry, eye=eye)
    return replace(found, image=replace(found.image, geometry=geometry), part=part)


def _is_usual_layout(left: Box, right: Box, labels: list[Label]) -> bool:
    """Two like panels side by side, and no label that speaks against OD on the left."""
    alike = max(abs(left.width - right.width), abs(left.top - right.top)) < left.width / 30
    return alike and all((label.eye == Eye.OD) == (label.box.left < left.right) for label in labels)


def _not_understood(cause: str) -> ImageError:
    return ImageError(Reason.PAGE_NOT_UNDERSTOOD, f"{cause} {_REMEDY}")
