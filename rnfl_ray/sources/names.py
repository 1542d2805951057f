"""How files are named: in archives, as `scans.zip!/folder/scan.png`, and in tables."""

import re

from rnfl_ray.core.redaction import public_url

SEPARATOR = "!/"
ARCHIVE_SUFFIXES = (
    ".zip",
    ".tar",
    ".tgz",
    ".tbz",
    ".tbz2",
    ".txz",
    ".tar.gz",
    ".tar.bz2",
    ".tar.xz",
)
_SUFFIX = f"(?:{'|'.join(map(re.escape, ARCHIVE_SUFFIXES))})"
_MEMBER = re.compile(f"(.*?{_SUFFIX}){SEPARATOR}(.+)", re.IGNORECASE | re.DOTALL)
_WEB_MEMBER = re.compile(f"(.*?{_SUFFIX}(?:[?&#].*?)?){SEPARATOR}(.+)", re.IGNORECASE | re.DOTALL)
_SHOWN_WEB_MEMBER = re.compile(rf"(.*?\?query-[0-9a-f]{{16}}){SEPARATOR}(.+)", re.DOTALL)


def is_web(location: str) -> bool:
    return location[:8].lower().startswith(("http://", "https://"))


def has_suffix(location: str, suffixes: tuple[str, ...]) -> bool:
    """A URL's suffix may come before its query, or within it as in `/get?file=a.zip&sig=x`."""
    if "?" in location and is_web(location):
        return any(piece.endswith(suffixes) for piece in re.split("[?&#]", location.lower()))
    return location.lower().endswith(suffixes)


def is_archive(location: str) -> bool:
    return has_suffix(location, ARCHIVE_SUFFIXES)


def is_zip(location: str) -> bool:
    return has_suffix(location, (".zip",))


def without_archive_suffix(name: str) -> str:
    return re.sub(f"{_SUFFIX}$", "", name, flags=re.IGNORECASE)


def split_member(path: str) -> tuple[str, str] | None:
    """The archive and the name within it, or None for an ordinary file."""
    if SEPARATOR not in path:
        return None
    if not is_web(path):
        match = _MEMBER.fullmatch(path)
        return (match[1], match[2]) if match else None
    match = _WEB_MEMBER.fullmatch(path) or _SHOWN_WEB_MEMBER.fullmatch(path)
    if not match:
        return None
    name, mark, query = match[2].partition("?")
    if "=" in query and "?" not in match[1]:  # The archive's query was put at the very end.
        return f"{match[1]}{mark}{query}", name
    return match[1], match[2]


def shown(name: str) -> str:
    """A path as a table can hold it: without secrets, and with odd bytes spelled out."""
    if "://" in name:
        member = split_member(name)
        name = f"{public_url(member[0])}{SEPARATOR}{member[1]}" if member else public_url(name)
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()


def with_odd_bytes(shown_name: str) -> str:
    """Put back the bytes of a file's name that `shown` spelled out because they are not UTF-8."""
    if "\\udc" not in shown_name:
        return shown_name
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda match: chr(int(match[1], 16)), shown_name)
