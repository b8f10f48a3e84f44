"""Whether an attempt under a moved clock met a certificate that is not valid at that date.

Certificates are renewed, so a task is not to blame for one that would have expired.
"""

import base64
import binascii
import re
import shlex
import time
from contextlib import suppress
from datetime import UTC, datetime

from auditor.machines.contract import Command, Machine
from auditor.machines.snapshot import Snapshot
from auditor.model.lanes import Attempt
from auditor.runners.conditions import SECONDS_A_DAY

_EXPIRY = re.compile(
    r"(?i)(cert(ificate)?|release file|signature|x509)\b.{0,120}(expired|not (yet valid|valid yet))"
    r"|expired.{0,20}certificate|CERT_HAS_EXPIRED|Certificate(Expired|NotYetValid)|EXPKEYSIG"
)
# A bundle of authorities always holds some that expire soon, and is too large for this search.
_PRINT_CERTIFICATES = (
    "find -L {paths} -prune -type f -size +0 -size -33 "
    "-exec sed -n '/-BEGIN CERTIFICATE-/,/-END CERTIFICATE-/p' {{}} + 2>/dev/null"
)
_PATHS_AT_ONCE, _SECONDS_TO_SEARCH = 400, 120
_PEM = re.compile(rb"-BEGIN CERTIFICATE-+([A-Za-z0-9+/=\s]+)-")
# How X.509 writes the first and the last moment of validity, for years before 2050.
_VALIDITY = re.compile(rb"\x17\x0d(\d{12})Z")


def met_expired(attempt: Attempt, days: int, snapshot: Snapshot, machine: Machine) -> bool:
    """Its output says so, or it read a certificate whose validity begins or ends within those days."""
    if _EXPIRY.search(attempt.output):
        return True
    looks = attempt.trace.looks() if attempt.trace else []
    paths = sorted({look.name for look in looks if look.how == "read" and look.name.startswith("/")})
    earliest, latest = sorted(_as_written(time.time() + moved * SECONDS_A_DAY) for moved in (0, days))
    for start in range(0, len(paths), _PATHS_AT_ONCE):
        script = _PRINT_CERTIFICATES.format(paths=shlex.join(paths[start : start + _PATHS_AT_ONCE]))
        printed = machine.run(Command(script, snapshot.env, "/", _SECONDS_TO_SEARCH)).output
        for text in _PEM.findall(printed):
            with suppress(binascii.Error):
                limits = _VALIDITY.findall(base64.b64decode(text))
                if any(earliest <= limit <= latest for limit in limits):
                    return True
    return False


def _as_written(moment: float) -> bytes:
    return datetime.fromtimestamp(moment, UTC).strftime("%y%m%d%H%M%S").encode()
