"""List and checksum the host folders that a suite refers to."""

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from auditor.errors import InputError
from auditor.model.suite import Upload

RECORD_FILE = "record.sqlite"
JOURNAL_FILE = "watch.jsonl"
"""A watch has this in the place of a record."""


def is_run_folder(path: str | Path) -> bool:
    return os.path.exists(os.path.join(path, RECORD_FILE))


def walk(files: Upload, inside: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Files, links and folders, parents first, without the ignored ones and without run folders."""
    folder = os.path.join(files.folder, inside)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror}. Restore the folder.") from error
    for entry in entries:
        relative = os.path.join(inside, entry.name)
        is_folder = entry.is_dir(follow_symlinks=False)
        if relative in files.ignore or entry.name in files.ignore_names:
            continue
        if is_folder and (entry.name == "audit-runs" or is_run_folder(entry.path)):
            continue
        if is_folder or entry.is_symlink() or entry.is_file():
            yield relative, entry.stat(follow_symlinks=False)
        if is_folder:
            yield from walk(files, relative)


def folder_checksum(files: Upload) -> str:
    digest = hashlib.sha256()
    for relative, status in walk(files):
        path = os.path.join(files.folder, relative)
        digest.update(os.fsencode(relative) + b"\0%d\0" % bool(status.st_mode & stat.S_IXUSR))
        if stat.S_ISLNK(status.st_mode):
            digest.update(os.fsencode(os.readlink(path)))
        elif stat.S_ISREG(status.st_mode):
            try:
                with open(path, "rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            except OSError as error:
                raise InputError(f"{path} cannot be read: {error.strerror}. Make it readable.") from error
    return digest.hexdigest()
