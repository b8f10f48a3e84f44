"""Hold each attempt of an agent that was played back against the trial that it repeats."""

from collections.abc import Iterable

from auditor.agents.agent import recording_for
from auditor.model.lanes import Attempt
from auditor.model.replays import Difference, OutputComparison
from auditor.model.suite import Recording, Suite
from reports.document import Replay, ReplayedStep, ReplayStatus

BLIND_SPOT = (
    "Only the agent's recorded commands and edits were played: not its own installation, nor its pauses, "
    "nor what it would have done on seeing other output."
)


def replays_of(suite: Suite, attempts: Iterable[Attempt], include_output: bool = False) -> list[Replay]:
    def shown(difference: Difference | None) -> ReplayedStep | None:
        if difference is None:
            return None
        step = ReplayedStep(step=difference.step, part=difference.part or None, path=difference.path or None)
        if include_output:
            step.then, step.now = difference.then, difference.now
        return step

    tasks, found = {task.id: task for task in suite.tasks}, []
    for attempt in attempts:
        recording = recording_for(tasks[attempt.task], attempt.trial)
        if recording is None or not recording.name:  # a prediction has no recorded result
            continue
        comparison = attempt.comparison or OutputComparison()
        replay = Replay(
            task=attempt.task,
            recording=recording.name,
            recorded_reward=recording.reward,
            reward=None if attempt.cause else attempt.reward,
            status=_status(recording, attempt, comparison),
            unplayed=list(recording.unplayed),
            compared_steps=comparison.compared_steps,
            first_difference=shown(comparison.first),
            lacking=shown(comparison.lacking),
            failed=shown(comparison.failed),
        )
        if comparison.stopped_at is not None and not attempt.cause:
            replay.unplayed.append(f"from step {comparison.stopped_at} on")
        found.append(replay)
    return found


def _status(recording: Recording, attempt: Attempt, comparison: OutputComparison) -> ReplayStatus:
    if attempt.cause:
        return "infra"
    is_cut_short = comparison.stopped_at is not None
    if recording.reward and (comparison.lacking or is_cut_short):
        return "inherited" if comparison.is_inherited else "partial"
    if not (change := attempt.reward - (recording.reward or 0)):
        return "same"
    if recording.unplayed or comparison.failed or comparison.is_left_busy or is_cut_short:
        return "partial"
    return "passes_now" if change > 0 else "not_reproduced"
