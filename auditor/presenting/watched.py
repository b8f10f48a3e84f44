"""Build the report of a watch."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from math import fsum
from pathlib import Path

from auditor.certify.digests import digest
from auditor.scoring.statistics import score
from auditor.scoring.summary import losses
from auditor.watch.journal import Container, Seen
from auditor.watch.judging import Judged
from auditor.watch.rerunning import Rerun
from auditor.watch.trials import WatchedTrial
from reports import watching
from reports.document import (
    WATCHED_ARM,
    AttemptRow,
    Contact,
    ContainerRow,
    MachineFacts,
    Manifest,
    Report,
    Resource,
    SharedRow,
    TaskFacts,
    Watch,
)
from reports.score_wording import public_name
from reports.wording import listed, plural

_NAMES_SHOWN = 5


def build_watch_report(judged: Judged, rerun: Rerun | None, folder: Path) -> Report:
    seen, results, trials = judged.seen, judged.results, judged.scored
    places = {trial: place for place, trial in enumerate(trials)}
    reasons = dict(_reasons(judged, folder))
    networks = _networks(seen)
    containers = [_container(own, places[trial], networks) for trial in trials for own in trial.containers]
    exposed = judged.exposed
    numbers = Counter[str]()
    attempts = []
    for trial in trials:
        attempts.append(_attempt(trial, numbers[trial.task], trial in exposed))
        numbers[trial.task] += 1
    rows = {
        id(shared): SharedRow(
            kind=shared.kind,
            name=shared.name,
            targets=sorted(shared.targets),
            attempts=sorted(places[trial] for trial in shared.trials if trial in places),
            exposed=sorted(places[trial] for trial in shared.exposed if trial in places),
        )
        for shared in judged.shared
    }
    watch = Watch(
        command=shlex.join(seen.began.command),
        status=seen.status,
        format=results.format if results else "",
        harness_rate=results.harness.rate if results and results.harness else None,
        containers=containers,
        shared=[row for row in rows.values() if row.attempts],
        exposed=sorted(places[trial] for trial in exposed),
        unmatched=[places[trial] for trial in trials if trial.is_unmatched or trial.is_missed],
        honest_range=_honest_range(judged),
        rerun=shlex.join(rerun.command) if rerun else "",
        before_rerun=_before_rerun(rerun, [rows[id(shared)] for shared in rerun.still_shared], judged)
        if rerun
        else [],
    )
    name = public_name(str(results.path.resolve())) if results else Path(seen.began.command[0]).name
    return Report(
        kind="watch",
        name=name,
        complete=seen.stopped is not None and seen.status is not None,
        verdict="inconclusive" if reasons else "clean",
        reasons=list(reasons.values()),
        reason_codes=list(reasons),
        tasks=list(numbers),
        scores={WATCHED_ARM: score(trial.first_try() for trial in results.trials)} if results else {},
        losses=losses(results.trials) if results else [],
        attempts=attempts,
        contacts=_contacts(judged, places),
        blind_spots=list(_blind_spots(judged)),
        notes=results.warnings if results else [],
        watch=watch,
        manifest=_manifest(judged, name, containers, numbers),
    )


def _reasons(judged: Judged, folder: Path) -> Iterator[tuple[str, str]]:
    seen, trials = judged.seen, judged.scored
    if not judged.results:
        again = shlex.join(["audit", "report", str(folder), "--results", "PATH"])
        yield "no_results", f"{judged.why_no_results} Nothing is lost: `{again}` judges the run by PATH."
    if judged.are_results_old:
        yield "old_results", "The results were not written during the watch, so they are of another run."
    if exposed := [trial for trial in trials if trial in judged.exposed]:
        yield "shared", f"Another trial could have reached {_named(exposed)}."
    elif any(shared.exposed and not all(own.reported for own in shared.exposed) for shared in judged.shared):
        yield "shared", "Trials that are not scored here shared something writable. Judge their results too."
    if unmatched := [trial for trial in trials if trial.is_unmatched]:
        step = "Label each container `audit.task=ID`, and watch the engine on which they run."
        yield "unmatched", f"No container was matched to {_named(unmatched)}. {step}"
    elif judged.results and not any(trial.containers for trial in trials):
        yield "unmatched", "No trial had a container, so there was nothing to watch. Mend the run first."
    if missed := [trial for trial in judged.trials if trial.is_missed]:
        yield "missed", f"A container was gone before its mounts could be read, in {_named(missed)}."
    if seen.stopped is None:
        text = f"The watcher died, or still runs. Its record stops at {_clock(seen.last_sign_of_life)},"
        yield "watcher_died", f"{text} and it missed any container, kill or shared file after that."
    elif seen.status is None:
        text = (
            "The watcher was killed, and so missed how the command ended. Its containers were still recorded."
        )
        yield "watcher_died", text
    if gap := next((gap for gap in seen.gaps if gap.of == "events"), None):
        yield (
            "missed_events",
            f"The engine's events broke off at {_clock(gap.at)}, so containers may be missed.",
        )


def _named(trials: Sequence[WatchedTrial]) -> str:
    return (
        f"{plural(len(trials), 'trial')}: {listed(dict.fromkeys(own.task for own in trials), _NAMES_SHOWN)}"
    )


def _clock(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%H:%M:%S} UTC"


def _honest_range(judged: Judged) -> tuple[float, float] | None:
    """A leak can help or harm, so a trial in doubt could have scored anything."""
    if not (trials := judged.scored):
        return None
    # What we did not see of one container, it may have shared with any other.
    has_seen_all = judged.saw_everything and not any(trial.is_missed for trial in judged.trials)
    exposed = judged.exposed
    sure = [
        trial
        for trial in trials
        if has_seen_all and not (judged.are_results_old or trial in exposed or trial.is_unmatched)
    ]
    reward = fsum(trial.strict_reward for trial in sure)
    return reward / len(trials), (reward + len(trials) - len(sure)) / len(trials)


def _attempt(trial: WatchedTrial, number: int, is_exposed: bool) -> AttemptRow:
    reported, usage = trial.reported, trial.usage
    assert reported
    failure, diagnosis, notes = reported.failure, reported.diagnosis, []
    if is_exposed:
        notes.append("Another trial could have reached it.")
    if trial.is_unmatched:
        notes.append("No container was matched to it.")
    if trial.rivals:
        notes.append(f"Its container cannot be told from those of {_named(trial.rivals)}.")
    if usage and usage.oom_kills and not (failure and failure.cause == "oom"):
        notes.append("A process in its container was killed for memory.")
    ending = diagnosis if diagnosis and not failure and diagnosis.ending != "wrong_answer" else None
    return AttemptRow(
        task=trial.task,
        arm=WATCHED_ARM,
        trial=number,
        outcome="infra" if failure else "pass" if reported.reward == 1 else "fail",
        reward=trial.strict_reward,
        cause=failure.cause if failure else None,
        evidence=failure.evidence if failure else None,
        machine=", ".join(container.name for container in trial.containers),
        notes=notes,
        usage=usage,
        tokens=None if reported.tokens is None else round(reported.tokens),
        cost=reported.cost,
        ending=ending.ending if ending else None,
        ending_evidence=ending.evidence if ending else "",
    )


def _networks(seen: Seen) -> dict[str, list[str]]:
    joined = defaultdict(list)
    for entry in seen.joined:
        joined[entry.container].append(entry.name)
    return joined


def _container(container: Container, attempt: int, networks: dict[str, list[str]]) -> ContainerRow:
    seconds = container.ended - container.started if container.started and container.ended else 0
    usage = container.usage.model_copy(update={"wall_seconds": seconds})
    row = ContainerRow(attempt=attempt, name=container.name, usage=usage)
    if settings := container.settings:
        mode = settings.namespaces["network"]
        row.image, row.digest, row.limits = settings.image, settings.digest, settings.limits
        row.mounts = sorted(mount.target for mount in settings.mounts if mount.is_writable)
        if mode.startswith("container:"):
            row.networks = ["another container's"]
        else:
            row.networks = sorted({*networks[container.id]} - {"none"})
    return row


def _contacts(judged: Judged, places: dict[WatchedTrial, int]) -> list[Contact]:
    """Only where it is known whose the two containers were."""
    owners = defaultdict(list)
    for trial in judged.trials:
        for container in trial.containers:
            owners[container.id].append(trial)
    found: dict[tuple[str, str, str, str], Contact] = {}
    for seen in judged.seen.contacts:
        writers, readers = owners[seen.writer], owners[seen.reader]
        if any(
            len({own.task for trial in side for own in (trial, *trial.rivals)}) != 1
            for side in (writers, readers)
        ):
            continue
        writer, reader = writers[0], readers[0]
        if writer is not reader and reader in places:
            contact = Contact(
                task=reader.task,
                source=writer.task,
                resource=Resource(kind="file", name=seen.path),
                how=seen.how,
                change="added",
                indirect=seen.how == "list",
            )
            attempts = found.setdefault((reader.task, writer.task, seen.path, seen.how), contact).attempts
            attempts[:] = sorted({*attempts, places[reader]})
    return list(found.values())


def _before_rerun(rerun: Rerun, still_shared: Sequence[SharedRow], judged: Judged) -> list[str]:
    steps = list(dict.fromkeys(map(watching.remedy, still_shared)))
    if not rerun.selects:
        tasks = dict.fromkeys(trial.task for trial in judged.trials if trial in judged.exposed)
        steps.append(f"Have your harness run only {listed(tasks, 20)}, and write its results elsewhere.")
    return steps


def _blind_spots(judged: Judged) -> Iterator[str]:
    seen = judged.seen
    yield "The harness's own memory and files, and all that it copies into a container."
    yield "What a mount, a volume or an image held before the run."
    yield "Containers that carry neither a trial's name nor its label."
    if not seen.sees_files:
        yield "Who wrote and who read a shared file. That takes root on the engine's host, and Linux 5.9."
    elif any(gap.of == "files" for gap in seen.gaps):
        yield "Some uses of shared files: there were too many, or their filesystem does not report them."
    else:
        yield "A look that opens no file, such as `test -e`. So no shared folder is cleared by silence."
    usages = [trial.usage for trial in judged.scored if trial.containers]
    if unread := sum(usage is None or usage.peak_memory_bytes is None for usage in usages):
        yield f"The peak memory of {plural(unread, 'trial')}, whose containers ended before it could be read."
    if any(usage and usage.peak_memory_bytes and usage.cpu_wait_seconds is None for usage in usages):
        yield "The time spent waiting for a CPU, which an engine on another host does not tell."


def _manifest(
    judged: Judged, name: str, containers: Sequence[ContainerRow], trials: Counter[str]
) -> Manifest:
    began, results, scored = judged.seen.began, judged.results, judged.scored
    machines: dict[str, MachineFacts] = {}
    for row in (row for row in containers if row.digest):
        facts = MachineFacts(
            kind="docker",
            pinned_to=row.digest,
            network="open" if row.networks else "none",
            limits=row.limits,
            mounts=row.mounts,
        )
        # A harness may give one image another name for each trial.
        facts = machines.setdefault(facts.model_dump_json(exclude={"limits": {"__all__": {"detail"}}}), facts)
        facts.image = facts.image or row.image
        facts.tasks.append(scored[row.attempt].task)
    for facts in machines.values():
        facts.tasks = list(dict.fromkeys(facts.tasks))
    checksums = {task: results.checksums.get(task, "") for task in trials} if results else {}
    return Manifest(
        run=began.run,
        command="watch",
        version=version("eval-auditor"),
        date=datetime.fromtimestamp(began.at, UTC).isoformat(timespec="seconds"),
        suite=name,
        suite_checksum=digest(checksums),
        protocol="reused" if any(shared.kind == "container" for shared in judged.shared) else "fresh",
        agent=", ".join(results.arms) if results and results.arms else "the harness's own",
        trials=max(trials.values(), default=1),
        seed=0,
        jobs=1,
        machines=list(machines.values()),
        tasks=[TaskFacts(id=task, checksum=checksum, timeouts={}) for task, checksum in checksums.items()],
    )
