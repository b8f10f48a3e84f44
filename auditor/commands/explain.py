"""`audit explain`: why a task scored as it did. Resource kills first, then inherited state, then noise.

It shows file contents and task output, so it goes to the terminal only.
"""

import difflib
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, get_args

from auditor.commands.explain_results import Section, overview
from auditor.commands.stored import open_record
from auditor.errors import InputError
from auditor.model.lanes import Attempt, Remove
from auditor.order.arms import ALONE, PROOF_ARMS
from auditor.order.evidence import presence
from auditor.presenting.boundary import Boundary
from auditor.presenting.building import build_report
from auditor.presenting.contacts import rank
from auditor.presenting.findings import findings_of
from auditor.presenting.task_names import task_named
from auditor.record.masking import Masker
from auditor.record.store import Record
from auditor.scoring.readers import read_results
from auditor.scoring.results import Selection
from probes.kinds import PROBES
from probes.leftovers import Leftover
from reports import contacts, endings, finding_wording, replays, wording
from reports.document import Cause, Report

_MOST_LEFTOVERS, _MOST_DIFFS, _MOST_DIFF_LINES, _LARGEST_TEXT = 15, 5, 40, 256 << 10
_OUTSIDE_CODES = {"outside_state", "stays_changed", "used_machines", "slowed"}


class _Sitting(NamedTuple):
    """An attempt, and who left what on its machine."""

    attempt: Attempt
    inherited: list[tuple[str, Leftover]]
    is_alone: bool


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
        task = next((it.target for it in report.findings if it.id == task), task)
    if task not in report.tasks:
        near = difflib.get_close_matches(task, report.tasks, n=1) or [it for it in report.tasks if task in it]
        hint = (
            f"Did you mean {mask(near[0])!r}?"
            if near
            else f"`audit explain {run}` lists the surprising ones."
        )
        raise InputError(f"{run} has no task {task!r}. {hint}")
    return [section for section in _Story(record, report, task).sections() if section.lines]


def _overview(report: Report, run: str, mask: Callable[[str], str]) -> Section:
    lines = []
    causes = {it.task: it.cause for it in report.attempts if it.cause and it.arm not in PROOF_ARMS}
    lines += [f"{task}: an infrastructure failure ({cause})" for task, cause in causes.items()]
    suspected = {
        it.task: it for it in report.attempts if it.ending in get_args(Cause) and it.arm not in PROOF_ARMS
    }
    lines += [
        f"{task}: a suspected infrastructure failure ({it.ending_evidence})" for task, it in suspected.items()
    ]
    lines += [f"{it.task}: {replays.cells(it)[-1]}" for it in replays.differing(report.replays)]
    lines += [f"{finding.target}: {finding.id}, {finding.summary}" for finding in report.findings]
    lines += [f"{task}: its results vary even alone" for task in report.flaky]
    lines += [f"{it.task}: {it.reason}" for it in report.unjudged if it.task not in {*report.flaky, *causes}]
    if report.hunt and report.complete and report.manifest and report.manifest.agent == "oracle":
        rest = {*causes, *report.flaky, *(it.task for it in report.unjudged)}
        rest |= {it.task for it in report.attempts if it.outcome == "pass"}
        ran = dict.fromkeys(it.task for it in report.attempts)
        lines += [f"{task}: Its solution never passed." for task in ran if task not in rest]
    read = {it.attempt.task: it.contacts[0] for it in reversed(contacts.readings(report))}
    lines += [f"{task}: {contacts.clause(it)}" for task, it in reversed(read.items())]
    lines += report.reasons if not _OUTSIDE_CODES.isdisjoint(report.reason_codes) else []
    if not lines:
        return Section("No score is surprising", ["No task hit a limit, depended on another, or varied."])
    tasks = set(report.tasks)
    named = [it for line in lines if (it := line.partition(": ")[0]) in tasks]
    command = wording.explain_command(run, mask((named or report.tasks)[0]))
    return Section("Surprising scores", [*lines, f"For one task's attempts and output: {command}"])


def _ending(attempt: Attempt) -> str:
    return f". {endings.LABELS[attempt.ending]}: {attempt.ending_evidence}" if attempt.ending else ""


class _Story:
    def __init__(self, record: Record, report: Report, task: str) -> None:
        self._record, self._report, self._task = record, report, task
        suite = record.facts.suite
        self._masker = Masker.for_suite(suite)
        machine = next(it.machine for it in suite.tasks if it.id == task)
        self._mounts = tuple(f"{it}/" for it in record.facts.manifest.machines[machine].mounts)
        originals = record.facts.originals
        self._originals = originals[machine] if originals else {}
        self._findings = [it for it in report.findings if it.target == task]
        self._carriers = [
            it for found in findings_of(record) if found.finding.target == task for it in found.carriers
        ]
        self._sittings = list(self._read_sittings())
        self._alone = [it.attempt for it in self._sittings if it.is_alone]

    def _read_sittings(self) -> Iterator[_Sitting]:
        for recorded in self._record.history.lanes:
            present: dict[str, tuple[str, Leftover]] = {}
            attempts = recorded.attempts
            is_restored = recorded.lane.purpose == "restored" or any(
                isinstance(step, Remove) for step in recorded.lane.steps
            )
            for place, (attempt, (ended, left)) in enumerate(zip(attempts, presence(attempts), strict=True)):
                if attempt.task == self._task and not attempt.stand_in:
                    is_alone = place == 0 and attempt.arm not in PROOF_ARMS and recorded.lane.is_serial
                    yield _Sitting(attempt, [] if is_restored else list(present.values()), is_alone)
                for leftover in ended:
                    present.pop(leftover.key, None)
                if attempt.machine != attempts[min(place + 1, len(attempts) - 1)].machine:
                    left = [
                        it
                        for it in left
                        if it.kind == "shared" or (it.files and it.files[0][0].startswith(self._mounts))
                    ]
                present |= {leftover.key: (attempt.task, leftover) for leftover in left}

    def sections(self) -> Iterator[Section]:
        scored = [it for it in self._sittings if it.attempt.arm not in PROOF_ARMS]
        yield Section(
            self._task,
            [
                f"{it.attempt.arm}, trial {it.attempt.trial}: {_result(it.attempt)}{_ending(it.attempt)}"
                for it in scored
            ],
        )
        yield Section("Resource kills, infrastructure and errors", self._kills([it.attempt for it in scored]))
        yield Section(
            "Findings",
            [
                line
                for it in self._findings
                for line in (
                    f"{it.id} ({it.status}): {it.summary}",
                    f"  Passes {finding_wording.counts(it)}. {it.remedy}",
                    f"  {it.replay}",
                )
            ],
        )
        yield Section("What it looked at that a task left", self._contacts())
        usual = fmean(it.reward for it in self._alone) if self._alone else 0
        used = [it for it in self._sittings if it.inherited]
        # The attempt furthest from its results alone, and among those one from a real order.
        odd = max(
            used,
            key=lambda it: (
                abs(it.attempt.reward - usual),
                it.attempt.arm not in PROOF_ARMS,
                len(it.inherited),
            ),
            default=None,
        )
        if odd:
            inherited = sorted(
                odd.inherited, key=lambda it: it[1].key not in {it.key for it in self._carriers}
            )
            yield Section(
                f"What it inherited in {odd.attempt.arm} ({_result(odd.attempt)})", self._inherited(inherited)
            )
            diffs = [
                lines
                for _, leftover in inherited[:_MOST_LEFTOVERS]
                if (lines := self._content_diff(leftover))
            ]
            yield Section("Inherited text files", [line for lines in diffs[:_MOST_DIFFS] for line in lines])
            yield from (
                self._shared_changes(*it) for it in inherited if it[1].kind == "shared" and it[1].state
            )
        else:
            yield Section(
                "What it inherited", ["Nothing: no earlier task's leftover was on any of its machines."]
            )
        # In a list or an overlap nothing is probed, so an attempt there seems to have inherited nothing.
        furthest = max(self._sittings, key=lambda it: abs(it.attempt.reward - usual), default=None)
        if furthest and abs(furthest.attempt.reward - usual) > (
            abs(odd.attempt.reward - usual) if odd else 0
        ):
            odd = furthest
        yield from self._output(odd.attempt if odd else None)
        rewards = [it.reward for it in self._alone]
        varies = self._task in self._report.flaky or len(set(rewards)) > 1
        steady = f"Alone on a fresh machine it scored the same {len(rewards)} time(s)."
        is_outside = not _OUTSIDE_CODES.isdisjoint(set(self._report.reason_codes) - {"slowed"})
        why = ", but outside state may be the cause" if is_outside else ": it is flaky"
        yield Section(
            "Noise", [f"Its results vary even alone on a fresh machine{why}." if varies else steady]
        )

    def _contacts(self) -> list[str]:
        report = self._report
        traces = [it.attempt.trace for it in self._sittings if it.attempt.trace]
        if not traces:
            return ["Not known: it was not traced."] * (report.hunt is not None)
        rows = zip(report.contacts, contacts.findings_by_contact(report), strict=True)
        own = sorted((it for it in rows if it[0].task == self._task), key=lambda it: (not it[1], rank(it[0])))
        shown = [it for it in own if not it[0].noise][:_MOST_LEFTOVERS]
        lines = []
        for contact, findings in shown:
            arms = wording.listed(dict.fromkeys(report.attempts[it].arm for it in contact.attempts), 5)
            proved = "".join(f"  ← the carrier of {it.id}" for it in findings)
            where = f"in {arms}" if arms else "but never met it outside a proof"
            lines.append(f"It {contacts.clause(contact)}, {where}.{proved}")
        if rest := len(own) - len(shown):
            harmless = sum(it.noise for it, _ in own)
            lines.append(f"{wording.plural(rest, 'contact')} not shown, {harmless:,} of them harmless.")
        gaps = dict.fromkeys(it.why_incomplete for it in traces if not it.is_complete)
        return [
            *(lines or ["Nothing that a task was seen to leave."]),
            *(f"A trace is incomplete. {it}" for it in gaps),
        ]

    def _kills(self, attempts: list[Attempt]) -> list[str]:
        lines = [f"{it.arm}: {text}" for it in attempts for text in filter(None, (it.evidence, *it.notes))]
        peaks = [it.usage.peak_memory_bytes for it in attempts if it.usage and it.usage.peak_memory_bytes]
        peak = f" Peak memory: {max(peaks) / (1 << 20):,.0f} MiB." if peaks else ""
        return (
            [*lines, peak.strip()] if lines else [f"None: no kill, timeout or infrastructure failure.{peak}"]
        )

    def _inherited(self, inherited: list[tuple[str, Leftover]]) -> list[str]:
        carriers = {it.key for it in self._carriers}
        lines = [
            f"{source} {PROBES[it.kind].describe(it, self._record.shown[it.id].name)}"
            + "  ← the carrier" * (it.key in carriers)
            for source, it in inherited[:_MOST_LEFTOVERS]
        ]
        return lines + [f"and {len(inherited) - _MOST_LEFTOVERS:,} more"] * (len(inherited) > _MOST_LEFTOVERS)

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
        texts = [self._masker.text(it.decode(errors="replace")) for it in (before, after)]
        return _diff(texts, f"{name} on a fresh machine", f"{name} as inherited")

    def _output(self, odd: Attempt | None) -> Iterator[Section]:
        if not self._alone:
            return
        odd = odd or self._alone[-1]
        fresh = max(self._alone, key=lambda it: abs(it.reward - odd.reward))
        texts = [self._record.output(it.id) for it in (fresh, odd)]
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
    return lines[:_MOST_DIFF_LINES] + [f"… {len(lines) - _MOST_DIFF_LINES:,} more lines"] * (
        len(lines) > _MOST_DIFF_LINES
    )
