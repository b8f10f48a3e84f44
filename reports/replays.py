"""What became of a real agent's recorded trials on new machines, in words."""

from collections import Counter
from collections.abc import Sequence

from reports.document import Replay
from reports.wording import listed, plural

LABELS = {
    "not_reproduced": "not reproduced",
    "passes_now": "scores higher now",
    "partial": "differs, but was only partly played",
    "infra": "an infra failure now",
    "same": "the same",
}


def differing(replays: Sequence[Replay]) -> list[Replay]:
    return sorted(
        (replay for replay in replays if replay.status != "same"),
        key=lambda replay: list(LABELS).index(replay.status),
    )


def cells(replay: Replay) -> list[str]:
    then, now = (
        "none" if reward is None else f"{reward:g}" for reward in (replay.recorded_reward, replay.reward)
    )
    unplayed = f" (not {listed(replay.unplayed, 3)})" if replay.unplayed else ""
    return [replay.task, replay.recording, then, now, LABELS[replay.status] + unplayed]


def tally(replays: Sequence[Replay]) -> str:
    counts = Counter[str](replay.status for replay in replays)
    parts = [f"{label}: {counts[status]:,}" for status, label in LABELS.items() if counts[status]]
    return f"{plural(len(replays), 'recorded trial')} played again; {'; '.join(parts)}."
