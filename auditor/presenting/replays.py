"""Hold each attempt of an agent that was played back against the trial that it repeats."""

from collections.abc import Iterable

from auditor.agents.agent import recording_for
from auditor.model.lanes import Attempt
from auditor.model.suite import Suite
from reports.document import Replay

BLIND_SPOT = (
    "Only the agent's recorded commands and edits were played: not its own installation, nor its pauses, "
    "nor what it would have done on seeing other output."
)


def replays_of(suite: Suite, attempts: Iterable[Attempt]) -> list[Replay]:
    tasks, found = {task.id: task for task in suite.tasks}, []
    for attempt in attempts:
        recording = recording_for(tasks[attempt.task], attempt.trial)
        if recording is None or not recording.name:  # a prediction has no recorded result
            continue
        replay = Replay(
            task=attempt.task,
            recording=recording.name,
            recorded_reward=recording.reward,
            reward=None if attempt.cause else attempt.reward,
            status="infra" if attempt.cause else "same",
            unplayed=list(recording.unplayed),
        )
        if not attempt.cause and (change := attempt.reward - (recording.reward or 0)):
            replay.status = (
                "partial" if recording.unplayed else "passes_now" if change > 0 else "not_reproduced"
            )
        found.append(replay)
    return found
