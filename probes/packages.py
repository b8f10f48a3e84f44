"""The package probe. It reads package managers' own records among the changed files, and runs nothing."""

import csv
import json
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Read = Callable[[str], bytes]
"""A file's contents at one moment; empty if it is absent."""

_BYTECODE = re.compile(r"/__pycache__/([^/.]+)\.[^/]*pyc$")


class Stanza(NamedTuple):
    """One package's paragraph in a file that all packages share. Empty once it is removed."""

    registry: str
    package: str
    text: str


@dataclass
class Package:
    version: str
    files: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    """Folders that it owns with all that is in them."""
    stanza: Stanza | None = None


class PackageChange(NamedTuple):
    name: str
    before: Package | None
    after: Package | None


def source_of(path: str) -> str:
    """The Python file that a path is the bytecode of, or else the path itself."""
    return _BYTECODE.sub(r"/\1.py", path)


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _field(text: str, name: str) -> str:
    match = re.search(rf"^{name}: *(.*?)\s*$", text, re.MULTILINE)
    return match[1] if match else ""


def _json_object(data: bytes) -> dict[str, Any]:
    try:
        value = json.loads(data)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _join(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder or "/", path))


def _paragraphs(registry: str, data: bytes) -> dict[str, str]:
    name_field = "Package" if registry.endswith("/status") else "P"
    found: dict[str, str] = {}
    for text in filter(str.strip, _text(data).split("\n\n")):
        name = _field(text, name_field)  # several architectures of one package count as one
        found[name] = found.get(name, "") + text.strip("\n") + "\n\n"
    return found


def with_original_paragraphs(registry: str, data: bytes, original: bytes, packages: Collection[str]) -> bytes:
    """A shared registry in which these packages are as in the original, and all others as they are now."""
    paragraphs, originals = _paragraphs(registry, data), _paragraphs(registry, original)
    for package in packages:
        if package in originals:
            paragraphs[package] = originals[package]
        else:
            paragraphs.pop(package, None)
    if paragraphs == originals:
        return original
    return "".join(paragraphs.values()).encode(errors="surrogateescape")


def _changed_paragraphs(registry: str, read: Read, other: Read) -> Iterator[Stanza]:
    others = _paragraphs(registry, other(registry))
    for name, text in _paragraphs(registry, read(registry)).items():
        if others.get(name) != text:
            yield Stanza(registry, name, text)


Found = Iterator[tuple[str, Package]]
_DPKG_INFO = ("list", "md5sums", "conffiles", "preinst", "postinst", "prerm", "postrm", "config")
_DPKG_INFO_FOR_LIBRARIES = ("shlibs", "symbols", "triggers", "templates")


def _deb(match: re.Match[str], read: Read, other: Read) -> Found:
    root = match[1]
    for stanza in _changed_paragraphs(match[0], read, other):
        if _field(stanza.text, "Status").endswith(("not-installed", "config-files")):
            continue
        info = f"{root}/var/lib/dpkg/info/{stanza.package}"
        stems = (info, f"{info}:{_field(stanza.text, 'Architecture')}")
        listed = [line for stem in stems for line in _text(read(f"{stem}.list")).splitlines()]
        # With a merged /usr, a listed /bin/x lies at /usr/bin/x.
        files = {f"{root}{prefix}{line}" for line in listed for prefix in ("", "/usr")}
        files |= {f"{stem}.{end}" for stem in stems for end in _DPKG_INFO + _DPKG_INFO_FOR_LIBRARIES}
        yield f"deb:{stanza.package}", Package(_field(stanza.text, "Version"), files, stanza=stanza)


def _apk(match: re.Match[str], read: Read, other: Read) -> Found:
    for stanza in _changed_paragraphs(match[0], read, other):
        folder, files = match[1], set()
        for line in stanza.text.splitlines():
            if line.startswith("F:"):
                folder = _join(match[1], line[2:])
            elif line.startswith("R:"):
                files.add(_join(folder, line[2:]))
        yield f"apk:{stanza.package}", Package(_field(stanza.text, "V"), files, stanza=stanza)


def _conda(match: re.Match[str], read: Read, _: Read) -> Found:
    record = _json_object(read(match[0]))
    if "name" in record:
        listed = record.get("files")
        files = {_join(match[1], str(path)) for path in listed} if isinstance(listed, list) else set()
        yield f"conda:{record['name']}", Package(str(record.get("version", "")), files | {match[0]})


def _pip_name(name: str) -> str:
    return "pip:" + re.sub(r"[-_.]+", "-", name).lower()


def _pip(match: re.Match[str], read: Read, _: Read) -> Found:
    site, info = match[1], f"{match[1]}/{match[2]}"
    metadata = _text(read(match[0]))
    if name := _field(metadata, "Name"):
        rows = csv.reader(_text(read(f"{info}/RECORD")).splitlines())
        files = {_join(site, row[0]) for row in rows if row}
        files |= {_join(info, line) for line in _text(read(f"{info}/installed-files.txt")).splitlines()}
        yield _pip_name(name), Package(_field(metadata, "Version"), files, {info})


def _pip_link(match: re.Match[str], read: Read, _: Read) -> Found:
    if read(match[0]):
        yield _pip_name(match[2]), Package("editable", {match[0], f"{match[1]}/easy-install.pth"})


def _npm(match: re.Match[str], read: Read, _: Read) -> Found:
    if manifest := _json_object(read(match[0])):
        modules, name = match[1], match[2]
        declared = manifest.get("bin")
        commands = declared if isinstance(declared, dict) else [name.rpartition("/")[2]] if declared else []
        files = {
            _join(modules, f"{folder}/{command}") for command in commands for folder in (".bin", "../../bin")
        }
        yield f"npm:{name}", Package(str(manifest.get("version", "")), files, {f"{modules}/{name}"})


# A system package may ship a Python or npm package, so system packages claim their files first.
_MANAGERS: list[tuple[re.Pattern[str], Callable[[re.Match[str], Read, Read], Found]]] = [
    (re.compile(r"(.*)/var/lib/dpkg/status"), _deb),
    (re.compile(r"(.*?)(?:/usr)?/lib/apk/db/installed"), _apk),
    (re.compile(r"(.*)/conda-meta/[^/]+\.json"), _conda),
    (re.compile(r"(.*)/([^/]+\.(?:dist|egg)-info)(?:/METADATA|/PKG-INFO)?"), _pip),
    (re.compile(r"(.*)/([^/]+)\.egg-link"), _pip_link),
    (re.compile(r"(.*/node_modules)/((?:@[^/]+/)?[^/@.][^/]*)/package\.json"), _npm),
]
_RECORD_ENDINGS = ("/status", "/installed", ".json", "-info", "/METADATA", "/PKG-INFO", ".egg-link")
_FILE_LIST_ENDINGS = (".list", "/RECORD", "/installed-files.txt")


def is_metadata(path: str) -> bool:
    """Whether this probe may read the file: a package manager's record of a package, or its list of files."""
    if path.endswith(_FILE_LIST_ENDINGS):
        return "/var/lib/dpkg/info/" in path or "-info/" in path
    return is_record(path)


def is_record(path: str) -> bool:
    return path.endswith(_RECORD_ENDINGS) and any(pattern.fullmatch(path) for pattern, _ in _MANAGERS)


def _installed(records: Collection[str], read: Read, other: Read) -> dict[str, Package]:
    found: dict[str, Package] = {}
    claimed: set[str] = set()
    for pattern, manager in _MANAGERS:
        for path in records:
            match = pattern.fullmatch(path)
            if match is None or path in claimed:
                continue
            for name, package in manager(match, read, other):
                merged = found.setdefault(name, package)  # one package in two environments
                merged.files |= package.files
                merged.folders |= package.folders
                claimed |= package.files
    return found


def installed_versions(records: Mapping[str, bytes]) -> list[str]:
    """Each package that these records hold, as in `pip:textkit 1.0`."""

    def read(path: str) -> bytes:
        return records.get(path, b"")

    found = set()
    for pattern, manager in _MANAGERS:
        for match in filter(None, map(pattern.fullmatch, records)):
            found |= {f"{name} {package.version}" for name, package in manager(match, read, lambda _: b"")}
    return sorted(found)


def package_changes(changed: Mapping[str, object], before: Read, after: Read) -> list[PackageChange]:
    records = sorted((path for path in changed if path.endswith(_RECORD_ENDINGS)), key=len)
    old, new = _installed(records, before, after), _installed(records, after, before)
    return [PackageChange(name, old.get(name), new.get(name)) for name in new | old]
