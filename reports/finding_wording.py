"""A finding in plain words, and what to do about it. Every page, table and graph takes its words from here.

Only the clause about one leftover, such as `left a listener on tcp:8000`, comes from that leftover's probe.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from reports.carriers import carrier_key
from reports.document import Finding, Kind, Resource
from reports.wording import listed, passes, plural

_UNSEEN = "through something that the audit cannot see"
_MOST_EXAMPLES = 3


class ShownCarrier(NamedTuple):
    kind: Kind
    name: str
    """With secrets masked."""
    done: str
    """What the source did, such as `left a listener on tcp:8000`."""
    clean_up: str
    """What would undo that."""


class Setting(NamedTuple):
    """What a remedy has to know of how the suite runs."""

    has_reset: bool = False
    is_fresh: bool = False
    """Its protocol already has a new machine for every attempt."""
    reused_channels: Sequence[str] = ()
    """Where canaries got from one of Harbor's trials to the next."""
    harness: str | None = None
    """As in the manifest."""


def folder_carrier(name: str, files: int, are_files_new: bool, is_folder_new: bool) -> ShownCarrier:
    """A folder that stands for several files. What is new is not in the snapshot."""
    done = f"{'left' if are_files_new else 'changed'} {plural(files, 'path')} in {name}"
    if is_folder_new:  # an empty folder can carry a leak too
        return ShownCarrier("file", name, done, f"delete {name}")
    clean_up = f"delete all that tasks add to {name}" if are_files_new else f"restore {name}"
    return ShownCarrier("file", name, done, clean_up)


def summary(
    finding: Finding,
    carriers: list[ShownCarrier],
    has_waited: bool = False,
    reused_channels: Sequence[str] = (),
) -> str:
    target, verb = finding.target, _verb(finding)
    if not finding.sequence:
        if finding.status == "confirmed":
            return f"{target} {verb} after the suite's reset, with no other task involved."
        return f"{target} {verb} on a used machine, unlike alone; no source has been found yet."
    if finding.status != "confirmed":
        return f"{target} {verb} {_relation(finding)}, unlike alone; that is not proved."
    alone = finding.alone
    flips_alone = alone.passes if finding.effect == "false_pass" else alone.trials - alone.passes
    if flips_alone and verb in ("passes", "fails"):
        verb += " more often"
    elif finding.is_least and not finding.after_any and finding.effect != "dirty_start":
        verb += " only"
    opening = f"{target} {verb} {_relation(finding)}"
    if finding.timing == "during":
        return f"{opening}. {_meeting_place(carriers)}"
    sentences = [f"{opening}, {_how_it_is_carried(finding, carriers, reused_channels)}."]
    if finding.effect == "dirty_start":
        sentences.append(_reward_after_dirty_start(finding))
    unproved = [resource for resource in finding.likely_carriers if resource not in finding.resources]
    if likely := listed(list(map(_likely_name, unproved))):
        sentences.append(
            f"{'It is likely' if carriers else 'Traces point to'} {likely}, which is not proved."
        )
    if not (finding.is_least or finding.after_any):
        sentences.append("Fewer of them may be enough.")
    if has_waited:
        sentences.append("The proof waited for the source's background work.")
    return " ".join(sentences)


def _reward_after_dirty_start(finding: Finding) -> str:
    after, alone = finding.after_sources.mean_reward, finding.alone.mean_reward
    if math.isclose(after, alone):
        return "Its reward does not show that."
    return f"Its mean reward is then {after:.2g}, and alone {alone:.2g}."


def _verb(finding: Finding) -> str:
    if finding.effect == "dirty_start":
        return "starts from another state"
    is_pass = finding.effect == "false_pass"
    low, high = sorted((finding.after_sources, finding.alone), key=lambda count: count.mean_reward)
    has_partial_rewards = not high.passes or low.mean_reward * low.trials > low.passes
    if has_partial_rewards:
        return "scores higher" if is_pass else "scores lower"
    return "passes" if is_pass else "fails"


def _relation(finding: Finding) -> str:
    """Such as `after a and b`, or `while a runs`."""
    names = []
    for task, runs in Counter(finding.sequence).items():
        name = "its own earlier trial" if task == finding.target else task
        names.append(f"{name} ({runs} times)" if runs > 1 else name)
    if finding.timing == "during":
        return f"while {listed(names)} {'runs' if len(names) == 1 else 'run'}"
    if finding.at_import:
        return f"after importing {listed(names)}"
    if finding.after_any:
        return f"after {_any_tasks(finding.after_any)}, such as {listed(names, _MOST_EXAMPLES)}"
    if not finding.is_least:
        return f"after these {len(finding.sequence):,}: {listed(names, _MOST_EXAMPLES)}"
    return f"after {listed(names)}"


def _any_tasks(number: int) -> str:
    """Most of the tasks that were tried had the effect, which need not be all of them."""
    return "nearly any task" if number == 1 else f"nearly any {number:,} tasks"


def _how_it_is_carried(finding: Finding, carriers: list[ShownCarrier], channels: Sequence[str]) -> str:
    if not carriers and channels:
        return f"and canaries got from one of Harbor's trials to the next in {listed(channels, 4)}"
    if not carriers:
        return _UNSEEN
    done = listed([carrier.done for carrier in carriers])
    if carriers[0].kind == "memory" and any(likely.kind == "file" for likely in finding.likely_carriers):
        done = f"changed something that each start of {carriers[0].name} sets up anew, in memory or in a file"
    return f"which together {done}" if len(finding.sources) > 1 else f"which {done}"


def _likely_name(resource: Resource) -> str:
    return resource.name if resource.kind == "memory" else resource.key


def _meeting_place(carriers: list[ShownCarrier]) -> str:
    if not carriers:
        return "No trace shows what they both use."
    return f"Both use {listed([_place(carrier) for carrier in carriers])}."


def _place(carrier: ShownCarrier) -> str:
    return f"the shared state {carrier.name}" if carrier.kind == "shared" else carrier.name


def cause_summary(findings: list[Finding]) -> str:
    """One sentence for all the findings of a cause."""
    first = findings[0]
    counts = [finding.after_any for finding in findings if finding.after_any]
    if len(findings) == 1 and not counts:
        return first.summary
    targets = listed(dict.fromkeys(finding.target for finding in findings), _MOST_EXAMPLES)
    if not first.sources:
        return f"The suite's reset changes the result of {targets}, with no other task involved."
    carriers = dict.fromkeys(
        _carrier_name(resource) for finding in findings for resource in finding.resources
    )
    through = f"through {listed(carriers, _MOST_EXAMPLES)}" if carriers else _UNSEEN
    if first.at_import:
        return f"Importing {listed(first.sources)} changes the result of {targets}, {through}."
    if counts and first.effect == "dirty_start":
        shape = f"After {_any_tasks(min(counts))}, the next starts from another state"
        return f"{shape}, {through}. That is proved for {targets}."
    if counts:
        breaks = all(finding.effect == "false_fail" for finding in findings)
        if min(counts) == 1:
            shape = f"Nearly any task {'breaks' if breaks else 'changes the result of'} the next"
        else:
            shape = (
                f"After {_any_tasks(min(counts))}, the next {'breaks' if breaks else 'gets another result'}"
            )
        return f"{shape}, {through}. That is proved for {targets}."
    sources = dict.fromkeys(source for finding in findings for source in finding.sources)
    timing = "at the same time" if first.timing == "during" else "first"
    changed = "start" if all(finding.effect == "dirty_start" for finding in findings) else "result"
    return (
        f"Running {listed(sources, _MOST_EXAMPLES)} {timing} changes the {changed} of {targets}, {through}."
    )


def _carrier_name(resource: Resource) -> str:
    if resource.kind == "memory":
        return resource.name if resource.is_variable else f"the memory of {resource.name}"
    return carrier_key(resource)


def remedy(findings: list[Finding], carriers: list[ShownCarrier], setting: Setting) -> str:
    """What would end all the findings of a cause. `carriers` are those of all of them.

    Its lists are never cut short, since a remedy has to work when it is followed to the letter.
    """
    first = findings[0]
    survivors = sum(finding.survives_fresh for finding in findings)
    if setting.reused_channels and not carriers:
        return "Give every trial a new sandbox, and mounts of its own."
    if not first.sources:
        return "Make the reset leave the machine as `setup` did, or use a new machine for every attempt."
    if first.timing == "during":
        places = _all_of(carrier.name for carrier in carriers) or "files and ports"
        otherwise = "" if survivors else ", give each a machine of its own"
        return f"Give each task its own {places}{otherwise}, or run them one at a time."
    if setting.harness == "pytest":
        return _remedy_for_tests(findings, carriers)
    if setting.harness == "python":
        return _remedy_for_reset(findings, carriers)
    if carriers and carriers[0].kind == "memory":
        return _remedy_for_memory(findings, carriers[0].name)
    # One task may make a file that another changes, and "delete it and restore it" cannot be followed.
    ways = Counter(name for name, _ in {(carrier.name, carrier.clean_up) for carrier in carriers})
    clean_up = _all_of(
        carrier.clean_up if ways[carrier.name] == 1 else f"put {carrier.name} back as a new machine has it"
        for carrier in carriers
    )
    if survivors:
        advice = "A new machine does not stop this. Give every attempt its own copy of what machines share"
        where = "as each task's `setup` begins" if setting.is_fresh else "between attempts"
        advice = f"{advice}, or {clean_up} {where}." if clean_up else f"{advice}."
        # The carriers were sought on new machines, so a reused one may hold a further copy.
        if not (setting.is_fresh or setting.harness) or survivors < len(findings):
            advice += " Use a new machine for every attempt too."
        return advice
    if setting.is_fresh:
        advice = "Keep giving each task a new machine, which stops this."
        return f"{advice} Before you reuse a machine, {clean_up} between tasks." if clean_up else advice
    if not clean_up:
        return "Use a new machine for every attempt. To look for what carries it, replay with --shell."
    otherwise = f"make the reset {clean_up}" if setting.has_reset else f"{clean_up} between tasks"
    return f"Use a new machine for every attempt, or {otherwise}."


def _undoing(findings: list[Finding], carriers: list[ShownCarrier]) -> str:
    """Empty where nothing shows what is to be undone."""
    variables = {
        resource.name for finding in findings for resource in finding.resources if resource.is_variable
    }
    return _all_of(
        carrier.clean_up for carrier in carriers if carrier.kind != "memory" or carrier.name in variables
    )


def _remedy_for_tests(findings: list[Finding], carriers: list[ShownCarrier]) -> str:
    sources = _all_of(source for finding in findings for source in finding.sources)
    undoing, advice = _undoing(findings, carriers), []
    if needy := _all_of(finding.target for finding in findings if finding.effect == "false_pass"):
        advice.append(f"Give {needy} a fixture that sets up what {sources} now leaves for it.")
    if files := _all_of(file for finding in findings if finding.at_import for file in finding.sources):
        where = f"{files}, or a conftest.py above it," if any(map(_may_load_a_conftest, findings)) else files
        advice.append(f"Move what {where} does as it is imported into a fixture that undoes it.")
    if any(finding.effect == "false_fail" and not finding.at_import for finding in findings):
        in_fixture = f"Add an autouse fixture to conftest.py, and have it {undoing} after each test."
        advice.append(in_fixture if undoing else f"Make {sources} undo what it changes, as with monkeypatch.")
    return " ".join(advice)


def _may_load_a_conftest(finding: Finding) -> bool:
    """Whether its source is a file that may bring one in which the target does not load anyway."""
    target = PurePosixPath(finding.target.partition("::")[0])
    return finding.at_import and any(
        PurePosixPath(file).parent not in target.parents for file in finding.sources
    )


def _remedy_for_reset(findings: list[Finding], carriers: list[ShownCarrier]) -> str:
    """An episode may change whatever it likes. The fault is the reset's, which lets that through."""
    if undoing := _undoing(findings, carriers):
        advice = f"Make `reset` {undoing}, so that each task starts as the first does."
        has_variables = any(resource.is_variable for finding in findings for resource in finding.resources)
        return f"{advice} To put a cache back, clear it." if has_variables else advice
    return (
        "Make `reset` build anew all that an episode can change. `audit explain` shows how the state differs."
    )


def _remedy_for_memory(findings: list[Finding], harness: str) -> str:
    otherwise = f"or start {harness} anew for each task"
    if any(finding.after_any or not finding.is_least for finding in findings):
        return f"Make {harness} reset all that it keeps from one task to the next, {otherwise}."
    sources = list(dict.fromkeys(source for finding in findings for source in finding.sources))
    changes = "it changes" if len(sources) == 1 else "they change"
    return f"Make {_all_of(sources)} undo what {changes}, {otherwise}."


def _all_of(phrases: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(phrases))
    return listed(distinct, len(distinct))


def missing_source(finding: Finding) -> str:
    """What stands in for the sources of a finding that has none."""
    return "the reset alone" if finding.status == "confirmed" else "no source found"


def condition(finding: Finding) -> str:
    """What `after_sources` was measured under."""
    if finding.proof == "saved":
        return "beside restored leftovers"
    if finding.timing == "during":
        return "beside the other task" if len(finding.sources) == 1 else "beside the other tasks"
    if finding.after_any:
        return f"after {plural(finding.after_any, 'task')}"
    if finding.sources:
        return "after the other task" if len(finding.sources) == 1 else "after the other tasks"
    return "after the reset" if finding.status == "confirmed" else "on a used machine"


def counts(finding: Finding) -> str:
    return f"{condition(finding)} {passes(finding.after_sources)}, alone {passes(finding.alone)}"


def chain(finding: Finding) -> str:
    """`source -> carrier -> target`."""
    sources = listed(finding.sources) or missing_source(finding)
    if finding.after_any:
        sources = _any_tasks(finding.after_any)
    elif not finding.is_least:
        sources = listed(finding.sources, _MOST_EXAMPLES)
    likely = listed([resource.key for resource in finding.likely_carriers])
    unseen = f"(unseen; likely {likely})" if likely else "(unseen)"
    carriers = listed(list(map(carrier_key, finding.resources))) or unseen
    return f"{sources} -> {carriers} -> {finding.target}"
