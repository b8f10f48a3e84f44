"""`audit certify --verify`: does a certificate still match a suite? No task runs."""

import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from auditor.certify import digests
from auditor.certify.verdict import verdict_of
from auditor.commands.runnable import with_agent
from auditor.errors import InputError
from auditor.machines.choice import make_snapshot
from auditor.machines.snapshot import Site
from auditor.model.options import Options
from auditor.model.suite import CHECK_NAMES, Limits, MachineSpec, Suite
from auditor.presenting.boundary import Boundary
from auditor.presenting.task_names import task_named
from auditor.record.masking import Masker
from auditor.runners.capabilities import declared_for
from auditor.suites.checksums import checksum, suite_checksum
from reports.document import Certificate, Check, TaskVerdict
from reports.wording import listed

_FIRST_CHECKS = ["isolation", "order", "reference", "empty", "exposure", "infra", "pinning"]
"""Those of version 0.1.0, whose cards have no digest of their checks. A new check does not go here."""


class Issued(BaseModel):
    """What card.json and report.json have in common."""

    verdict: Literal["certified", "refused", "inconclusive"]
    checks: list[Check]
    certificate: Certificate
    task_verdicts: list[TaskVerdict] = []

    @property
    def later_checks(self) -> list[str]:
        """Those that this version has, and the card's did not."""
        return [name for name in CHECK_NAMES if name not in {check.name for check in self.checks}]


class Verification(NamedTuple):
    issued: Issued
    differences: list[str]


def verify(suite: Suite, path: Path, given: Mapping[str, Any], max_infra: float | None) -> Verification:
    """An option that is not `given` is taken to be as on the certificate."""
    issued = _read(path / "card.json" if path.is_dir() else path)
    then = issued.certificate
    if digests.digest(then.parts) != then.digest or digests.digest(then.settings) != then.parts.get(
        "settings"
    ):
        return Verification(issued, ["The certificate was edited: its digest does not fit what it holds."])
    if issued.verdict != verdict_of(issued.checks) or not _has_its_own_checks(issued):
        return Verification(issued, ["The certificate was edited: its verdict does not fit its checks."])
    if then.task_verdicts_digest not in (None, digests.task_verdicts_digest(issued.task_verdicts)):
        return Verification(
            issued, ["The certificate was edited: its digest does not fit its tasks' verdicts."]
        )
    suite, options = with_agent(suite, Options(**given))
    ids = {*(task.id for task in suite.tasks), *suite.not_audited}
    mask = Boundary(Masker.for_suite(suite), ids).text
    not_run = {task_named(verdict.task, ids) for verdict in issued.task_verdicts if verdict.runner is None}
    if not_run := not_run - suite.not_audited.keys():
        suite = suite.with_tasks(task for task in suite.tasks if task.id not in not_run)
        suite = suite.model_copy(update={"not_audited": suite.not_audited | dict.fromkeys(not_run, "")})
    asked = digests.settings_of(options, max_infra or 0)
    named = set(given)
    if max_infra is not None:
        named.add("max_infra")
    settings = dict(then.settings)
    for name in named & asked.keys():
        value = asked[name]
        # The card holds a setting as it was published, which is masked if there was a secret in it.
        if not (isinstance(value, str) and mask(value) == settings.get(name)):
            settings[name] = value
    kind = str(settings["machine"]) if settings.get("machine") else None
    images = [_image(kind, spec, suite) for spec in suite.machines]
    checksums = {task.id: checksum(task) for task in suite.tasks}
    now = digests.parts(suite, suite_checksum(suite, list(checksums.values())), images, settings)
    changed = [name for name, value in settings.items() if value != then.settings.get(name)]
    issued_checksums = {task_named(name, ids): value for name, value in then.task_checksums.items()}
    sentences = {
        "suite": f"The suite differs: {mask(_suite_change(issued_checksums, checksums))}.",
        "image": f"The image differs. It is now {', '.join(pinned for _, pinned in images)}.",
        "settings": f"The settings differ: {', '.join(changed)}.",
    }
    return Verification(
        issued, [text for part, text in sentences.items() if now[part] != then.parts.get(part)]
    )


def _has_its_own_checks(issued: Issued) -> bool:
    if issued.certificate.checks_digest is None:
        return [check.name for check in issued.checks] == _FIRST_CHECKS
    return issued.certificate.checks_digest == digests.checks_digest(issued.checks)


def _suite_change(then: dict[str, str], now: dict[str, str]) -> str:
    changes = {
        "changed": [task for task in now if then.get(task, now[task]) != now[task]],
        "added": [task for task in now if task not in then],
        "removed": [task for task in then if task not in now],
    }
    named = "; ".join(f"{how} {listed(tasks, 10)}" for how, tasks in changes.items() if tasks)
    return named or "not in a task, but in their order, the machine or its files, a waiver or an exclusion"


def _read(path: Path) -> Issued:
    advice = "Give the card.json, the report.json or the folder of a finished `audit certify`."
    try:
        return Issued.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. {advice}") from None
    except ValidationError:
        raise InputError(f"{path} holds no certificate. {advice}") from None


def _image(kind: str | None, spec: MachineSpec, suite: Suite) -> tuple[str, str]:
    # What is put on the image is the suite's part, and `setup` may take an hour.
    nothing = {"files": None, "setup": None, "mounts": (), "limits": Limits(), "runs_entrypoint": False}
    bare = spec.model_copy(update={**nothing, "network": "none", "allowed_hosts": ()})
    with closing(
        make_snapshot(
            kind,
            spec if declared_for(spec).makes_machines else bare,
            Site(os.urandom(6).hex(), suite.private_paths),
        )
    ) as snapshot:
        return snapshot.kind, snapshot.pinned_to
