"""What became of a real agent's recorded trials on new machines, in words."""

from collections import Counter
from collections.abc import Sequence

from reports.document import Replay, ReplayedStep
from reports.wording import listed, plural

LABELS = {
    "inherited": "inherited what a new machine lacks",
    "not_reproduced": "not reproduced",
    "passes_now": "scores higher now",
    "partial": "only partly played",
    "infra": "an infra failure now",
    "same": "the same reward",
}


def differing(replays: Sequence[Replay]) -> list[Replay]:
    return sorted(
        (
            replay
            for replay in replays
            if replay.status != "same" or replay.first_difference or replay.unplayed
        ),
        key=lambda replay: list(LABELS).index(replay.status),
    )


def cells(replay: Replay) -> list[str]:
    then, now = (
        "none" if reward is None else f"{reward:g}" for reward in (replay.recorded_reward, replay.reward)
    )
    unplayed = f" (not {listed(replay.unplayed, 3)})" if replay.unplayed else ""
    return [replay.task, replay.recording, then, now, LABELS[replay.status] + unplayed + _why(replay)]


def _why(replay: Replay) -> str:
    first, clauses = replay.first_difference, []
    told = replay.lacking or (replay.failed if replay.status == "partial" else None)
    if told and replay.lacking:
        verb = "read" if replay.status == "inherited" else "may have had"
        clauses.append(f"{_step(told)} {verb} {told.path or 'text'}, which a new machine lacks")
    elif told:
        clauses.append(f"{_step(told)} worked then, and fails now")
    if first and not (told and _step(told) == _step(first)):
        clauses.append(f"the output first differs in {_step(first)}")
    return f": {'; '.join(clauses)}" if clauses else ""


def _step(step: ReplayedStep) -> str:
    return f"step {step.step}" + (f" of {step.part}" if step.part else "")


def excerpts(replay: Replay) -> list[str]:
    """What the agent and the replay saw where they differ, if the report holds output."""
    steps = {_step(step): step for step in (replay.first_difference, replay.failed, replay.lacking) if step}
    return [
        f"{name}, {when}: {line}"
        for name, step in steps.items()
        if step.then or step.now
        for when, text in (("then", step.then), ("now", step.now))
        for line in (text or "(no other lines)").split("\n")
    ]


def tally(replays: Sequence[Replay]) -> str:
    counts = Counter[str](replay.status for replay in replays)
    parts = [f"{label}: {counts[status]:,}" for status, label in LABELS.items() if counts[status]]
    sentence = f"{plural(len(replays), 'recorded trial')} played again; {'; '.join(parts)}."
    if unseen := sum(not replay.compared_steps for replay in replays if replay.status == "same"):
        sentence += f" For {unseen:,} of those, only the reward could be compared."
    return sentence
