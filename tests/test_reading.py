import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from rnfl_ray.core.errors import ImageError
from rnfl_ray.core.scan import Boundaries
from rnfl_ray.readers.pictures import decode_image
from tests.scans import PATIENT, SCALE, as_vol, decode_scan, encode, row_of


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP"])
def test_lossless_formats_give_the_same_pixels(healthy, kind):
    assert np.array_equal(decode_scan(encode(healthy.pixels, kind)).pixels, healthy.pixels)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("factor", [4, 16, 257])
def test_any_bit_depth_gives_the_same_thickness(healthy, kind, factor):
    deep = row_of(encode(healthy.pixels.astype(np.uint16) * factor, kind))
    assert deep["rnfl_global_um"] == pytest.approx(
        row_of(healthy.pixels)["rnfl_global_um"], abs=0.2
    )


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "LA"])
def test_grey_saved_as_colour_gives_the_same_thickness(healthy, mode, tmp_path):
    Image.fromarray(healthy.pixels).convert(mode).save(tmp_path / "scan.png")
    assert (
        row_of(tmp_path / "scan.png")["rnfl_global_um"] == row_of(healthy.pixels)["rnfl_global_um"]
    )


def test_exif_rotation_is_applied(healthy):
    exif = Image.Exif()
    exif[0x0112] = 3
    stored = encode(healthy.pixels[::-1, ::-1], exif=exif)
    assert np.array_equal(decode_scan(stored).pixels, healthy.pixels)


def test_exif_after_the_pixels_is_applied_whatever_its_text(healthy):
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = 3, "VALIDATED"  # The word holds the pixel chunk's name.
    chunk = b"eXIf" + exif.tobytes().removeprefix(b"Exif\0\0")
    plain = encode(healthy.pixels[::-1, ::-1])
    stored = plain[:-12] + framed(chunk) + plain[-12:]
    assert np.array_equal(decode_scan(stored).pixels, healthy.pixels)


def test_vol_gives_pixels_geometry_and_lines(healthy):
    scan = decode_scan(as_vol(healthy, eye=b"OS"))
    assert np.array_equal(scan.pixels, healthy.pixels)
    assert scan.geometry.eye == "OS"
    assert scan.geometry.axial_um_per_px == pytest.approx(SCALE)
    assert scan.geometry.circle_diameter_mm == pytest.approx(3.5)
    assert scan.device_lines.rnfl_row == pytest.approx(healthy.boundaries.rnfl_row, abs=1e-3)
    assert PATIENT.decode() not in repr(row_of(as_vol(healthy)))


def test_mostly_invalid_device_lines_give_no_device_thickness(healthy):
    failed = healthy.boundaries.rnfl_row.copy()
    failed[:400] = np.finfo(np.float32).max
    row = row_of(as_vol(healthy, lines=Boundaries(healthy.boundaries.ilm_row, failed)))
    assert (row["status"], row["device_rnfl_global_um"]) == ("ok", None)


def png_claiming(side):
    header = b"IHDR" + struct.pack(">2I5B", side, side, 8, 0, 0, 0, 0)
    small = encode(np.zeros((4, 4), np.uint8))
    return small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]


def test_unreadable_files_get_their_reason(healthy, tmp_path):
    vol = as_vol(healthy)
    with open(tmp_path / "huge.png", "wb") as file:
        file.truncate(2**30)
    cases = [
        (b"", "empty_file"),
        (b"id,value\n1,2\n", "unsupported_format"),
        (encode(healthy.pixels)[:9000], "damaged_file"),
        (encode(healthy.pixels, "JPEG")[:9000], "damaged_file"),
        (encode(healthy.pixels, "BMP")[:9000], "damaged_file"),
        (vol[:50], "damaged_file"),
        (vol[:-4], "damaged_file"),
        (vol[:12] + struct.pack("<3i", 2**31 - 1, 1, 2**31 - 1) + vol[24:], "damaged_file"),
        (png_claiming(9000), "too_large"),
        (png_claiming(200_000), "too_large"),
        (tmp_path / "huge.png", "too_large"),
        (tmp_path / "absent.png", "missing_file"),
    ]
    for source, reason in cases:
        row = row_of(source)
        assert (row["status"], row["reason"], row["rnfl_global_um"]) == ("error", reason, None)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "BMP", "vol"])
def test_damaged_headers_never_surprise_the_reader(healthy, kind, rng):
    whole = as_vol(healthy) if kind == "vol" else encode(healthy.pixels, kind)
    for _ in range(40):
        data = bytearray(whole)
        for place in rng.integers(0, 130, 2):
            data[place] = rng.integers(256)
        row = row_of(bytes(data))
        assert row["reason"] != "internal_error", row["message"]


@pytest.mark.parametrize("shape", [(70, 131), (70, 131, 3), (1, 1)])
@pytest.mark.parametrize("interlaced", [False, True])
def test_a_plain_png_decodes_as_in_pillow_or_is_refused(shape, interlaced, rng):
    data = png_of(rng.integers(256, size=shape, dtype=np.uint8), interlaced)
    assert np.array_equal(decode_image(data), Image.open(io.BytesIO(data)))
    spoiled = bytearray(data)
    spoiled[-20] ^= 1
    with pytest.raises(ImageError, match="damaged"):
        decode_image(bytes(spoiled))


def png_of(pixels, interlaced):
    """Pillow cannot write Adam7's seven passes."""
    steps = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2)]
    steps = [*steps, (1, 2, 0, 1)] if interlaced else [(0, 1, 0, 1)]
    rows = [row for y, down, x, across in steps for row in pixels[y::down, x::across] if row.size]
    colour = 2 if pixels.ndim == 3 else 0
    chunks = [
        b"IHDR" + struct.pack(">2I5B", *pixels.shape[1::-1], 8, colour, 0, 0, interlaced),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(framed, chunks))


def framed(chunk):
    return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
