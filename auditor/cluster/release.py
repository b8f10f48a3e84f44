"""Tell one installation of the auditor from another."""

import hashlib
from importlib.metadata import version

from auditor.cluster.lines import PACKAGES_FOLDER


def own_release() -> str:
    """The version and a digest of the source, since two checkouts can share a version."""
    digest = hashlib.sha256()
    for package in ("auditor", "probes", "reports"):
        for path in sorted((PACKAGES_FOLDER / package).rglob("*.py")):
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return f"{version('eval-auditor')} (source {digest.hexdigest()[:8]})"
