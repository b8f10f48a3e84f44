"""A sample of every kind of report, each with all of its sections filled."""

import io
import re
import tempfile
from pathlib import Path
from typing import get_args

from pydantic import BaseModel
from rich.console import Console

from probes import leftovers
from reports import document, html, terminal
from reports.document import (
    Certificate,
    Channel,
    Check,
    Cost,
    Earlier,
    Limit,
    PairedDifference,
    Report,
    Sweep,
    SweepFlip,
    SweepLevel,
)
from reports.scores import Comparison, HarnessFigure, ScoreReport, SetupDifference, Winner
from tests.reports import samples
from tests.scoring.reading import compare_results, score_results

_RENDERERS = {
    Report: (html.render_html, terminal.print_report),
    ScoreReport: (html.render_score, terminal.print_score),
    Comparison: (html.render_comparison, terminal.print_comparison),
}
CHANNELS = [
    Channel(name="workdir", label="the workdir", status="cleared"),
    Channel(name="tmp", label="/tmp", status="leaks", detail="/tmp/canary", tasks=["parse"]),
    Channel(name="etc", label="/etc", status="unusable", detail="Read-only."),
    Channel(name="ports", label="ports", status="unknown", detail="No listener would start.", waived=True),
]


def rendered(report):
    return _RENDERERS[type(report)][0](report)


def printed(report, **options):
    output = io.StringIO()
    _RENDERERS[type(report)][1](report, Console(file=output, width=30, **{"force_terminal": False} | options))
    return output.getvalue()


def difference(value, reach):
    return PairedDifference(
        difference=value, half_width=reach, interval=(value - reach, value + reach), tasks=4
    )


def _fresh(kind, killed_by_arm, **fields):
    tasks = ["parse", "format", "lint", "train"]
    by_arm = {
        arm: [samples.attempt(task, arm, None, task in killed, []) for task in tasks]
        for arm, killed in killed_by_arm.items()
    }
    manifest = samples.manifest("data-tasks", tasks)
    manifest.machines[0].limits["memory"].enforced = True
    return Report(
        kind=kind,
        name="data-tasks",
        tasks=tasks,
        attempts=[attempt for attempts in by_arm.values() for attempt in attempts],
        scores={arm: samples.score(attempts) for arm, attempts in by_arm.items()},
        manifest=manifest,
        **fields,
    )


def rerun():
    cost = Cost(total=12.2917, cpu_hour=0.025, gib_hour=0.0075, basis="CPU time as used.")
    report = _fresh("rerun", {"fresh": ["train"]}, machine_cost=cost)
    report.fresh_score = report.scores["fresh"]
    report.manifest.machines[0].limits["cpus"] = Limit(asked=2, enforced=False, detail="No cgroup.")
    report.attempts[0].refused_hosts = ["pypi.example:443"]
    report.earlier = Earlier(
        run="first",
        date="2026-01-02T00:00:00Z",
        scores=samples.clean().scores,
        compared_arm="reused-forward",
        fresh_minus_earlier=difference(-0.25, 0.5),
        drift=["The model was small, and is now large."],
    )
    return report


def sweep():
    def level(arm, headroom, infra_rate, gap):
        limits = {"memory": Limit(asked=headroom * 2**30, enforced=True)} if headroom else {}
        return SweepLevel(arm=arm, headroom=headroom, limits=limits, infra_rate=infra_rate, minus_first=gap)

    levels = [
        level("1x", 1, 0.5, None),
        level("uncapped", None, 0, difference(0.5, 0.6)),
        level("3x", 3, 0.25, difference(0.25, 0.5)),
    ]
    flips = [
        SweepFlip(task="lint", pass_rates={"1x": 0, "uncapped": 1, "3x": 1}),
        SweepFlip(task="train", pass_rates={"1x": 0, "uncapped": 1, "3x": 0}),
    ]
    killed = {"1x": ["lint", "train"], "uncapped": [], "3x": ["train"]}
    return _fresh("sweep", killed, sweep=Sweep(levels=levels, flips=flips))


def certified():
    report = samples.clean()
    report.kind, report.verdict = "certify", "certified"
    report.checks = [
        Check(name=name, status="pass", summary=f"Nothing is wrong with {name}.", evidence=["Seen 5 times."])
        for name in get_args(document.CheckName)
    ]
    report.channels = CHANNELS[:1]
    report.manifest.machines[0].limits["memory"].enforced = True
    report.certificate = Certificate(
        digest=f"sha256:{'5e' * 32}", parts={"suite": "a1" * 32}, settings={"trials": 5}, reference_trials=5
    )
    return report


def refused():
    report = certified()
    report.verdict, report.channels = "refused", CHANNELS
    report.checks[2] = Check(
        name="reference",
        status="fail",
        tasks=["parse"],
        summary="A solution is broken.",
        evidence=["parse passed 0 of 5."],
        remedies=["Mend the solution."],
        warnings=["Five trials prove little."],
        waived={"lint": "Known to be flaky."},
    )
    report.checks[1] = Check(name="order", status="unknown", summary="The budget ended.")
    report.certificate.tasks_at_risk, report.certificate.points_at_risk = ["parse"], 100 / 3
    report.manifest.waivers = {"lint": {"reference": "Known to be flaky."}}
    report.manifest.excluded, report.manifest.not_audited = {"gpu": "Needs a GPU."}, {"db": "Two services."}
    return report


def _table(folder, name, rows):
    path = Path(folder, name)
    path.write_text("task,trial,pass,cause,tokens\n" + "\n".join(rows))
    return path


def score():
    rows = [f"task-{n},{k},{int(n > 9)},{'oom' * (n == 0)},500" for n in range(40) for k in range(2)]
    with tempfile.TemporaryDirectory() as folder:
        report = score_results(_table(folder, "nightly.csv", rows))
    report.harness = HarnessFigure(
        rate=0.9, rule="It drops crashes.", trials=78, recomputed=0.9, other_rates={"completed": 0.95}
    )
    report.retries, report.pass_rate_after_retries = 2, 0.775
    report.arms, report.warnings = ["large-model"], ["The run was cancelled."]
    return report


def canary_score():
    return score().model_copy(update={"channels": CHANNELS})


def comparison():
    with tempfile.TemporaryDirectory() as folder:
        a = _table(folder, "a.csv", ["parse,0,1,,", "lint,0,1,,", "only-a,0,0,oom,"])
        report = compare_results(a, _table(folder, "b.csv", ["parse,0,1,,", "lint,0,0,,"]))
    report.setup_differences = [SetupDifference(name="model", a="large", b=None)]
    return report


def interrupted(sample):
    return sample().model_copy(
        update={"complete": False, "verdict": "inconclusive", "checks": [], "certificate": None}
    )


ALL = [
    samples.contaminated,
    samples.with_contacts,
    samples.inconclusive,
    rerun,
    sweep,
    refused,
    score,
    canary_score,
    comparison,
]

_FIXED_WORDS = {
    *(word for words in (document.Cause, document.CheckName, Winner) for word in get_args(words)),
    *(word for words in (document.Effect, leftovers.Kind, document.Verdict) for word in get_args(words)),
}


def with_markup(value, annotation=None):
    """A copy in which every free text, in any field, ends in markup and escape sequences."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.items()
        return value.model_copy(
            update={name: with_markup(getattr(value, name), field.annotation) for name, field in fields}
        )
    if isinstance(value, dict):
        return {with_markup(key): with_markup(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_markup(item) for item in value]
    if not isinstance(value, str) or value in (*_FIXED_WORDS, *get_args(annotation)):
        return value
    return value if re.fullmatch(r"F\d+", value) else f"{value}{samples.HOSTILE} `{samples.HOSTILE}`"
