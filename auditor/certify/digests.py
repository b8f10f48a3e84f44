"""The digest that ties a certificate to a suite, its images and the settings."""

import json
from collections.abc import Iterable, Mapping

from auditor.model.options import Options
from auditor.model.suite import Suite
from probes.files import digest_of
from reports.document import Check, TaskVerdict

CardSettings = dict[str, str | int | float | bool | None]
_BEAR_ON_VERDICT = ("machine", "agent", "timeouts", "model", "harness_commit", "trials", "seed", "shuffle")


def digest(value: object) -> str:
    return "sha256:" + digest_of(json.dumps(value, sort_keys=True).encode())


def settings_of(options: Options, max_infra: float) -> CardSettings:
    settings: CardSettings = options.model_dump(include={*_BEAR_ON_VERDICT, "hunt", "budget"})
    # A command is a script, and may hold a secret.
    settings["agent"] = options.agent if options.agent == "oracle" else digest(options.agent)
    # Left out at their defaults, as on the cards from before they existed.
    settings |= options.model_dump(include={"sensitivity", "trace", "within"}, exclude_defaults=True)
    return settings | {"max_infra": float(max_infra)}


def parts(
    suite: Suite, checksum: str, images: Iterable[tuple[str, str]], settings: Mapping[str, object]
) -> dict[str, str]:
    """`images` are each machine's kind, and what it is pinned to."""
    waivers = {task.id: task.waivers for task in suite.tasks if task.waivers}
    return {
        "suite": digest([checksum, waivers, suite.excluded, sorted(suite.not_audited)]),
        "image": digest(list(images)),
        "settings": digest(settings),
    }


def checks_digest(checks: Iterable[Check]) -> str:
    return digest([(check.name, check.status) for check in checks])


def task_verdicts_digest(verdicts: Iterable[TaskVerdict]) -> str:
    return digest([(verdict.task, verdict.status, verdict.runner) for verdict in verdicts])
