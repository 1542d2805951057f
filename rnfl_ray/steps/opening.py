"""From a file to the scans or the photo in it, before any model is involved."""

import hashlib
from copy import deepcopy
from dataclasses import replace

import numpy as np

from rnfl_ray.core.errors import Finding
from rnfl_ray.core.geometry import Modality, Stated, settle_eye, settle_geometry
from rnfl_ray.core.photo import Photo
from rnfl_ray.core.scan import Scan, Source
from rnfl_ray.fundus.recognition import looks_like_photo
from rnfl_ray.oct.lines import remove_lines
from rnfl_ray.oct.quality import check_image
from rnfl_ray.readers.dicom import is_dicom, read_dicom
from rnfl_ray.readers.pages.panels import find_scans, has_grey_picture
from rnfl_ray.readers.pages.scans_on_page import Found, scans_in_image, scans_in_pdf
from rnfl_ray.readers.pdf import is_pdf
from rnfl_ray.readers.pictures import IsPhoto, decode_file, decode_reduced, from_array
from rnfl_ray.sources.files import Location
from rnfl_ray.sources.stored import read_bytes
from rnfl_ray.steps.case import Case

ImageInput = Location | bytes | np.ndarray
Opened = tuple[Case, Scan | Photo | None]


def unopened_case(manifest: Stated, options: Stated) -> Case:
    """Even an unreadable file's row shows what was stated about it."""
    stated, _ = settle_geometry(Scan(np.empty((1, 1))), manifest, options)
    age = options.age if manifest.age is None else manifest.age
    modality = manifest.modality or options.modality
    return Case(stated, modality, age, stated_modality=modality)


def open_cases(
    source: ImageInput, manifest: Stated, options: Stated, photo_side: int | None = None
) -> list[Opened]:
    """Each image in a file, and at least one case. A failed case has no image. Never raises.

    A photo may come reduced, with a short side of `photo_side` pixels or more.
    """
    case = unopened_case(manifest, options)

    def is_photo(pixels: np.ndarray) -> bool:
        if case.modality:
            return case.modality == Modality.FUNDUS
        # A report can show a fundus picture beside its scan.
        return looks_like_photo(pixels) and not (has_grey_picture(pixels) and find_scans(pixels))

    with case.keeping_failure():
        if not isinstance(source, np.ndarray):
            source = source if isinstance(source, bytes) else read_bytes(source)
            case.checksum = hashlib.sha256(source).hexdigest()
        found = _find_images(source, is_photo, photo_side)
        return [_open(deepcopy(case) if found[1:] else case, f, manifest, options) for f in found]
    return [(case, None)]


def reopen_photo(source: ImageInput, photo_side: int) -> Photo:
    """A JPEG that `open_cases` gave as a reduced photo, again and with more detail."""
    assert not isinstance(source, np.ndarray)
    data = source if isinstance(source, bytes) else read_bytes(source)
    return Photo(*decode_reduced(data, photo_side))


def _find_images(
    source: bytes | np.ndarray, is_photo: IsPhoto, photo_side: int | None
) -> list[Found]:
    content: Scan | Photo | bytes
    doubts: list[Finding] = []
    if isinstance(source, np.ndarray):
        content = from_array(source, is_photo)
    elif is_dicom(source):
        content, doubts = read_dicom(source, is_photo)
    else:
        content = source if is_pdf(source) else decode_file(source, is_photo, photo_side)

    if isinstance(content, bytes):
        return scans_in_pdf(content)
    found = scans_in_image(content) if isinstance(content, Scan) else [Found(content)]
    return [replace(one, findings=doubts + one.findings) for one in found]


def _open(case: Case, found: Found, manifest: Stated, options: Stated) -> Opened:
    """One scan's failure is not that of the other on its page."""
    case.part = found.part
    if not found.has_own_pixels:
        manifest, options = (replace(s, axial_um_per_px=None) for s in (manifest, options))
    with case.keeping_failure():
        image: Scan | Photo
        if isinstance(found.image, Photo):
            image = _open_photo(case, found.image, manifest, options)
        else:
            image = _open_scan(case, found.image, manifest, options)
        case.findings += found.findings
        return case, image
    return case, None


def _open_photo(case: Case, photo: Photo, manifest: Stated, options: Stated) -> Photo:
    case.modality, case.image_rows = Modality.FUNDUS, round(len(photo.pixels) * photo.reduction)
    case.geometry, case.findings = settle_eye(photo.geometry, manifest, options)
    return replace(photo, geometry=case.geometry)


def _open_scan(case: Case, scan: Scan, manifest: Stated, options: Stated) -> Scan:
    """Settle the geometry and remove drawn lines."""
    case.modality, case.image_rows = Modality.OCT, len(scan.pixels)
    case.geometry, case.findings = settle_geometry(scan, manifest, options)
    if case.part:  # What is stated of the file cannot hold for both of its eyes.
        eye = scan.geometry.eye
        case.geometry = replace(case.geometry, eye=eye, eye_source=Source.PAGE if eye else None)
    scan = replace(scan, geometry=case.geometry)
    case.findings += check_image(scan)
    clean = remove_lines(scan)
    case.device_lines, case.device_quality_db = clean.device_lines, clean.device_quality_db
    case.has_drawn_lines = scan.device_lines is None and clean.device_lines is not None
    return clean
