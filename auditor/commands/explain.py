"""`audit explain`: why a task scored as it did. Resource kills first, then inherited state, then noise.

It shows file contents and task output, so it goes to the terminal only.
"""

import difflib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, get_args

from auditor.commands.explain_results import Section, overview
from auditor.commands.explain_state import state_differences
from auditor.commands.stored import open_record
from auditor.errors import InputError
from auditor.model.lanes import Attempt, Lane, Remove
from auditor.order.arms import ALONE, PROOF_ARMS
from auditor.order.evidence import presence
from auditor.presenting.boundary import Boundary
from auditor.presenting.building import build_report
from auditor.presenting.contacts import rank
from auditor.presenting.findings import findings_of
from auditor.presenting.replays import replays_of
from auditor.presenting.task_names import task_named
from auditor.record.masking import Masker
from auditor.record.store import Record
from auditor.scoring.readers import read_results
from auditor.scoring.results import Selection
from probes.kinds import PROBES
from probes.leftovers import Leftover
from reports import contacts, endings, evidence, replays, wording
from reports.document import CONDITIONS_ARM, Cause, Report

_MOST_LEFTOVERS, _MOST_DIFFS, _MOST_DIFF_LINES, _LARGEST_TEXT = 15, 5, 40, 256 << 10
_OUTSIDE_CODES = {"outside_state", "stays_changed", "used_machines", "slowed"}


class _PlacedAttempt(NamedTuple):
    """An attempt, and who left what on its machine."""

    attempt: Attempt
    inherited: list[tuple[str, Leftover]]
    is_alone: bool
    lane: Lane
    earlier: list[Attempt]
    """Those of its lane that it could meet."""


def explain(run: str | Path, task: str | None) -> list[Section]:
    with open_record(run) as record:
        mask = Boundary.of_record(record).text
        sections = _sections(record, str(run), task, mask)
    return [Section(mask(title), list(map(mask, lines))) for title, lines in sections]


def _sections(record: Record, run: str, task: str | None, mask: Callable[[str], str]) -> list[Section]:
    report = build_report(record)
    if task is None:
        is_scored = report.kind == "rerun" and (record.folder / "report.json").exists()
        return [
            *(overview(read_results(record.folder, Selection())) if is_scored else ()),
            _overview(report, run, mask),
        ]
    task = task_named(task, report.tasks)
    if task not in report.tasks:
        task = next((finding.target for finding in report.findings if finding.id == task), task)
    if task not in report.tasks:
        near = difflib.get_close_matches(task, report.tasks, n=1)
        near += [name for name in report.tasks if task in name]
        hint = (
            f"Did you mean {mask(near[0])!r}?"
            if near
            else f"`audit explain {run}` lists the surprising ones."
        )
        raise InputError(f"{run} has no task {task!r}. {hint}")
    return [section for section in _TaskExplanation(record, report, task).sections() if section.lines]


def _overview(report: Report, run: str, mask: Callable[[str], str]) -> Section:
    scored = [attempt for attempt in report.attempts if attempt.arm not in PROOF_ARMS]
    causes = {attempt.task: attempt.cause for attempt in scored if attempt.cause}
    suspected = {
        attempt.task: attempt.ending_evidence for attempt in scored if attempt.ending in get_args(Cause)
    }
    lines = [f"{task}: an infra failure. {endings.LABELS[cause]}." for task, cause in causes.items()]
    lines += [f"{task}: a suspected infrastructure failure ({why})" for task, why in suspected.items()]
    lines += [f"{replay.task}: {replays.cells(replay)[-1]}" for replay in replays.differing(report.replays)]
    lines += [f"{finding.target}: {finding.id}, {finding.summary}" for finding in report.findings]
    lines += [f"{task}: its results vary even alone" for task in report.flaky]
    told = {*report.flaky, *causes}
    lines += [f"{entry.task}: {entry.reason}" for entry in report.unjudged if entry.task not in told]
    if report.hunt and report.complete and report.manifest and report.manifest.agent == "oracle":
        rest = told | {entry.task for entry in report.unjudged}
        rest |= {attempt.task for attempt in report.attempts if attempt.outcome == "pass"}
        ran = dict.fromkeys(attempt.task for attempt in report.attempts)
        lines += [f"{task}: It never passed." for task in ran if task not in rest]
    read = {reading.attempt.task: reading.contacts[0] for reading in reversed(contacts.readings(report))}
    lines += [f"{task}: {contacts.clause(contact)}" for task, contact in reversed(read.items())]
    lines += report.reasons if not _OUTSIDE_CODES.isdisjoint(report.reason_codes) else []
    if not lines:
        return Section("No score is surprising", ["No task hit a limit, depended on another, or varied."])
    tasks = set(report.tasks)
    named = [task for line in lines if (task := line.partition(": ")[0]) in tasks]
    command = wording.explain_command(run, mask((named or report.tasks)[0]))
    return Section("Surprising scores", [*lines, f"For one task's attempts and output: {command}"])


def _is_alone(attempt: Attempt, place: int, lane: Lane) -> bool:
    if attempt.arm in (*PROOF_ARMS, CONDITIONS_ARM):
        return False
    if lane.has_forks:
        return not attempt.void and all(run.is_forked for run in lane.runs)
    return place == 0 and (lane.is_serial or (lane.by_harness and len(lane.runs) == 1 and not lane.offsets))


def _ending(attempt: Attempt) -> str:
    return f". {endings.LABELS[attempt.ending]}: {attempt.ending_evidence}" if attempt.ending else ""


def _result_line(own: _PlacedAttempt) -> str:
    attempt = own.attempt
    which = (
        own.lane.runs[0].conditions.in_words() if attempt.arm == CONDITIONS_ARM else f"trial {attempt.trial}"
    )
    return f"{attempt.arm}, {which}: {_result(attempt)}{_ending(attempt)}"


def _counted(lines: Iterable[str]) -> list[str]:
    return [line if count == 1 else f"{line} ({count} times)" for line, count in Counter(lines).items()]


class _TaskExplanation:
    def __init__(self, record: Record, report: Report, task: str) -> None:
        self._record, self._report, self._task = record, report, task
        suite = record.facts.suite
        self._masker = Masker.for_suite(suite)
        machine = next(entry.machine for entry in suite.tasks if entry.id == task)
        self._mounts = tuple(f"{mount}/" for mount in record.facts.manifest.machines[machine].mounts)
        originals = record.facts.originals
        self._originals = originals[machine] if originals else {}
        self._findings = [finding for finding in report.findings if finding.target == task]
        proved = [found for found in findings_of(record) if found.finding.target == task]
        self._carrier_keys = {leftover.key for found in proved for leftover in found.carriers}
        self._clean_states = [
            (found.finding, found.flip.state) for found in proved if found.flip.state is not None
        ][:_MOST_DIFFS]
        self._attempts = list(self._read_attempts())
        self._alone = [own.attempt for own in self._attempts if own.is_alone]
        self._usual_reward = fmean(attempt.reward for attempt in self._alone) if self._alone else 0

    def _read_attempts(self) -> Iterator[_PlacedAttempt]:
        for recorded in self._record.history.lanes:
            present: dict[str, tuple[str, Leftover]] = {}
            attempts = recorded.attempts
            # What such a lane's machine held is more, or less, than its attempts left.
            is_altered = recorded.lane.purpose == "restored" or any(
                isinstance(step, Remove) for step in recorded.lane.steps
            )
            for place, (attempt, (ended, left)) in enumerate(zip(attempts, presence(attempts), strict=True)):
                if attempt.task == self._task and not attempt.stand_in:
                    lane, inherited = recorded.lane, [] if is_altered else list(present.values())
                    earlier = [other for other in attempts[:place] if not other.is_forked]
                    yield _PlacedAttempt(attempt, inherited, _is_alone(attempt, place, lane), lane, earlier)
                for leftover in ended:
                    present.pop(leftover.key, None)
                if attempt.machine != attempts[min(place + 1, len(attempts) - 1)].machine:
                    left = list(filter(self._outlives_machine, left))
                present |= {leftover.key: (attempt.task, leftover) for leftover in left}

    def _outlives_machine(self, leftover: Leftover) -> bool:
        is_in_a_mount = bool(leftover.files) and leftover.files[0][0].startswith(self._mounts)
        return leftover.kind == "shared" or is_in_a_mount

    def _replay_lines(self) -> Iterator[str]:
        """With their output, since this goes only to the terminal."""
        if self._report.replays:
            attempts = [own.attempt for own in self._attempts]
            for replay in replays_of(self._record.facts.suite, attempts, include_output=True):
                yield f"{replay.recording}: {replays.cells(replay)[-1]}"
                yield from (f"  | {line}" for line in replays.excerpts(replay))

    def sections(self) -> Iterator[Section]:
        scored = [own for own in self._attempts if own.attempt.arm not in PROOF_ARMS]
        yield Section(self._task, _counted(map(_result_line, scored)))
        yield Section("Its recorded trials", list(self._replay_lines()))
        kills = self._kills([own.attempt for own in scored])
        yield Section("Resource kills, infrastructure and errors", _counted(kills))
        yield Section("Why it is not certified", list(self._problems()))
        yield Section("Findings", list(self._finding_lines()))
        yield from self._dirty_start()
        yield Section("What it looked at that a task left", self._contacts())
        # The attempt furthest from its results alone, and among those one from a real order.
        odd = max(
            (own for own in self._attempts if own.inherited),
            key=lambda own: (self._distance(own), own.attempt.arm not in PROOF_ARMS, len(own.inherited)),
            default=None,
        )
        yield from self._inheritance(odd)
        # In a list or an overlap nothing is probed, so an attempt there seems to have inherited nothing.
        furthest = max(self._attempts, key=self._distance, default=None)
        if furthest and self._distance(furthest) > (self._distance(odd) if odd else 0):
            odd = furthest
        yield from self._output(odd.attempt if odd else None)
        yield Section("Noise", [self._noise()])

    def _distance(self, own: _PlacedAttempt) -> float:
        """Of its reward from the task's mean reward alone."""
        return abs(own.attempt.reward - self._usual_reward)

    def _problems(self) -> Iterator[str]:
        for verdict in (verdict for verdict in self._report.task_verdicts if verdict.task == self._task):
            for problem in verdict.problems:
                yield f"{problem.check}: {problem.reason}"
                yield f"  {problem.remedy}"

    def _finding_lines(self) -> Iterator[str]:
        for finding in self._findings:
            yield f"{finding.id} ({finding.status}): {finding.summary}"
            yield f"  {evidence.evidence(finding)}. {finding.remedy}"
            yield f"  {finding.replay}"

    def _dirty_start(self) -> Iterator[Section]:
        for finding, clean in self._clean_states:
            dirty = [
                own
                for own in self._attempts
                if own.attempt.state not in (None, clean) and not own.lane.has_removal
            ]
            # After the fewest tasks, the least else differs.
            dirty.sort(
                key=lambda own: ([other.task for other in own.earlier] != finding.sequence, len(own.earlier))
            )
            before = self._record.get(clean)
            kept = ((own, state) for own in dirty if (state := self._record.get(own.attempt.state or "")))
            if before is None or (first := next(kept, None)) is None:
                why = "Not known: a state is kept only in a proof, and only up to 32 MiB."
                yield Section(f"How its state differs in {finding.id}", [why])
                continue
            sources = wording.listed(dict.fromkeys(other.task for other in first[0].earlier), 3)
            title = f"How its state differs: alone → {f'after {sources}' if sources else 'in a list'}"
            yield Section(title, state_differences(before, first[1], self._masker.text))

    @property
    def _meets_only_in_lists(self) -> bool:
        return not any(own.lane.is_serial and own.earlier for own in self._attempts) and any(
            own.lane.by_harness for own in self._attempts
        )

    def _inheritance(self, odd: _PlacedAttempt | None) -> Iterator[Section]:
        if odd is None:
            nothing = "Nothing: no earlier task's leftover was on any of its machines."
            if self._meets_only_in_lists:
                nothing = "Not known: nothing is probed between the tasks of a harness's list."
            yield Section("What it inherited", [nothing])
            return
        inherited = sorted(odd.inherited, key=lambda pair: pair[1].key not in self._carrier_keys)
        title = f"What it inherited in {odd.attempt.arm} ({_result(odd.attempt)})"
        yield Section(title, self._inherited(inherited))
        diffs = [
            lines for _, leftover in inherited[:_MOST_LEFTOVERS] if (lines := self._content_diff(leftover))
        ]
        yield Section("Inherited text files", [line for lines in diffs[:_MOST_DIFFS] for line in lines])
        for source, leftover in inherited:
            if leftover.kind == "shared" and leftover.state:
                yield self._shared_changes(source, leftover)

    def _noise(self) -> str:
        rewards = [attempt.reward for attempt in self._alone]
        if self._task not in self._report.flaky and len(set(rewards)) <= 1:
            attempts = wording.plural(len(rewards), "attempt")
            steady = f"Alone on a new machine it scored the same, in {attempts}."
            if len({attempt.state for attempt in self._alone} - {None}) > 1:
                return f"{steady} But its state varies even alone, so no dirty start could be seen."
            return steady
        is_outside = not _OUTSIDE_CODES.isdisjoint(set(self._report.reason_codes) - {"slowed"})
        why = ", but outside state may be the cause" if is_outside else ": it is flaky"
        return f"Its results vary even alone on a new machine{why}."

    def _contacts(self) -> list[str]:
        report = self._report
        traces = [own.attempt.trace for own in self._attempts if own.attempt.trace]
        if not traces or (self._meets_only_in_lists and not report.contacts):
            return (
                [] if report.hunt is None or self._meets_only_in_lists else ["Not known: it was not traced."]
            )
        rows = zip(report.contacts, contacts.findings_by_contact(report), strict=True)
        own = [(contact, findings) for contact, findings in rows if contact.task == self._task]
        own.sort(key=lambda row: (not row[1], rank(row[0])))
        shown = [(contact, findings) for contact, findings in own if not contact.noise][:_MOST_LEFTOVERS]
        lines = []
        for contact, findings in shown:
            arms = wording.listed(dict.fromkeys(report.attempts[place].arm for place in contact.attempts), 5)
            proved = "".join(f"  ← this carries the leak {finding.id}" for finding in findings)
            where = f", in {arms}" if arms else ". It looks there even when nothing has been left"
            lines.append(f"It {contacts.clause(contact)}{where}.{proved}")
        if rest := len(own) - len(shown):
            harmless = sum(contact.noise for contact, _ in own)
            lines.append(f"{wording.plural(rest, 'contact')} not shown, {harmless:,} of them harmless.")
        gaps = dict.fromkeys(trace.why_incomplete for trace in traces if not trace.is_complete)
        return [
            *(lines or ["Nothing that a task was seen to leave."]),
            *(f"A trace is incomplete. {gap}" for gap in gaps),
        ]

    def _kills(self, attempts: list[Attempt]) -> list[str]:
        lines, peaks = [], []
        for attempt in attempts:
            lines += [f"{attempt.arm}: {text}" for text in (attempt.evidence, *attempt.notes) if text]
            if attempt.usage and attempt.usage.peak_memory_bytes:
                peaks.append(attempt.usage.peak_memory_bytes)
        peak = f" Peak memory: {max(peaks) / (1 << 20):,.0f} MiB." if peaks else ""
        return (
            [*lines, peak.strip()] if lines else [f"None: no kill, timeout or infrastructure failure.{peak}"]
        )

    def _inherited(self, inherited: list[tuple[str, Leftover]]) -> list[str]:
        lines = []
        for source, leftover in inherited[:_MOST_LEFTOVERS]:
            deed = PROBES[leftover.kind].describe(leftover, self._record.shown[leftover.id].name)
            mark = "  ← this carries the leak" if leftover.key in self._carrier_keys else ""
            lines.append(f"{source} {deed}{mark}")
        if len(inherited) > _MOST_LEFTOVERS:
            lines.append(f"and {len(inherited) - _MOST_LEFTOVERS:,} more")
        return lines

    def _shared_changes(self, source: str, leftover: Leftover) -> Section:
        changes = (self._record.get(leftover.state[0]) or b"").decode(errors="replace")
        title = f"How {self._record.shown[leftover.id].name} differed from its start, after {source}"
        return Section(title, _clipped(self._masker.text(changes).splitlines()))

    def _content_diff(self, leftover: Leftover) -> list[str]:
        if leftover.kind != "file":
            return []
        entry, name = leftover.files[0][1], self._record.shown[leftover.id].name
        before = self._record.get(self._originals.get(leftover.name, "")) or b""
        after = self._record.get(entry.content) if entry and entry.size else b""
        if after is None or b"\0" in before + after or len(before + after) > _LARGEST_TEXT:
            return []
        if leftover.change == "mode" and not before:
            return []
        texts = [self._masker.text(data.decode(errors="replace")) for data in (before, after)]
        return _diff(texts, f"{name} on a new machine", f"{name} as inherited")

    def _output(self, odd: Attempt | None) -> Iterator[Section]:
        if not self._alone:
            return
        odd = odd or self._alone[-1]
        fresh = max(self._alone, key=lambda attempt: abs(attempt.reward - odd.reward))
        texts = [self._record.output(attempt.id) for attempt in (fresh, odd)]
        label = ALONE if odd in self._alone else odd.arm
        lines = _diff(texts, f"{ALONE} ({fresh.outcome})", f"{label} ({odd.outcome})")
        if lines or odd not in self._alone:
            yield Section("Output against its fresh run", lines or ["It is the same."])
        if not lines and odd.outcome != "pass":
            yield Section("How its output ends", texts[1].splitlines()[-_MOST_DIFF_LINES:])


def _result(attempt: Attempt) -> str:
    detail = attempt.cause or (f"reward {attempt.reward:g}" if 0 < attempt.reward < 1 else "")
    return f"{attempt.outcome} ({detail})" if detail else attempt.outcome


def _diff(texts: list[str], old_name: str, new_name: str) -> list[str]:
    old, new = map(str.splitlines, texts)
    return _clipped(list(difflib.unified_diff(old, new, old_name, new_name, n=2, lineterm="")))


def _clipped(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_DIFF_LINES:
        return lines
    return [*lines[:_MOST_DIFF_LINES], f"… {len(lines) - _MOST_DIFF_LINES:,} more lines"]
