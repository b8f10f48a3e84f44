"""Make each test that pytest collects a task, on a copy of the project.

A test runs in a process of its own, where all that it leaves can be probed, and in lists in one process.
"""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from auditor.errors import InputError
from auditor.model.suite import DEFAULT_WORKDIR, Harness, MachineSpec, Phase, Suite, Task, Upload
from auditor.suites.environment import literal
from auditor.suites.project import find_root, is_shared_folder, project_files

_PLUGIN = Upload(
    folder=str(Path(__file__).with_name("pytest_plugin")),
    target="/tmp/.audit-pytest",
    ignore_names=("__init__.py", "__pycache__"),
)
_LISTING = f"{_PLUGIN.target}/listing.json"
# pytest's cache goes with the plugin, or every test would seem to leave a version of it.
_PYTEST = ("pytest", "-q", "-o", f"cache_dir={_PLUGIN.target}/cache", "-p", "audit_plugin")
_NOTHING_COLLECTED, _NOT_FOUND = 5, 127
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
    skipped: list[str]
    import_folders: list[str]


def read_pytest(selection: str, image: str | None, collect: Collector) -> Suite:
    """`selection` is what pytest would be given: a folder, a file or a node id."""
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
    # With no argument, pytest follows the project's `testpaths`.
    arguments = [] if path == root else [f"./{path.relative_to(root)}{separator}{node}"]
    listing_phase = _pytest(
        ["-p", "no:randomly", "--collect-only", f"--audit-list={_LISTING}", *arguments],
        {"AUDIT_ORIGINAL_PROJECT": literal(str(root))},
    )
    machine = MachineSpec(image=image, files=project_files(root), env=_environment(root, ()))
    suite = Suite(
        name=root.name,
        path=str(path),
        protocol="reused",
        machines=(machine,),
        tasks=(Task(id="collect", test=listing_phase),),
        private_paths=(str(root),),
        notes=(_SKIPS_NOTE,),
    )
    listing = _listing(collect(suite, _LISTING), selection, root, image)
    in_one_process = _pytest(["-p", "audit_lists", "--maxfail=0", "--continue-on-collection-errors"], {})
    harness = Harness(kind="pytest", run=in_one_process.script, upload=_PLUGIN)
    env = _environment(root, listing.import_folders)
    return suite.model_copy(
        update={
            "machines": (machine.model_copy(update={"env": env, "harness": harness}),),
            "tasks": tuple(
                Task(id=test, test=_pytest([f"--audit-only={test}", f"./{file}"], {}))
                for test, file in listing.files.items()
            ),
            "not_audited": dict.fromkeys(
                listing.skipped, "pytest skips it whole, and collects no test from it."
            ),
        }
    )


def _pytest(arguments: list[str], env: dict[str, str]) -> Phase:
    # PYTHONPATH is extended by the shell, so that an image's own is kept.
    prefix = 'PYTHONPATH="$AUDIT_IMPORT_PATH${PYTHONPATH:+:$PYTHONPATH}"'
    return Phase(script=f"{prefix} {shlex.join([*_PYTEST, *arguments])}", env=env, upload=_PLUGIN)


def _environment(root: Path, editable_folders: Sequence[str]) -> dict[str, str]:
    """The copy comes first on the import path, ahead of any install of the original."""
    folders = list(editable_folders)
    if (root / "src").is_dir() and not (root / "src/__init__.py").exists():
        folders.append(f"{DEFAULT_WORKDIR}/src")
    folders += [DEFAULT_WORKDIR, _PLUGIN.target]
    return {"AUDIT_IMPORT_PATH": literal(":".join(dict.fromkeys(folders))), "PYTHONDONTWRITEBYTECODE": "1"}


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
