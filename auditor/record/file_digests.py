"""A digest of a file that is safe to publish.

A plain digest lets anyone test guesses at a password in a file whose other text is known. So whatever may be
a secret enters the digest through one byte alone. That byte fits one guess in 256, which singles out no
password, and it still shows 255 changes in 256.
"""

import posixpath
import re

from auditor.record.credentials import SECRET_WORD, likely_tokens, sure_secrets
from probes.files import digest_of
from reports.document import FILE_IS_SECRET

_NAME_OF_A_SECRET = re.compile(
    rf"(.*[._-])?{SECRET_WORD}s?([._-].*)?|(.*\.)?env(rc|\..*)?|\.(netrc|pgpass|npmrc|pypirc|my\.cnf)"
    r"|id_[a-z\d]+|.*\.(pem|p12|pfx)",
    re.IGNORECASE,
)
_SOURCE_CODE = re.compile(r".*\.(py|sh|bash|[cm]?js|ts|go|rb)")
_SETTING_OF_A_SECRET = re.compile(rf"{SECRET_WORD}\w{{0,40}}[\"']?[ \t]*[=:].*", re.IGNORECASE)
_SMALLEST_UNGUESSABLE = 256
"""In bytes. A smaller file may be a bare password, with nothing around it that says so."""
_LARGEST_SEARCHED = 1 << 18
"""In bytes. A larger file is data, and a search of it for secrets would take long."""


def public_digest(name: str, data: bytes) -> str:
    name = posixpath.basename(name)
    is_code = bool(_SOURCE_CODE.fullmatch(name))
    if _NAME_OF_A_SECRET.fullmatch(name) and not is_code:
        return FILE_IS_SECRET
    if len(data) > _LARGEST_SEARCHED:
        return digest_of(data)[:18]
    is_guessable = len(data) < _SMALLEST_UNGUESSABLE and not is_code
    return digest_of(b"" if is_guessable else _without_secrets(data))[:16] + digest_of(data)[:2]


def _without_secrets(data: bytes) -> bytes:
    text, kept = data.decode("latin-1"), bytearray(data)
    settings = (match.span() for match in _SETTING_OF_A_SECRET.finditer(text))
    for start, end in (*settings, *sure_secrets(text), *likely_tokens(text)):
        kept[start:end] = bytes(end - start)
    return bytes(kept).replace(b"\0", b"")
