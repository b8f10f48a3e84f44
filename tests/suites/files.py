"""Lay out the files of a suite, and hear why one is refused."""

import pytest

from auditor.errors import InputError
from auditor.suites.loading import load_suite


def write_files(folder, files):
    for relative, text in files.items():
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        (folder / relative).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        load_suite(path, **options)
    return str(caught.value)
