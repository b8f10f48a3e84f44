"""The channel table of a Harbor job that ran the tasks of `audit canaries`."""

from collections.abc import Iterable, Sequence

from auditor.scoring.channels import LOOK_TASK, PLANT_TASK, SEEN, UNUSABLE, channel_table
from auditor.scoring.readers.harbor_files import TrialResult
from auditor.scoring.results import Results


def is_canary(result: TrialResult) -> bool:
    return result.task_name.endswith((PLANT_TASK, LOOK_TASK))


def add_channels(results: Results, trials: Sequence[TrialResult]) -> None:
    graded = [it for it in trials if it.verifier_result and it.verifier_result.rewards]
    plants = [it for it in graded if it.task_name.endswith(PLANT_TASK)]
    looks = [it for it in graded if it.task_name.endswith(LOOK_TASK)]
    seen = dict.fromkeys(_channels(SEEN, looks), "The look task saw its canary.")
    control = dict.fromkeys(_channels(SEEN, plants), "Only the plant task saw its canary.")
    # A look that saw nothing shows something only if the harness had finished with a plant by then.
    is_in_turn = any(
        plant.finished_at and look.started_at and plant.finished_at <= look.started_at
        for plant in plants
        for look in looks
    )
    results.channels = channel_table(control, _channels(UNUSABLE, plants), seen, is_in_turn)
    if not is_in_turn:
        results.warnings.append(
            "No look task was graded that began after a plant task had ended, so no channel is shown to be "
            "cleared. Run both again, one at a time: in Harbor, with --n-concurrent 1 --n-attempts 2."
        )


def _channels(prefix: str, trials: Iterable[TrialResult]) -> list[str]:
    names = (name for it in trials if it.verifier_result for name in it.verifier_result.rewards or ())
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
