"""Keep the passwords and signatures of URLs out of tables and messages."""

import hashlib
import re
from urllib.parse import unquote_plus

# A number after the colon is a port and not a password, if a path, a query or a sentence follows.
_LOGIN = re.compile(r"(?<=://)[^\s/:\[]*:(?!:|\d*/|\d+\?[\w-]+=|\d+\s\S*\s)(?:[^/\n]*|\S*?)@")
_WEB_TOKEN = re.compile(r"(https?://)[^\s/@?]+@", re.IGNORECASE)
_DIGEST = r"query-[0-9a-f]{16}\b"
# Outside the web a question mark can be a wildcard, so there a query must have a name and a value.
_QUERY_START = re.compile(r"(?i:https?)://[^?\n]*\?(?=\S)|://[^?\n]*\?(?=[\w.-]+=)")
# In a sentence a query ends at a space, unless a later word on the line continues it.
_QUERY_IN_TEXT = re.compile(
    rf"({_QUERY_START.pattern})(?!{_DIGEST})(?:[^\n]*[=&])?\S*?(?=[\"')]{{0,3}}[.,:;]?(?:\s|$))"
)
_QUOTED_QUERY = re.compile(r"""((["'])\w+://[^?\n"']*)\?(?!query-)[^\n]*\2""")
# A digest of a weak password would give it away, so these parameters never reach one.
_PASSWORD = re.compile(r"pass(word|wd)|pwd|secret|api[_-]?key")
# These sign a link or limit its life, for S3, GCS, CloudFront and others.
_SIGNING = re.compile(
    r"x-(amz|goog)-.*|awsaccesskeyid|googleaccessid|key-pair-id|sig|signature|hmac|expires"
    r"|access[_-]?token"
)
# These are taken for parts of a signature only beside one. Most of them are Azure's.
_BESIDE_A_SIGNATURE = re.compile(r"exp|expiry|policy|s(v|s|rt?|pr?|t|e|ip?|k(oid|tid|t|e|s|v))")
# Unless the rest of the URL names a file, one of these may be all that tells two files apart.
_TOKEN = re.compile(r"token|auth|jwt")
WHOLE_QUERY = "#whole-query"
"""At a URL's end, this makes even its signature count in the digest. It is not sent to a server."""
_NAMES_A_FILE = re.compile(
    r"\.(vol|dcm|png|jpe?g|tiff?|bmp|pdf|zip|tar|t?[gx]z|t?bz2?|[ct]sv|xls[xm]?|parquet)$", re.I
)


def without_secrets(text: str) -> str:
    """Drop the user, the password and the query from each URL in a message."""
    if "://" not in text:
        return text
    text = without_login(text)
    if "?" not in text:
        return text
    text = _QUOTED_QUERY.sub(r"\1\2", text)
    return _QUERY_IN_TEXT.sub(lambda match: match[1].removesuffix("?"), text)


def without_login(text: str) -> str:
    return _WEB_TOKEN.sub(r"\1", _LOGIN.sub("", text)) if "@" in text else text


def public_url(url: str) -> str:
    """One whole URL without its secrets, yet distinct from the URLs of other files.

    Nobody can tell which values of a query are safe to show, so a digest stands in for them. The
    digest leaves out signatures and expiry times, and so stays the same when a link is renewed.
    """
    url = without_login(url)
    is_whole = url.endswith(WHOLE_QUERY)
    url = re.sub(r"#[\w-]+=.*", "", url.removesuffix(WHOLE_QUERY))  # As in `#access_token=`.
    start = _QUERY_START.search(url)
    if not start:
        return url
    address, query = url[: start.end() - 1], url[start.end() :]
    if re.fullmatch(_DIGEST, query):
        return url
    parameters = [(unquote_plus(p.partition("=")[0]).lower(), p) for p in query.split("&") if p]
    ignored = [_PASSWORD]
    if not is_whole:
        ignored.append(_SIGNING)
        if any(name in ("sig", "signature", "hmac") for name, _ in parameters):
            ignored.append(_BESIDE_A_SIGNATURE)
        if _NAMES_A_FILE.search(address):
            ignored.append(_TOKEN)
    kept = [whole for name, whole in parameters if not any(i.fullmatch(name) for i in ignored)]
    if not kept:
        return address
    digest = hashlib.sha256(repr([unquote_plus(p) for p in kept]).encode()).hexdigest()
    return f"{address}?query-{digest[:16]}"


def lacks_its_query(url: str) -> bool:
    """Whether `public_url` has replaced a query without which the file cannot be asked for."""
    return "?query-" in url and re.search(rf"\?{_DIGEST}", url) is not None
