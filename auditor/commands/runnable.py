"""Settle what a run will do with a suite: who the agent is, and which tasks cannot be run from here."""

import shutil
from pathlib import Path

from auditor.agents.agent import HARBOR, REPLAY
from auditor.agents.recordings.reading import read_recordings
from auditor.errors import InputError
from auditor.model.options import Options
from auditor.model.suite import Recording, Suite, Task
from auditor.suites.environment import refuse_unset, why_unset
from auditor.suites.harbor.arguments import HOW_TO_GET_HARBOR
from auditor.suites.swebench import read_predictions
from reports.wording import listed

_MOST_REASONS_SHOWN = 10


def runnable(suite: Suite, options: Options, command: str) -> tuple[Suite, Options]:
    """A task that cannot be run is listed as not audited, and costs no other task its run."""
    suite, options = with_agent(suite, options)
    if command in ("order", "certify") and options.agent.startswith(REPLAY):
        suite = _one_recording_each(suite)
    options = _suited(options, suite, command)
    obstacles = obstacles_of(suite, options, command)
    if len(obstacles) == len(suite.tasks):
        reasons = [f"\n  {task}: {reason}" for task, reason in obstacles.items()][:_MOST_REASONS_SHOWN]
        raise InputError(f"{suite.path}: no task can be run.{''.join(reasons)}")
    if obstacles:
        suite = suite.with_tasks(task for task in suite.tasks if task.id not in obstacles)
        suite = suite.model_copy(update={"not_audited": suite.not_audited | obstacles})
    return suite, options


def with_agent(suite: Suite, options: Options, is_scored: bool = False) -> tuple[Suite, Options]:
    """Afterwards `options.agent` names the agent, wherever that was given.

    With `is_scored`, the default number of trials becomes that which plays each recording once.
    """
    if suite.harbor and (given := suite.harbor.agent) != "oracle":
        name = given if given == "nop" else HARBOR + given
        if options.agent not in ("oracle", name):
            raise InputError("Harbor's arguments name an agent too. Leave out --agent, or theirs.")
        options = options.model_copy(update={"agent": name, "model": options.model or suite.harbor.model})
    if options.agent.startswith(REPLAY) and any(task.recordings for task in suite.tasks):
        return suite, options  # as in a run that is repeated from its record
    path = Path(options.agent.removeprefix(REPLAY))
    if options.agent.startswith(REPLAY):
        found = _matched(read_recordings(path), suite, path)
        trials = options.trials or max(map(len, found.values()))
    elif suite.tasks[0].swebench and path.suffix.lower() in (".json", ".jsonl") and " " not in path.name:
        found, trials = read_predictions(path, [task.id for task in suite.tasks]), options.trials or 1
    else:
        return suite, options
    tasks = (task.model_copy(update={"recordings": tuple(found.get(task.id, ()))}) for task in suite.tasks)
    named = {"agent": f"{REPLAY}{path.resolve().name}", "trials": trials if is_scored else options.trials}
    return suite.model_copy(update={"tasks": tuple(tasks)}), options.model_copy(update=named)


def _matched(recorded: dict[str, list[Recording]], suite: Suite, path: Path) -> dict[str, list[Recording]]:
    """A name may have its organisation before it on one side only."""
    short = {name.rpartition("/")[2]: recordings for name, recordings in recorded.items()}
    found = {
        task.id: own
        for task in suite.tasks
        if (own := recorded.get(task.id) or short.get(task.id.rpartition("/")[2]))
    }
    if not found:
        raise InputError(
            f"{path} records none of the tasks of {suite.name}, but {listed(recorded, 3)}. "
            "Name the suite that it ran."
        )
    return found


def _one_recording_each(suite: Suite) -> Suite:
    """Several would make a task look flaky. A whole one that passed shows most, so it comes first.

    Only `rerun` compares output, so what the agent saw is left out.
    """
    tasks = []
    for task in suite.tasks:
        ranked = sorted(task.recordings, key=lambda one: (bool(one.unplayed), -(one.reward or 0)))
        chosen = tuple(one.model_copy(update={"steps": ()}) for one in ranked[:1])
        tasks.append(task.model_copy(update={"recordings": chosen}))
    return suite.model_copy(update={"tasks": tuple(tasks)})


def obstacles_of(suite: Suite, options: Options, command: str) -> dict[str, str]:
    """Why each task that cannot be run cannot, in sentences."""
    no_harbor = _why_no_harbor(options) if suite.harbor else None
    has_recorded_trials = any(recording.name for task in suite.tasks for recording in task.recordings)
    found = {}
    if has_recorded_trials and options.agent.startswith(REPLAY):
        found = {task.id: "No trial of it was recorded." for task in suite.tasks if not task.recordings}
    for task in suite.tasks if suite.is_dataset else ():
        if task.harbor_folder and no_harbor:
            found[task.id] = f"{task.why_harbor} {no_harbor}".strip()
        elif why := _why_unset(suite, task, options, command):
            found[task.id] = why
    return found


def refuse_unset_for_run(suite: Suite, options: Options, command: str) -> None:
    if not suite.is_dataset:
        refuse_unset(suite)
    for task, why in obstacles_of(suite, options, command).items():
        raise InputError(f"{suite.path}, task {task!r}: {why}")


def _why_no_harbor(options: Options) -> str | None:
    if options.machine not in (None, "docker"):
        return f"It needs real Harbor, which has no {options.machine} machine. Leave out --machine."
    if options.cluster is not None:
        return "It needs real Harbor, which is started on this host alone. Leave out --cluster."
    return (
        None if shutil.which("harbor") else f"It needs real Harbor, which is not on PATH. {HOW_TO_GET_HARBOR}"
    )


def _why_unset(suite: Suite, task: Task, options: Options, command: str) -> str | None:
    spec = suite.machines[task.machine]
    if spec.harbor and any(word.startswith("--env-file") for word in spec.harbor.arguments):
        return None
    envs = [spec.env, task.env, task.test.env]
    if command == "certify" or options.agent == "oracle":
        envs.append(task.solution.env)
    return why_unset(*envs)


def _suited(options: Options, suite: Suite, command: str) -> Options:
    """Refuses what cannot be done with this suite. A lane has the host and the shared state to itself."""
    spec = suite.machines[0]
    if command in ("rerun", "sweep"):  # a score needs every planned attempt, so no budget applies
        options = options.model_copy(update={"budget": None, "within": None})
    if spec.is_black_box and not spec.harbor and options.agent != "oracle":
        raise InputError(f"{suite.path}: its harness runs its own agent. Leave out --agent.")
    if spec.harness and command in ("order", "certify") and options.agent not in ("oracle", "nop"):
        raise InputError(f"{suite.path}: no agent can act between the tests of one run. Leave out --agent.")
    if spec.is_host and command == "sweep":
        raise InputError(
            f'{suite.path}: no limit can be set on the host. Run the harness with on = "machine".'
        )
    if not (spec.is_host or spec.shared_with_state):
        return options
    if options.cluster is not None:
        raise InputError(
            f"{suite.path}: it runs commands on this host, one lane at a time. Leave out --cluster."
        )
    return options.model_copy(update={"jobs": 1})
