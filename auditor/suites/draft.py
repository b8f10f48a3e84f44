"""Draft the settings file of a dataset. Waivers are commented out: only its owner can give a reason."""

import json
from pathlib import Path

from auditor.model.suite import Suite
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
    parts += ['# network = "Why the network must be open."\n', _MACHINE]
    if suite.tasks[0].swebench:
        parts.append(_SIZE)
    parts.append(_SHARED)
    example = 'waive = { git = "Why its repository holds more than HEAD." }'
    parts.append(_TASK.format(task=_text(suite.tasks[0].id), key=example))
    unsolved = {task.id: "It has no solution." for task in suite.tasks if not task.solution.script}
    for task, reason in (suite.not_audited | unsolved).items():
        parts.append(_TASK.format(task=_text(task), key=f"exclude = {_text(reason)}"))
    return "".join(parts)
