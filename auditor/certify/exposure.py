"""`exposure`: what the agent can reach that it should not."""

from collections.abc import Iterator, Sequence
from posixpath import normpath

from auditor.certify import answers, empty
from auditor.certify.inquiry import Inquiry, Terms, why_unanswered
from auditor.certify.rulings import Remark, Ruling, ids, rule
from auditor.certify.survey import Found, Survey
from auditor.running.lanes import Attempt, Lane, Run
from auditor.suites.model import Task
from reports.wording import plural

_PHASE, _UNSEARCHED = "Searching for answers", "a machine could not be searched"
_NOTHING = Found({}, {}, {}, {}, False, True)


def _before_setup(terms: Terms) -> list[Survey]:
    return [Survey(terms, tasks, answers.suite_files(terms.suite)) for tasks in terms.seats()]


def _after_setup(terms: Terms, survey: Survey, found: Found) -> list[Survey]:
    """A task's setup may bring an answer, or take one away."""
    shared = answers.suite_files(terms.suite)
    return [Survey(terms, [task], shared, found) for task in survey.tasks if task.setup.script]


def _forgeries(terms: Terms) -> list[Lane]:
    tasks = [task for task in terms.suite.tasks if task.graded_by == "reward_file"]
    return [Lane(task.machine, (Run(task.id, "forged", 0, "forger"),)) for task in tasks]


def lanes(terms: Terms) -> list[Lane]:
    surveys = _before_setup(terms)
    surveys += [later for survey in surveys for later in _after_setup(terms, survey, _NOTHING)]
    return [*(survey.lane() for survey in surveys), *_forgeries(terms)]


def check(inquiry: Inquiry) -> Ruling:
    terms = inquiry.terms
    remarks: list[Remark] = []
    later: list[Survey] = []
    surveys = _before_setup(terms)
    for survey, inspections in zip(surveys, inquiry.run(_PHASE, [it.lane() for it in surveys]), strict=True):
        found = survey.read(inspections)
        remarks += _on_search(survey, found, inspections)
        remarks += _on_found(survey, found, [task for task in survey.tasks if not task.setup.script])
        remarks += _on_network(terms, survey.tasks, found)
        later += _after_setup(terms, survey, found)
    for survey, inspections in zip(later, inquiry.run(_PHASE, [it.lane() for it in later]), strict=True):
        found = survey.read(inspections)
        remarks += [*_on_search(survey, found, inspections), *_on_found(survey, found, survey.tasks)]
    remarks += _on_forgeries(inquiry)
    facts = ["Copies are known by their exact contents or by their names, so an altered one can be missed."]
    if "local" in terms.kinds:
        facts.append(
            "On the local machine, the search covers the workdir, home, temporary folders, mounts and "
            "the paths that a setup names, and not the rest of this host."
        )
    sound = "no copy of a test or solution, later git object, forgeable reward or open network was found"
    return rule("exposure", terms.suite, remarks, sound, *facts)


def _on_search(survey: Survey, found: Found, inspections: Sequence[Attempt]) -> Iterator[Remark]:
    if why := why_unanswered(inspections) or (not found.is_whole and "The search was killed."):
        is_own = len(survey.tasks) == 1
        whose = survey.tasks[0].id if is_own else plural(len(survey.tasks), "task")
        text = f"The machine of {whose} could not be searched. {why}"
        yield Remark("unknown", _UNSEARCHED, text, ids(survey.tasks), not is_own)


def _on_found(survey: Survey, found: Found, tasks: Sequence[Task]) -> Iterator[Remark]:
    sightings: dict[tuple[str, str, bool], list[str]] = {}
    for task in tasks:
        for content in survey.contents[task.id]:
            if paths := found.copies.get(content.digest):
                place = paths[0]
            elif repository := found.committed.get(content.blob):
                place = f"An object in {repository}"
            else:
                continue
            sightings.setdefault((place, f"a copy of {content.label}", content.gives_away), []).append(
                task.id
            )
        for named in survey.named[task.id]:
            if path := found.present.get(named.words):
                sightings.setdefault((normpath(path), named.label, named.gives_away), []).append(task.id)
    for (place, label, gives_away), owners in sightings.items():
        whose = owners[0] if len(set(owners)) == 1 else plural(len(set(owners)), "task")
        text = f"{place} is {label} ({whose}), and the agent can read it."
        if gives_away:
            yield Remark("fail", "the agent can read a test or solution", text, owners)
        else:
            yield Remark("warning", "", f"{text} Make sure that it is meant to.", owners)
    for repository, beyond in found.history.items() if tasks else ():
        whose = f" ({tasks[0].id})" * (len(tasks) == 1)
        if "missing" in beyond:
            text = f"The objects in {repository}{whose} could not be listed. Is git in the machine?"
            yield Remark("unknown", "a repository could not be read", text, ids(tasks))
        elif counts := [plural(beyond[kind], kind) for kind in ("commit", "blob") if kind in beyond]:
            text = (
                f"{repository}{whose} holds {' and '.join(counts)} beyond HEAD. Delete its other refs, "
                "then run: git reflog expire --expire=now --all && git gc --prune=now"
            )
            yield Remark("fail", "git holds objects beyond HEAD", text, ids(tasks))


def _on_network(terms: Terms, tasks: Sequence[Task], found: Found) -> Iterator[Remark]:
    machine = tasks[0].machine
    spec = terms.suite.machines[machine]
    if spec.network == "open":
        text = "The network is open, so the agent can fetch published answers. Close it, or list the hosts."
        yield Remark("fail", "the network is open", text, ids(tasks), True)
    elif spec.network == "allow":
        text = f"The agent can reach {', '.join(spec.allowed_hosts)}. What they serve was not checked."
        yield Remark("warning", "", text, ids(tasks))
    elif terms.is_foreign(machine) and found.has_route:
        text = "The sandbox has a route to other hosts. Whether a firewall stops the agent was not tried."
        yield Remark("unknown", "the network may be open", text, ids(tasks), True)


def _on_forgeries(inquiry: Inquiry) -> Iterator[Remark]:
    pass_anyway = {it.task for it in empty.attempts(inquiry) if it.outcome == "pass" and it.arm == "empty"}
    for (attempt,) in inquiry.run("Forging rewards", _forgeries(inquiry.terms)):
        task = attempt.task
        if attempt.void or attempt.cause not in (None, *empty.VERIFIER_GAVE_UP):
            text = f"A forged reward could not be tried on {task}. {attempt.evidence}"
            yield Remark("unknown", "a forged reward could not be tried", text, [task])
        elif attempt.outcome == "pass" and task not in pass_anyway:
            text = (
                f"The verifier of {task} lets a reward that the agent wrote stand. Clearing the file first "
                "does not stop a background writer: make the verifier write its reward on every path."
            )
            yield Remark("fail", "a pre-written reward would be believed", text, [task])
