"""Ophthalmic DICOM: circle tomography, photography, and reports as screenshots or PDF.

Only the attributes that are listed here are parsed, and no error quotes the file, so nothing about
the patient gets out unasked. Section numbers are those of DICOM PS3.3.
"""

from __future__ import annotations

import io
import math
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from rnfl_ray.core.errors import Finding, ImageError, Reason
from rnfl_ray.core.eye import Eye
from rnfl_ray.core.geometry import SCALE_RANGE_UM, Modality
from rnfl_ray.core.image import Visit
from rnfl_ray.core.photo import Photo
from rnfl_ray.core.scan import Device, Geometry, Scan
from rnfl_ray.core.sectors import ScanOrder
from rnfl_ray.readers import pdf
from rnfl_ray.readers.pixels import as_image, check_size, images_in
from rnfl_ray.readers.wishes import Wishes
from rnfl_ray.sources.files import MAX_FILE_BYTES

if TYPE_CHECKING:
    from pydicom import Dataset

_TAGS = [
    *("SOPClassUID", "Modality", "Manufacturer", "ManufacturerModelName"),
    *("ImageLaterality", "Laterality", "PixelSpacing", "ScanPatternTypeCodeSequence"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PlanarConfiguration"),
    *("BitsAllocated", "BitsStored", "PixelRepresentation", "PhotometricInterpretation"),
    *(
        f"{colour}PaletteColorLookupTable{part}"
        for colour in ("Red", "Green", "Blue")
        for part in ("Descriptor", "Data")
    ),
    *("PixelData", "EncapsulatedDocument"),
]
_DATE_TAGS = ["AcquisitionDateTime", "AcquisitionDate", "StudyDate"]
_VISIT_TAGS = ["PatientID", "PatientBirthDate", "PatientAge", *_DATE_TAGS]
_TOMOGRAPHY = "1.2.840.10008.5.1.4.1.1.77.1.5.4"
_PHOTOGRAPHY = ("1.2.840.10008.5.1.4.1.1.77.1.5.1", "1.2.840.10008.5.1.4.1.1.77.1.5.2")
# Modalities under which reports and converted pictures are filed.
_PICTURES = ("OPT", "OP", "OT", "SC", "XC", "DOC", "")
# The patterns of PS3.16 CID 4272 that hold no circle: cube, raster, line, radial, cross and grid.
_NO_CIRCLE = ("128279", "128280", "128281", "128282", "128283", "128288")
_OTHER_MAKERS = ("zeiss", "topcon", "nidek", "optovue", "canon", "optopol", "huvitz", "tomey")
_RING_RANGE_MM = (2, 8)
_START_TOLERANCE_DEGREES = 5
_EXPORT = "Export the RNFL circle scan alone."


def recognises(start: bytes) -> bool:
    """With the standard's preamble or, as some archives store it, starting at its first tag."""
    return start[128:132] == b"DICM" or start[:4] in (b"\x08\x00\x05\x00", b"\x08\x00\x08\x00")


def read(file: BinaryIO, wishes: Wishes) -> Iterator[Scan | Photo]:
    with _as_damage():
        dataset = _parse(file.read(), _TAGS + _VISIT_TAGS * bool(wishes.from_header))
        visit = wishes.wanted_of(_visit(dataset))
        content = dataset.get("EncapsulatedDocument") or _picture(dataset, wishes)
        images = (
            images_in(content)
            if isinstance(content, Scan | Photo)
            else pdf.read(io.BytesIO(content), wishes)
        )
    for image in images:
        yield replace(image, visit=visit)


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Of values that break the standard.
            yield
    except ImageError:
        raise
    except Exception:  # pydicom and its decoders raise many kinds.
        message = "The DICOM file is damaged or incomplete. Export or copy it again."
        raise ImageError(Reason.DAMAGED_FILE, message) from None


def _parse(data: bytes, tags: list[Any]) -> Dataset:
    import pydicom
    from pydicom import uid

    # pydicom would inflate a deflated file whole, whatever its size.
    if data[128:132] == b"DICM" and uid.DeflatedExplicitVRLittleEndian.encode() in data[:1024]:
        body = data[144 + int.from_bytes(data[140:144], "little") :]
        if len(zlib.decompressobj(-15).decompress(body, MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
            raise ImageError(Reason.TOO_LARGE, f"The DICOM file expands too far. {_EXPORT}")
    dataset = pydicom.dcmread(io.BytesIO(data), force=True, specific_tags=tags)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, _ = dataset.original_encoding
        syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def _visit(dataset: Dataset) -> Visit:
    examined = next(filter(None, (_date(dataset.get(tag)) for tag in _DATE_TAGS)), None)
    born = _date(dataset.get("PatientBirthDate"))
    visit = Visit.from_dates(str(dataset.get("PatientID") or ""), examined, born)
    # De-identifying a file often replaces the date of birth, and keeps the stated age.
    years = re.fullmatch(r"(\d+)Y", str(dataset.get("PatientAge")))
    return replace(visit, age=int(years[1])) if years and int(years[1]) else visit


def _date(value: Any) -> date | None:
    if digits := re.match(r"\d{8}", str(value)):
        with suppress(ValueError):
            return datetime.strptime(digits[0], "%Y%m%d").date()
    return None


def _picture(dataset: Dataset, wishes: Wishes) -> Scan | Photo:
    if "PixelData" not in dataset or (dataset.get("Modality") or "") not in _PICTURES:
        raise ImageError(
            Reason.UNSUPPORTED_FORMAT,
            "The DICOM file holds no OCT scan or fundus photo, or is cut short. Export the circle "
            "scan as Ophthalmic Tomography, or the photo as Ophthalmic Photography.",
        )
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        message = f"The DICOM file holds several frames, as an OCT volume does. {_EXPORT}"
        raise ImageError(Reason.NOT_A_CIRCLE, message)

    findings: list[Finding] = []
    geometry = Geometry(eye=_eye(dataset, findings))
    kind = dataset.get("SOPClassUID")
    if kind == _TOMOGRAPHY:
        geometry = _scan_geometry(dataset, geometry.eye, findings)
    modalities = {_TOMOGRAPHY: Modality.OCT, **dict.fromkeys(_PHOTOGRAPHY, Modality.FUNDUS)}
    image = as_image(_pixels(dataset), modalities.get(kind, wishes.modality))
    if isinstance(image, Scan):
        geometry = replace(geometry, device=_device(dataset))
    return replace(image, geometry=geometry, findings=tuple(findings))


def _pixels(dataset: Dataset) -> np.ndarray:
    from pydicom import uid
    from pydicom.pixels import apply_color_lut, pixel_array

    check_size(dataset.Rows, dataset.Columns)
    syntax = dataset.file_meta.TransferSyntaxUID
    # GDCM would come first, but it can crash on a damaged file, so it gets only what needs it.
    plugins = dict.fromkeys(uid.JPEG2000TransferSyntaxes, "pylibjpeg")
    plugins |= {uid.JPEGBaseline8Bit: "pillow", uid.RLELossless: "pydicom"}
    try:
        pixels = pixel_array(dataset, index=0, decoding_plugin=plugins.get(syntax, ""))
    except NotImplementedError:
        message = "The DICOM file's compression cannot be read. Export it uncompressed."
        raise ImageError(Reason.UNSUPPORTED_FORMAT, message) from None
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(pixels, dataset)
    if dataset.PhotometricInterpretation == "MONOCHROME1":  # The lowest value is white.
        return pixels.max() - pixels.astype(np.float32)
    return pixels


def _frame_item(dataset: Dataset, sequence: str) -> Any:
    """The first frame's item of a functional group (C.7.6.16), or an empty one."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if dataset.get(groups) and dataset[groups][0].get(sequence):
            return dataset[groups][0][sequence][0]
    return {}


def _eye(dataset: Dataset, findings: list[Finding]) -> Eye | None:
    sides = [dataset.get("ImageLaterality"), dataset.get("Laterality")]
    sides.append(_frame_item(dataset, "FrameAnatomySequence").get("FrameLaterality"))
    eyes = {Eye(side) for side in sides if side in ("R", "L")}
    if len(eyes) > 1:
        message = "The DICOM header names both the right and the left eye. Check which it is."
        findings.append(Finding(Reason.CONFLICTING_SOURCES, message))
    return eyes.pop() if len(eyes) == 1 else None


def _device(dataset: Dataset) -> Device | None:
    """An archive that converts a file may put its own name here, which says nothing."""
    name = f"{dataset.get('Manufacturer')} {dataset.get('ManufacturerModelName')}".lower()
    if "spectralis" in name or "heidelberg" in name:
        return Device.SPECTRALIS
    if "cirrus" in name:
        return Device.CIRRUS
    return Device.OTHER if any(maker in name for maker in _OTHER_MAKERS) else None


def _scan_geometry(dataset: Dataset, eye: Eye | None, findings: list[Finding]) -> Geometry:
    location = _frame_item(dataset, "OphthalmicFrameLocationSequence")
    patterns = dataset.get("ScanPatternTypeCodeSequence") or []
    angles = _angles(location.get("ReferenceCoordinates"))
    if (
        location.get("OphthalmicImageOrientation") in ("LINEAR", "TRANSVERSE")
        or any(pattern.get("CodeValue") in _NO_CIRCLE for pattern in patterns)
        or (angles is not None and abs(angles[-1] - angles[0]) < 300)
    ):
        message = f"The DICOM header says that this is not a circle scan. {_EXPORT}"
        raise ImageError(Reason.NOT_A_CIRCLE, message)

    order = None
    if angles is not None and eye:
        order = _order(angles, eye)
        if order is None or (order != ScanOrder.TSNIT and _device(dataset) == Device.SPECTRALIS):
            message = "By the DICOM header the circle has an unusual start. Check any sectors."
            findings.append(Finding(Reason.CONFLICTING_SOURCES, message))

    # In millimetres, between rows and then between columns (10.7.1.3). Depth Spatial Resolution
    # is that of the optics, and no scale.
    measures = _frame_item(dataset, "PixelMeasuresSequence")
    spacing = measures.get("PixelSpacing") or dataset.get("PixelSpacing")
    row_mm, column_mm = map(float, spacing) if np.size(spacing) == 2 else (0, 0)
    return Geometry(
        axial_um_per_px=_within(row_mm * 1000, *SCALE_RANGE_UM),
        eye=eye,
        order=order,
        circle_diameter_mm=_within(column_mm * dataset.Columns / math.pi, *_RING_RANGE_MM),
    )


def _within(value: float, low: float, high: float) -> float | None:
    """Converters fill in placeholders such as 1 mm."""
    return value if low <= value <= high else None


def _angles(coordinates: Any) -> np.ndarray | None:
    """The scan's path, from (row, column) pairs on its fundus picture (C.8.17.10.1.1).

    In degrees: 0 is on the picture's left and 90 at its top.
    """
    if np.size(coordinates) < 16:
        return None
    points = np.reshape(coordinates, (-1, 2))
    down, right = (points - points.mean(axis=0)).T
    return np.degrees(np.unwrap(np.arctan2(-down, -right)))


def _order(angles: np.ndarray, eye: Eye) -> ScanOrder | None:
    # Temporal is on the picture's left in a right eye.
    from_temporal = angles if eye == Eye.OD else 180 - angles
    start = abs((from_temporal[0] + 180) % 360 - 180)
    rising = from_temporal[-1] > from_temporal[0]
    if start < _START_TOLERANCE_DEGREES:
        return ScanOrder.TSNIT if rising else ScanOrder.TINST
    if start > 180 - _START_TOLERANCE_DEGREES:
        return ScanOrder.NITSN if rising else ScanOrder.NSTIN
    return None
