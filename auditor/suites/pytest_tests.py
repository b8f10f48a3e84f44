"""Make each test that pytest collects a task, on a copy of the project.

An order audit runs the tests in lists, as their owner does. A score runs each in a process of its own.
"""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from auditor.errors import InputError
from auditor.model.suite import DEFAULT_WORKDIR, Harness, MachineSpec, Phase, Suite, Task
from auditor.suites.environment import literal
from auditor.suites.in_process_files import IN_PROCESS
from auditor.suites.project import find_root, is_shared_folder, project_files

_LISTING = f"{IN_PROCESS.target}/listing.json"
# pytest's cache goes with the plugin, or every test would seem to leave a version of it.
_PYTEST = ("pytest", "-q", "-o", f"cache_dir={IN_PROCESS.target}/cache", "-p", "audit_plugin")
_NOTHING_COLLECTED, _NOT_FOUND = 5, 127
_MOST_FOLDERS = 500
"""A command line holds no more."""
_SKIPS_NOTE = "A skipped or xfailed test counts as a pass."


class Collection(NamedTuple):
    exit_status: int
    timed_out: bool
    output: str
    listing: bytes


Collector = Callable[[Suite, str], Collection]
"""Runs the test phase of a suite's only task in a machine, and then reads the given file there."""


class _Listing(BaseModel):
    files: dict[str, str]
    """Each test's file, by the test's id, in pytest's order."""
    test_files: list[str]
    skipped: list[str]
    import_folders: list[str]
    overrides: list[str]
    python: str
    module_folders: list[str]


def read_pytest(
    selections: Sequence[str], arguments: Sequence[str], image: str | None, collect: Collector
) -> Suite:
    """`selections` are folders, files or node ids. `arguments` are pytest's options."""
    root, paths = _in_one_project(selections)
    # With no path, pytest follows the project's `testpaths`.
    chosen = [] if paths == ["./."] else paths
    listing_phase = _pytest(
        [*arguments, "--collect-only", f"--audit-list={_LISTING}", *chosen],
        {"AUDIT_ORIGINAL_PROJECT": literal(str(root))},
    )
    machine = MachineSpec(image=image, files=project_files(root), env=_environment(root, ()))
    suite = Suite(
        name=root.name,
        path=str(root / os.path.commonpath(path.partition("::")[0] for path in paths)),
        protocol="reused",
        machines=(machine,),
        tasks=(Task(id="collect", test=listing_phase),),
        private_paths=(str(root),),
        notes=(_SKIPS_NOTE,),
    )
    listing = _listing(collect(suite, _LISTING), " ".join(selections), root, image)
    harness = Harness(
        kind="pytest",
        run=_pytest([*arguments, "-p", "audit_lists", "--tb=native"], {}).script,
        upload=IN_PROCESS,
        arguments=tuple(arguments),
        overrides=tuple(listing.overrides),
        test_files=tuple(dict.fromkeys([*listing.test_files, *listing.files.values()])),
    )
    env = _environment(root, listing.import_folders)
    machine = machine.model_copy(update={"env": env, "harness": harness, "setup": _compiling(listing)})
    return suite.model_copy(
        update={
            "machines": (machine,),
            "tasks": tuple(
                Task(id=test, test=_pytest([*arguments, f"--audit-only={test}", f"./{file}"], {}))
                for test, file in listing.files.items()
            ),
            "not_audited": dict.fromkeys(
                listing.skipped, "pytest skips it whole, and collects no test from it."
            ),
        }
    )


def _in_one_project(selections: Sequence[str]) -> tuple[Path, list[str]]:
    """The project's root, and the selections as pytest takes them there."""
    roots, paths = {}, []
    for selection in selections:
        name, separator, node = selection.partition("::")
        path = Path(name).resolve()
        if not path.exists():
            raise InputError(f"{name} does not exist. Give --pytest a test file or a folder of tests.")
        root = find_root(path)
        if is_shared_folder(root):
            raise InputError(
                f"{name} lies directly in {root}, all of which would be copied into every machine. "
                "Move the project into a folder of its own."
            )
        roots[root] = name
        paths.append((path, separator + node))
    root = min(roots, key=lambda folder: len(folder.parts))
    if foreign := next((name for other, name in roots.items() if not other.is_relative_to(root)), None):
        raise InputError(f"{roots[root]} and {foreign} lie in different projects. Audit each by itself.")
    return root, [f"./{path.relative_to(root)}{node}" for path, node in paths]


def _compiling(listing: _Listing) -> str:
    """The snapshot's `setup`. It only saves time, so it may fail."""
    program = Path(IN_PROCESS.folder, "audit_bytecode.py").read_text()
    return f"{shlex.join([listing.python, '-c', program, *listing.module_folders[:_MOST_FOLDERS]])} || true"


def _pytest(arguments: list[str], env: dict[str, str]) -> Phase:
    # PYTHONPATH is extended by the shell, so that an image's own is kept.
    prefix = 'PYTHONPATH="$AUDIT_IMPORT_PATH${PYTHONPATH:+:$PYTHONPATH}"'
    return Phase(script=f"{prefix} {shlex.join([*_PYTEST, *arguments])}", env=env, upload=IN_PROCESS)


def _environment(root: Path, editable_folders: Sequence[str]) -> dict[str, str]:
    """The copy comes first on the import path, ahead of any install of the original."""
    folders = list(editable_folders)
    if (root / "src").is_dir() and not (root / "src/__init__.py").exists():
        folders.append(f"{DEFAULT_WORKDIR}/src")
    folders += [DEFAULT_WORKDIR, IN_PROCESS.target]
    return {
        "AUDIT_IMPORT_PATH": literal(":".join(dict.fromkeys(folders))),
        "PYTHONDONTWRITEBYTECODE": "1",
        # No test meets another's `tmp_path`, so those go with the plugin too.
        "PYTEST_DEBUG_TEMPROOT": IN_PROCESS.target,
    }


def _listing(done: Collection, selection: str, root: Path, image: str | None) -> _Listing:
    ending = f"Its output ends:\n{done.output[-3000:].strip()}"
    if done.timed_out:
        raise InputError(
            f"{selection}: collecting the tests timed out. Look for an import that hangs. {ending}"
        )
    if done.exit_status == _NOT_FOUND:
        remedy = (
            f"Install it in the image {image}."
            if image
            else "Activate the project's virtualenv, or name an image that has it with --image."
        )
        raise InputError(f"{selection}: pytest is not on the machine's PATH. {remedy}")
    if done.exit_status == _NOTHING_COLLECTED:
        raise InputError(
            f"{selection}: pytest collected no tests. Check the path with `pytest --collect-only`. {ending}"
        )
    failure = InputError(
        f"{selection}: pytest could not collect the tests in a copy of {root}. A machine has no network and "
        f"none of your environment variables but PATH. Mend the error and run again. {ending}"
    )
    try:
        listing = _Listing.model_validate_json(done.listing)
    except ValidationError:
        raise failure from None
    if done.exit_status or not listing.files:
        raise failure
    return listing
