"""Zip archives. One range request reads a member, so many workers can share an archive."""

import bz2
import io
import lzma
import struct
import zipfile
import zlib

from rnfl_ray.core.errors import ImageError, Reason
from rnfl_ray.sources.files import read_range
from rnfl_ray.sources.members import Contents, Member, Packing, damaged
from rnfl_ray.sources.ranges import open_retried

# Signature, flags, method, and the lengths of the name and the extra field (APPNOTE 4.3.7).
_LOCAL_HEADER = struct.Struct("<4s2xHH16xHH")
_LONGEST_HEADER = _LOCAL_HEADER.size + 2 * 0xFFFF
_ENCRYPTED = 1


def list_zip(archive: str) -> Contents:
    # Reading ahead would fetch megabytes for each look at the index.
    with open_retried(archive, bytes_per_request=128) as file:
        try:
            index = zipfile.ZipFile(file)
        except (
            zipfile.BadZipFile,
            NotImplementedError,
            ValueError,
            OSError,
            struct.error,
        ) as error:
            return Contents([], str(error))
    entries = sorted(index.infolist(), key=lambda entry: entry.header_offset)
    # The index does not say how long an entry's own header is, so read up to the next entry.
    starts = [entry.header_offset for entry in entries] + [index.start_dir]
    if starts[0] < 0:
        return Contents([], "its start is missing")
    members = []
    for entry, start, following in zip(entries, starts, starts[1:], strict=False):
        if not entry.filename.endswith(("/", "\\")):
            packed = min(entry.compress_size, 2 * entry.file_size + _LONGEST_HEADER)
            end = min(following, start + _LONGEST_HEADER + packed)
            member = Member(entry.filename, Packing.ZIP, start, end, entry.file_size, entry.CRC)
            members.append(member)
    return Contents(members)


def read_zipped(archive: str, member: Member) -> bytes:
    if member.end <= member.start:
        raise damaged("its entries overlap")
    entry = io.BytesIO(read_range(archive, member.start, member.end))
    try:
        signature, flags, method, *lengths = _LOCAL_HEADER.unpack(entry.read(_LOCAL_HEADER.size))
        if signature != b"PK\x03\x04":
            raise damaged("this file's header is missing")
        if flags & _ENCRYPTED:
            message = "The archive has a password. Pack the files without one."
            raise ImageError(Reason.UNSUPPORTED_FORMAT, message)
        entry.seek(sum(lengths), io.SEEK_CUR)
        return member.checked(_expand(entry.read(), method, member.size) if member.size else b"")
    except (struct.error, zlib.error, lzma.LZMAError, OSError) as error:
        raise damaged(error) from None


def _expand(packed: bytes, method: int, size: int) -> bytes:
    """Never to more than the listed size, which `zipfile` does not promise for every method."""
    match method:
        case zipfile.ZIP_STORED:
            return packed[:size]
        case zipfile.ZIP_DEFLATED:
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, size)
        case zipfile.ZIP_BZIP2:
            return bz2.BZ2Decompressor().decompress(packed, size)
        case zipfile.ZIP_LZMA:  # Its 5 bytes of properties and a size make an ordinary header.
            stream = packed[4:9] + b"\xff" * 8 + packed[9:]
            return lzma.LZMADecompressor(lzma.FORMAT_ALONE, 2**30).decompress(stream, size)
    message = f"The archive uses compression method {method}. Pack it again with plain Deflate."
    raise ImageError(Reason.UNSUPPORTED_FORMAT, message)
