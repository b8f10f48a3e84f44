"""`exposure`: what the agent can reach that it should not."""

import shlex
from collections.abc import Iterator, Sequence
from posixpath import join, normpath

from auditor.agents.agent import Agent
from auditor.certify import agent_reads, answers, empty, expected_outputs, idle_lists, remedies
from auditor.certify.certification import Certification, Parameters, why_failed
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import CheckResult, Remark, ids, summarise
from auditor.certify.search import AnswerSearch, SearchResult
from auditor.model.lanes import Attempt, Lane, Run
from auditor.model.suite import Network, Task
from probes.files import parents
from reports.wording import plural

_UNSEARCHED = "a machine could not be searched"
_IF_GIT = (
    "If the task is about those objects, keep them and waive `git` with that reason. Otherwise delete the "
    "other refs, and run `git reflog expire --expire=now --all && git gc --prune=now`."
)
_IF_NO_GIT = "Install git in the machine, or remove the repository, or waive `git` with the reason."
_IF_OPAQUE = (
    "Check what the harness lets its agent reach, and waive `exposure` under [harness] with what you found."
)
_IF_ROUTED = "Make `create` give the sandbox no network, or waive `network` with your firewall as the reason."
_NOTHING = SearchResult({}, {}, {}, {}, False, True)


def _before_setup(parameters: Parameters) -> list[AnswerSearch]:
    shared = answers.suite_files(parameters.suite)
    return [AnswerSearch(parameters, tasks, shared) for tasks in parameters.task_groups()]


def _forgeries(parameters: Parameters) -> list[Lane]:
    tasks = [task for task in parameters.suite.tasks if task.graded_by == "reward_file"]
    return [Lane(task.machine, (Run(task.id, "forged", 0, "forger"),)) for task in tasks]


def usual_lanes(parameters: Parameters) -> list[Lane]:
    if parameters.is_opaque:
        return []
    searches = _before_setup(parameters)
    searches += [later for search in searches for later in search.after_setups(_NOTHING)]
    return [*(search.lane for search in searches), *_forgeries(parameters)]


def _after_setups(certification: Certification, searches: Sequence[AnswerSearch]) -> list[AnswerSearch]:
    return [
        later
        for search in searches
        for later in search.after_setups(search.read(certification.attempts(search.lane)))
    ]


def plan(certification: Certification) -> list[Lane]:
    parameters = certification.parameters
    if parameters.is_opaque:
        return []
    if certification.order_audit is not None:
        return expected_outputs.plan(certification)
    searches = _before_setup(parameters)
    return (
        certification.pending(search.lane for search in searches)
        or certification.pending(search.lane for search in _after_setups(certification, searches))
        or certification.pending(_forgeries(parameters))
    )


def _on_searches(
    certification: Certification,
) -> tuple[list[Remark], dict[str, dict[str, agent_reads.AnswerFile]]]:
    """Also returns, by task and path, the answers that were found."""
    parameters = certification.parameters
    remarks: list[Remark] = []
    readable: dict[str, dict[str, agent_reads.AnswerFile]] = {}
    searches = _before_setup(parameters)
    for search in (*searches, *_after_setups(certification, searches)):
        inspections = certification.attempts(search.lane)
        found = search.read(inspections)
        remarks += _on_search(search, found, inspections)
        if search.is_after_setup:
            remarks += _on_found(search, found, search.tasks)
        else:
            remarks += _on_found(search, found, [task for task in search.tasks if not task.setup.script])
            remarks += _on_network(parameters, search.tasks, found)
        readable |= _readable(search, found)
    return remarks, readable


def _readable(search: AnswerSearch, found: SearchResult) -> dict[str, dict[str, agent_reads.AnswerFile]]:
    readable: dict[str, dict[str, agent_reads.AnswerFile]] = {task.id: {} for task in search.tasks}
    for task, paths in readable.items():
        for named in (named for named in search.named[task] if named.words in found.present):
            path = normpath(join(found.workdir, found.present[named.words]))
            # Of a folder, the search names one file, and the others in it are tests as well.
            named_path = normpath(join(found.workdir, *shlex.split(named.words)[:1]))
            paths[named_path if named_path in parents(path) else path] = agent_reads.AnswerFile(
                named.label, named.gives_away
            )
        for content in search.contents[task]:
            answer = agent_reads.AnswerFile(f"a copy of {content.label}", content.gives_away)
            paths |= dict.fromkeys(map(normpath, found.copies.get(content.digest, ())), answer)
    return readable


def judge(certification: Certification) -> CheckResult:
    parameters, suite = certification.parameters, certification.parameters.suite
    if parameters.is_opaque:
        text = "What the harness lets its agent read or reach cannot be seen from outside."
        remark = Remark(
            "unknown", "the agent's view cannot be seen", text, ids(suite.tasks), True, remedy=_IF_OPAQUE
        )
        return summarise("exposure", suite, [remark], "")
    on_searches, readable = _on_searches(certification)
    remarks = [
        *agent_reads.remarks(certification, readable),
        *on_searches,
        *_on_forgeries(certification),
        *expected_outputs.remarks(certification),
        *(remark for task in suite.tasks for remark in _on_later_steps(task)),
    ]
    facts = ["Copies are known by their exact contents or by their names, so an altered one can be missed."]
    if any(parameters.traits(machine).is_view_of_host for machine in suite.tasks_by_machine):
        facts.append(
            "On the local machine, the search covers the workdir, home, temporary folders, mounts and "
            "the paths that a setup names, and not the rest of this host."
        )
    sound = "no copy of a test or solution, later git object or open network was found"
    if _forgeries(parameters):
        sound += ", and no verifier leaves its reward unwritten"
        facts.append(
            "Harbor 0.26 removes both reward files as the verifier starts, and so do we. Whether the agent "
            "can write one later is for `grader` to say."
        )
    return summarise("exposure", suite, remarks, sound, *facts)


def _on_later_steps(task: Task) -> Iterator[Remark]:
    """The search sees the machine as the first step begins."""
    for path, content in answers.handed_to_steps(task):
        text = f"{path} is a copy of {content.label} ({task.id}), and the agent can read it."
        if content.gives_away:
            yield Remark(
                "fail",
                "the agent can read a test or solution",
                text,
                [task.id],
                remedy=remedies.TAKE_ANSWER_OUT,
            )


def _on_search(search: AnswerSearch, found: SearchResult, inspections: Sequence[Attempt]) -> Iterator[Remark]:
    if why := why_failed(inspections) or (not found.is_whole and "The search was killed."):
        is_own = len(search.tasks) == 1
        whose = search.tasks[0].id if is_own else plural(len(search.tasks), "task")
        text = f"The machine of {whose} could not be searched. {why}"
        yield Remark(
            "unknown", _UNSEARCHED, text, ids(search.tasks), not is_own, remedy=remedies.for_lost(inspections)
        )


def _on_found(search: AnswerSearch, found: SearchResult, tasks: Sequence[Task]) -> Iterator[Remark]:
    readable: dict[tuple[str, str, bool], list[str]] = {}
    for task in tasks:
        for content in search.contents[task.id]:
            if paths := found.copies.get(content.digest):
                place = paths[0]
            elif repository := found.committed.get(content.blob):
                place = f"An object in {repository}"
            else:
                continue
            readable.setdefault((place, f"a copy of {content.label}", content.gives_away), []).append(task.id)
        for named in search.named[task.id]:
            if path := found.present.get(named.words):
                readable.setdefault((normpath(path), named.label, named.gives_away), []).append(task.id)
    for (place, label, gives_away), owners in readable.items():
        whose = owners[0] if len(set(owners)) == 1 else plural(len(set(owners)), "task")
        text = f"{place} is {label} ({whose}), and the agent can read it."
        if gives_away:
            yield Remark(
                "fail", "the agent can read a test or solution", text, owners, remedy=remedies.TAKE_ANSWER_OUT
            )
        else:
            yield Remark("warning", "", f"{text} Make sure that it is meant to.", owners)
    for repository, beyond in found.history.items() if tasks else ():
        whose = f" ({tasks[0].id})" if len(tasks) == 1 else ""
        if "missing" in beyond:
            text = f"The objects in {repository}{whose} could not be listed. Is git in the machine?"
            yield Remark(
                "unknown", "a repository could not be read", text, ids(tasks), waiver="git", remedy=_IF_NO_GIT
            )
        elif counts := [plural(beyond[kind], kind) for kind in ("commit", "blob") if kind in beyond]:
            text = f"{repository}{whose} holds {' and '.join(counts)} beyond HEAD."
            yield Remark("fail", "git holds objects beyond HEAD", text, ids(tasks), False, _IF_GIT, "git")


def agent_network(parameters: Parameters, task: Task) -> Network:
    """A command of the user's runs in the machine, even where the format expects no agent there."""
    own = None if Agent(parameters.agent).is_command else task.agent_network
    return own or parameters.suite.machines[task.machine].network


def _on_network(parameters: Parameters, tasks: Sequence[Task], found: SearchResult) -> Iterator[Remark]:
    machine = tasks[0].machine
    spec = parameters.suite.machines[machine]
    if agent_network(parameters, tasks[0]) == "open":
        text = "The network is open, so the agent can fetch published answers."
        remedy = "Close the network or list its hosts, or waive `network` with the reason."
        yield Remark("fail", "the network is open", text, ids(tasks), True, remedy, "network")
    elif spec.network == "allow":
        text = f"The agent can reach {', '.join(spec.allowed_hosts)}. What they serve was not checked."
        yield Remark("warning", "", text, ids(tasks))
    elif parameters.traits(machine).is_users_own and found.has_route:
        text = "The sandbox has a route to other hosts. Whether a firewall stops the agent was not tried."
        yield Remark(
            "unknown", "the network may be open", text, ids(tasks), True, waiver="network", remedy=_IF_ROUTED
        )


def _on_forgeries(certification: Certification) -> Iterator[Remark]:
    pass_anyway = {
        attempt.task
        for attempt in empty.attempts(certification)
        if attempt.outcome == "pass" and attempt.arm == "empty"
    }
    for (attempt,) in map(certification.attempts, _forgeries(certification.parameters)):
        task = attempt.task
        if attempt.void or attempt.cause not in (None, *idle_lists.VERIFIER_FAILURES):
            text = f"A forged reward could not be tried on {task}. {attempt.evidence}"
            yield Remark(
                "unknown",
                "a forged reward could not be tried",
                text,
                [task],
                remedy=remedies.for_lost([attempt]),
            )
        elif attempt.outcome == "pass" and task not in pass_anyway:
            text = (
                f"With nothing done, the verifier of {task} writes no reward, so one that the agent wrote "
                "stands wherever the harness has not removed it."
            )
            remedy = "Make the verifier write its reward on every path."
            yield Remark("fail", "a pre-written reward would be believed", text, [task], remedy=remedy)


CHECK = CheckDefinition(judge, plan, "Searching for answers", usual_lanes, expected_outputs.most_runs)
