"""Read the small text files in which the kernel lists its objects."""

import os
from collections.abc import Iterable
from contextlib import suppress
from glob import glob


def read_kernel_files(globs: Iterable[str]) -> dict[str, str]:
    """One that this user may not read is there all the same, and so has an empty text."""
    found = {path: "" for pattern in globs for path in glob(pattern)}
    for path in found:
        with suppress(OSError), open(path, "rb") as file:
            found[path] = os.fsdecode(file.read())
    return found
