"""`audit certify --verify`: does a certificate still match a suite? No task runs."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from auditor.certify import digests
from auditor.certify.verdict import verdict_of
from auditor.commands.harness_files import FilesRead, harness_files
from auditor.commands.runnable import with_agent
from auditor.errors import InputError, SetupError
from auditor.machines.choice import make_snapshot
from auditor.machines.snapshot import Site
from auditor.model.options import Options
from auditor.model.suite import CHECK_NAMES, Limits, MachineSpec, Suite
from auditor.presenting.boundary import Boundary
from auditor.presenting.task_names import task_named
from auditor.record.masking import Masker
from auditor.runners.capabilities import declared_for
from auditor.scoring.drift import Inventory, drift_between, grouped
from auditor.suites.checksums import checksum, suite_checksum
from reports.document import Certificate, Check, HarnessFiles, MachineFacts, TaskVerdict
from reports.wording import listed

_FIRST_CHECKS = ["isolation", "order", "reference", "empty", "exposure", "infra", "pinning"]
"""Those of version 0.1.0, whose cards have no digest of their checks. A new check does not go here."""


class Issued(BaseModel):
    """What card.json and report.json have in common."""

    verdict: Literal["certified", "refused", "inconclusive"]
    checks: list[Check]
    certificate: Certificate
    task_verdicts: list[TaskVerdict] = []
    inventory: Inventory = Field(Inventory(), validation_alias=AliasChoices("setup", "manifest"))

    @property
    def later_checks(self) -> list[str]:
        """Those that this version has, and the card's did not."""
        return [name for name in CHECK_NAMES if name not in {check.name for check in self.checks}]


class Verification(NamedTuple):
    issued: Issued
    differences: list[str]
    not_compared: Sequence[str] = ()


class _Seen(NamedTuple):
    """One of the suite's machines, as it is now."""

    facts: MachineFacts
    packages: list[str] | None = None
    harness_files: HarnessFiles | None = None
    setup_failed: bool = False


def verify(
    suite: Suite, path: Path, given: Mapping[str, Any], max_infra: float | None, *, runs_setup: bool = True
) -> Verification:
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
    boundary = Boundary(Masker.for_suite(suite), ids)
    mask = boundary.text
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
    seen = [_look(kind, spec, suite, issued.inventory, runs_setup) for spec in suite.machines]
    images = [(machine.facts.kind, machine.facts.pinned_to) for machine in seen]
    checksums = {task.id: checksum(task) for task in suite.tasks}
    now = digests.parts(suite, suite_checksum(suite, list(checksums.values())), images, settings)
    changed = [name for name, value in settings.items() if value != then.settings.get(name)]
    issued_checksums = {task_named(name, ids): value for name, value in then.task_checksums.items()}
    sentences = {
        "suite": f"The suite differs: {mask(_suite_change(issued_checksums, checksums))}.",
        "image": f"The image differs. It is now {', '.join(pinned for _, pinned in images)}.",
        "settings": f"The settings differ: {', '.join(changed)}.",
    }
    differences = [text for part, text in sentences.items() if now[part] != then.parts.get(part)]
    drift = drift_between(issued.inventory, boundary.document(_inventory(suite, seen)))
    if any(machine.setup_failed for machine in seen):
        differences.append("The machine's `setup` now fails. `audit rerun` on the suite shows its output.")
    return Verification(issued, [*differences, *drift.changes], drift.not_compared)


def _inventory(suite: Suite, seen: Sequence[_Seen]) -> Inventory:
    harness = suite.machines[0].harness
    return Inventory(
        machines=[
            machine.facts.model_copy(update={"tasks": [task.id for task in suite.tasks_on(number)]})
            for number, machine in enumerate(seen)
        ],
        packages=grouped([machine.packages for machine in seen]),
        harness=harness and harness.kind,
        harness_files=seen[0].harness_files,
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


def _look(kind: str | None, spec: MachineSpec, suite: Suite, issued: Inventory, runs_setup: bool) -> _Seen:
    """`setup` may take an hour, so it runs only where the card has packages to hold its work against."""
    site = Site(os.urandom(6).hex(), suite.private_paths, lists_packages=bool(issued.packages))
    if not declared_for(spec).makes_machines:
        spec = spec.model_copy(update={"limits": Limits(), "runs_entrypoint": False})
    setup_failed = False
    if issued.packages and (runs_setup or not spec.setup):
        try:
            with closing(make_snapshot(kind, spec, site)) as snapshot:
                recorded = issued.harness_files
                # The card says which files count, so no others are looked for.
                files = recorded and harness_files(snapshot, FilesRead(is_complete=True), recorded.digests)
                if recorded and files:
                    files.is_traced = recorded.is_traced
                return _Seen(snapshot.facts(), snapshot.packages, files)
        except SetupError:
            setup_failed = True
    if not declared_for(spec).makes_machines:
        nothing = {"files": None, "setup": None, "mounts": (), "network": "none", "allowed_hosts": ()}
        spec = spec.model_copy(update=nothing)
    with closing(make_snapshot(kind, spec, site._replace(lists_packages=False))) as snapshot:
        return _Seen(snapshot.facts(), setup_failed=setup_failed)
