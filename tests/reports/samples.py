"""Reports to render: small literal ones, and generated ones of any size."""

from reports.causes import group_by_cause
from reports.document import (
    AttemptRow,
    Contact,
    Count,
    Finding,
    Hunt,
    LeakCause,
    LeftoverRow,
    LeftoverSpan,
    Limit,
    MachineFacts,
    Manifest,
    PairedDifference,
    Report,
    Resource,
    Score,
    TaskFacts,
    Timeline,
    Unjudged,
    Usage,
)
from reports.finding_wording import cause_summary

ARMS = ["reused-forward", "reused-reversed", "fresh-forward", "fresh-reversed"]
HOSTILE = "</script><img src=x onerror=alert(1)>\"'&amp;[bold]:smile:\\N{{7*7}}\x1b[2J\u202e\udcff\n"
HOSTILE_SHOWN = "</script><img src=x onerror=alert(1)>\"'&amp;[bold]:smile:\\N{{7*7}}\\x1b[2J\\u202e\\xff\\n"


def resource(key):
    kind, _, name = key.partition(":")
    return Resource(kind=kind, name=name)


def leftover(key, *sources, change="added", **fields):
    return LeftoverRow(**resource(key).model_dump(), change=change, sources=list(sources), **fields)


def finding(number, sources, carriers, target, effect="false_fail", **fields):
    always, never = Count(passes=6, trials=6, mean_reward=1), Count(passes=0, trials=6, mean_reward=0)
    fails = effect == "false_fail"
    after, left = " and ".join(sources) or "the reset", " and ".join(carriers) or "something unseen"
    defaults = {
        "id": f"F{number}",
        "status": "confirmed",
        "resources": [resource(key) for key in carriers],
        "survives_fresh": False,
        "after_sources": never if fails else always,
        "alone": always if fails else never,
        "summary": f"{target} {'fails' if fails else 'passes'} only after {after}, which left {left}.",
        "remedy": f"Have the reset remove {left}, or give each task a new machine.",
        "replay": f"audit replay audit-runs/example F{number}",
    }
    return Finding(sources=sources, target=target, effect=effect, **defaults | fields)


def causes(findings):
    return [
        LeakCause(
            findings=[found.id for found in group], remedy=group[0].remedy, summary=cause_summary(group)
        )
        for group in group_by_cause(findings)
    ]


def contact(task, how, key, source, *attempts, **fields):
    fields = {"phase": "agent", "change": "added", "attempts": list(attempts)} | fields
    return Contact(task=task, source=source, resource=resource(key), how=how, **fields)


def score(attempts):
    rate = sum(attempt.reward for attempt in attempts) / len(attempts)
    infra = sum(attempt.outcome == "infra" for attempt in attempts)
    spread = 0.8 / len(attempts) ** 0.5
    return Score(
        tasks=len(attempts),
        trials=len(attempts),
        infra=infra,
        pass_rate=rate,
        pass_rate_dropping_infra=rate * len(attempts) / (len(attempts) - infra),
        half_width=spread,
        naive_half_width=spread,
        interval=(max(0, rate - spread), min(1, rate + spread)),
        infra_by_cause={"oom": infra} if infra else {},
    )


def manifest(name, tasks):
    limits = {"memory": Limit(asked=4 * 2**30, enforced=False, detail="no cgroup is delegated")}
    machine = MachineFacts(kind="local", pinned_to="9f2c41d07a", host="Debian 12, Linux 6.1", limits=limits)
    return Manifest(
        run="example",
        command="audit order suite.toml",
        version="0.1.0",
        date="2026-03-14T09:26:53Z",
        suite=name,
        suite_checksum="5d41402abc4b2a76b9719d911017c592",
        protocol="reused",
        agent="oracle",
        trials=1,
        seed=7,
        jobs=2,
        machines=[machine],
        tasks=[
            TaskFacts(id=task, checksum=f"{n:064x}", timeouts={"agent": 600, "test": None})
            for n, task in enumerate(tasks)
        ],
    )


def audited(name, tasks, findings=(), leftovers=(), killed=(), **fields):
    """Findings bite in reused-forward, and the `killed` tasks run out of memory everywhere."""
    effects = {finding.target: finding.effect for finding in findings}
    left = {task: [] for task in tasks}
    for index, item in enumerate(leftovers):
        for source in item.sources:
            left[source].append(index)
    attempts, timelines, scores = [], [], {}
    for arm in [*ARMS, "hunt"]:
        order = tasks[::-1] if arm.endswith("reversed") else tasks
        ran = [attempt(task, arm, effects.get(task), task in killed, left[task]) for task in order]
        if arm.startswith("reused"):
            stays = [
                LeftoverSpan(leftover=index, left_at=at)
                for at, task in enumerate(order)
                for index in left[task]
            ]
            indexes = list(range(len(attempts), len(attempts) + len(ran)))
            timelines.append(Timeline(machine=f"m-{arm}", arm=arm, trial=0, attempts=indexes, stays=stays))
        if arm in ARMS:
            scores[arm] = score(ran)
        attempts += ran
    confirmed = {finding.target for finding in findings if finding.status == "confirmed"}
    gap = scores["reused-forward"].pass_rate - scores["fresh-forward"].pass_rate
    exposures = len(tasks) * len(leftovers)
    defaults = {
        "verdict": "contaminated" if confirmed else "clean",
        "executions": len(attempts),
        "points_at_stake": 100 * len(confirmed) / len(tasks),
        "coverage": 1.0,
        "hunt": Hunt(exposures=exposures, tested=exposures, rounds=1, stopped="Every combination was tried."),
        "fresh_score": scores["fresh-forward"],
        "reused_minus_fresh": PairedDifference(
            difference=gap, half_width=0.05, interval=(gap - 0.05, gap + 0.05), tasks=len(tasks)
        ),
        "blind_spots": ["Leftovers that cancel each other.", "State kept by remote services."],
        "manifest": manifest(name, tasks),
    }
    return Report(
        name=name,
        tasks=tasks,
        findings=list(findings),
        causes=causes(findings),
        leftovers=list(leftovers),
        attempts=attempts,
        timelines=timelines,
        scores=scores,
        **defaults | fields,
    )


def attempt(task, arm, effect, killed, leftovers):
    passes = (effect == "false_pass") == (arm in ("reused-forward", "hunt")) if effect else True
    outcome = "infra" if killed else "pass" if passes else "fail"
    return AttemptRow(
        task=task,
        arm=arm,
        trial=0,
        outcome=outcome,
        reward=outcome == "pass",
        cause="oom" if killed else None,
        evidence="memory.events counted 1 kill" if killed else None,
        machine=f"m-{arm}",
        usage=Usage(wall_seconds=1.5312, cpu_seconds=0.8123, peak_memory_bytes=48 * 2**20, oom_kills=killed),
        leftovers=leftovers,
    )


def contaminated():
    tasks = ["installs-and-serves", "needs-package", "binds-8000", "cleans-up", "trains-model", "coin-toss"]
    report = audited(
        "web-tasks",
        tasks,
        [
            finding(1, tasks[:1], ["port:tcp:8000"], "binds-8000"),
            finding(2, tasks[:1], ["package:pip:greeter"], "needs-package", "false_pass"),
        ],
        [
            leftover("port:tcp:8000", tasks[0], change="listening", detail="python -m http.server 8000"),
            leftover("package:pip:greeter", tasks[0], change="installed", detail="1.0", files=9),
            leftover("file:/workspace/notes.txt", tasks[0]),
            leftover("file:/tmp/server.log", tasks[0], noise=True),
            leftover("file:/workspace/model.bin", "trains-model"),
        ],
        killed=["trains-model"],
        flaky=["coin-toss"],
    )
    report.timelines[0].stays[0].removed_at = 3
    return report


def clean():
    return audited("tidy-tasks", ["parse", "format", "lint"], leftovers=[leftover("file:/tmp/out", "parse")])


def with_contacts():
    """A sampled agent's. Attempts 0 to 2 are reused-forward, and 12 to 14 the hunt."""
    report = audited(
        "curious-agent",
        ["a", "b", "c"],
        [
            finding(1, ["a"], ["file:/cache"], "c"),
            finding(2, ["b"], [], "c", likely_carriers=[resource("port:tcp:6379")]),
        ],
        [leftover("file:/tmp/notes", "a"), leftover("file:/cache", "a")],
        contacts=[
            contact("b", "read", "file:/tmp/notes", "a", 1, 13),
            contact("c", "read", "file:/cache/index", "a", 2, phase="test"),
            contact("b", "read", "file:/app/__pycache__/x.pyc", "a", 1, noise=True),
            contact("a", "list", "file:/tmp/out", "b", 12, indirect=True),
            contact("a", "read", "file:/tmp/notes", "a", 12),
            contact("a", "read", "file:/etc/motd", "c", 12, change="removed"),
            contact("a", "exec", "file:/bin/tool", "b"),
        ],
    )
    report.manifest.agent = "./agent"
    return report


def inconclusive():
    return audited(
        "half-done",
        ["parse", "format", "lint"],
        [finding(1, [], [], "lint", status="suspected", summary="lint failed on a used machine.")],
        verdict="inconclusive",
        complete=False,
        coverage=0.42,
        hunt=Hunt(
            exposures=50, tested=21, rounds=1, awaiting_first_round=["lint"], stopped="The budget ran out."
        ),
        reasons=["The budget ended with 1 suspect still open."],
        unjudged=[Unjudged(task="format", reason="Its results alone vary.", trials_needed=12)],
        notes=["The suite has no reset."],
    )


def odd_shapes():
    """Every shape that a finding can have."""
    random_name = Resource(kind="file", name="/tmp/job-x81f", pattern="/tmp/job-*")
    return audited(
        "odd-shapes",
        ["a", "b", "c", "d", "e", "f", "g"],
        [
            finding(1, ["a", "b"], ["file:/a", "file:/b"], "c", also_left_by=["g"]),
            finding(2, [], ["file:/etc/hosts"], "d"),
            finding(3, ["c"], [], "e", "false_pass", survives_fresh=True),
            finding(4, ["f"], [], "f", resources=[random_name], proof="saved"),
            finding(5, [], [], "g", status="suspected"),
            finding(6, ["b"], ["file:/b"], "d"),
        ],
        [leftover("file:/a", "a", "g"), leftover("file:/b", "b"), leftover("file:/tmp/job-77ab", "f")],
    )


def hostile():
    source, target, carrier = f"source{HOSTILE}", f"target{HOSTILE}", f"file:/tmp/{HOSTILE}"
    report = audited(
        HOSTILE,
        [source, target],
        [finding(1, [source], [carrier], target, replay=HOSTILE, also_left_by=[target])],
        [leftover(carrier, source, detail=HOSTILE)],
        flaky=[source],
        unjudged=[Unjudged(task=source, reason=HOSTILE)],
        reasons=[HOSTILE],
        notes=[HOSTILE],
        blind_spots=[HOSTILE],
    )
    for attempt in report.attempts:
        attempt.output, attempt.evidence, attempt.notes = f"first line\n{HOSTILE}", HOSTILE, [HOSTILE]
    return report


def large(size, separate_leaks=50, victims=100):
    """The first task has many victims; each of the next few has one. Every task leaves residue."""
    tasks = [f"tests/test_module_{n // 20}.py::test_case_{n:04}" for n in range(size)]
    leaks = [(tasks[0], "file:/root/.config/tool/settings.toml")] * victims
    leaks += [(tasks[n + 1], f"file:/workspace/state/{n}.sqlite") for n in range(separate_leaks)]
    findings = [
        finding(n + 1, [source], [key], tasks[-n - 1], "false_fail" if n < victims or n % 3 else "false_pass")
        for n, (source, key) in enumerate(leaks)
    ]
    leftovers = [leftover(key, source) for source, key in dict.fromkeys(leaks)]
    for n, task in enumerate(tasks):
        leftovers.append(leftover(f"file:/workspace/out/result-{n}.json", task))
        leftovers += [leftover(f"file:/tmp/logs/case-{n}-{k}.log", task, noise=True) for k in range(3)]
    return audited("big-suite", tasks, findings, leftovers, killed=tasks[60:65], flaky=tasks[70:85])
