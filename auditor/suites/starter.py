"""Write the file that a user starts from: a suite, or the settings of a dataset."""

import json
from pathlib import Path

from auditor.errors import InputError
from auditor.model.suite import Suite
from auditor.suites.dataset_settings import settings_path
from auditor.suites.harbor.finding import task_folders
from auditor.suites.loading import load_suite
from reports.wording import listed

_OPENING = """\
# Settings for `audit`. The dataset itself stays unchanged.
dataset = {dataset}
# reward = "accuracy"                # the one that counts, where a verifier gives several
"""
_MACHINE = """
[machine]                            # what your harness adds to every trial
# env = { HF_TOKEN = "${HF_TOKEN}" }
# mounts = [{ target = "/cache" }]
# allowed_hosts = ["api.example.com"]
"""
_SIZE = """\
# cpus = 2                           # SWE-bench sets no limits, and a certificate needs both
# memory = "8G"
# network = "none"
"""
_SHARED = """
# [[shared]]                         # state outside every machine
# name = "db"
# reset = "./restore-db"
# dump = "./dump-db"
"""
_TASK = """
# [[task]]
# id = {task}
# {key}
"""


def is_dataset(path: Path) -> bool:
    if path.is_dir():
        return any(task_folders(path))
    return path.is_file() and path.suffix.lower() in (".jsonl", ".json", ".parquet")


def write_settings(dataset: Path) -> Path:
    path = settings_path(dataset)
    if path.exists():
        raise InputError(f"{path} exists, and is never overwritten. Edit it, or move it away.")
    suite = load_suite(dataset)
    if not suite.is_dataset:
        raise InputError(f"{dataset} is a suite of its own, and needs no settings. Run `audit order` on it.")
    return _write(path, _draft_settings(suite, dataset).encode(errors="replace"))


def _new_suite_file(place: str) -> Path:
    path = Path(place)
    if path.suffix != ".toml" or path.is_dir():
        path /= "audit.toml"
    if path.exists():
        raise InputError(f"{path} exists, and is never overwritten. Name another: audit init other.toml")
    return path


def _template(name: str) -> bytes:
    return Path(__file__).with_name(name).read_bytes()


def write_starter(place: str, for_harness: bool = False) -> Path:
    return _write(
        _new_suite_file(place), _template("starter_harness.toml" if for_harness else "starter.toml")
    )


def write_python_starter(place: str) -> tuple[Path, Path]:
    """Returns the suite file, and the file of its class."""
    path = _new_suite_file(place)
    code = path.with_name("harness.py")
    if code.exists():
        raise InputError(
            f"{code} exists, and is never overwritten. Name a new folder: audit init --python other"
        )
    return _write(path, _template("starter_python.toml")), _write(code, _template("starter_class.py"))


def _write(path: Path, text: bytes) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Name another place.") from None
    return path


def _text(value: str) -> str:
    """Quote the value as a TOML string on one line."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _draft_settings(suite: Suite, dataset: Path) -> str:
    """Waivers are commented out, because only the dataset's owner can give a reason for one."""
    parts = [
        _OPENING.format(dataset=_text(dataset.resolve().name)),
        "\n[waive]  # for every task; each reason shows on the card\n",
    ]
    online = [
        task.id for task in suite.tasks if "open" in (suite.machines[task.machine].network, task.test_network)
    ]
    if online:
        parts.append(
            f"# {len(online):,} of {len(suite.tasks):,} tasks have an open network: "
            f"{_text(listed(online, 3))}\n"
        )
    parts.append('# network = "Why the network must be open."\n')
    if not suite.tasks[0].swebench:
        parts.append('# tampering = "Why the verifiers may run where the agent worked."\n')
    parts.append(_MACHINE)
    if suite.tasks[0].swebench:
        parts.append(_SIZE)
    parts.append(_SHARED)
    example = 'waive = { git = "Why its repository holds more than HEAD." }'
    parts.append(_TASK.format(task=_text(suite.tasks[0].id), key=example))
    unsolved = {task.id: "It has no solution." for task in suite.tasks if not task.solution.script}
    for task, reason in (suite.not_audited | unsolved).items():
        parts.append(_TASK.format(task=_text(task), key=f"exclude = {_text(reason)}"))
    return "".join(parts)
