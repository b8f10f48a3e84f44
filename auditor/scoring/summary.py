"""`audit score`: every figure for one set of results."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from auditor.scoring.leads import leads
from auditor.scoring.results import ReportedTrial, Results
from auditor.scoring.statistics import TaskTally, score, tally_by_task
from reports.document import Ending, Loss
from reports.scores import InfraTrial, Repeats, ScoreReport, Spending, TaskScore

_LARGEST_LISTED_K = 10


def summarise(results: Results) -> ScoreReport:
    trials = [trial.first_try() for trial in results.trials]
    strict = score(trials)
    tallies = tally_by_task(trials)
    tokens = _spending(trial.tokens for trial in trials if not trial.cause)
    retries = sum(trial.retries for trial in results.trials)
    last_rewards = math.fsum(trial.last_reward or 0 for trial in results.trials)
    return ScoreReport(
        **dict(strict),
        source=str(results.path),
        format=results.format,
        arms=results.arms,
        options=results.options,
        reward_sum=math.fsum(trial.strict_reward for trial in trials),
        missing=strict.infra_by_cause.get("missing", 0),
        retries=retries,
        pass_rate_after_retries=last_rewards / strict.trials if retries else None,
        harness=results.harness,
        repeats=repeats(tallies.values()),
        tokens=tokens,
        cost=_spending(trial.cost for trial in trials if not trial.cause),
        successes_per_million_tokens=strict.pass_rate * 1e6 / tokens.mean if tokens and tokens.mean else None,
        warnings=results.warnings,
        channels=results.channels,
        infra_trials=[_infra_trial(trial) for trial in results.trials if trial.failure],
        suspected_infra_trials=[_infra_trial(trial) for trial in results.trials if trial.is_suspected],
        losses=losses(results.trials),
        leads=leads(results),
        by_task=[
            TaskScore(task=task, trials=tally.trials, passes=tally.passes, pass_rate=tally.rate)
            for task, tally in sorted(tallies.items())
        ],
    )


def _infra_trial(trial: ReportedTrial) -> InfraTrial:
    reason = trial.failure or trial.diagnosis
    return InfraTrial(
        task=trial.task,
        trial=trial.name,
        cause=trial.loss,
        evidence=reason.evidence if reason else "",
        retries=trial.retries,
        reward_after_retries=trial.last_reward if trial.retries else None,
        harness_reward=trial.harness_reward,
    )


def losses(trials: Collection[ReportedTrial]) -> list[Loss]:
    """Group the trials that did not pass by how they ended. The group that costs most points is first."""
    groups: dict[tuple[Ending | None, str | None], list[ReportedTrial]] = defaultdict(list)
    for trial in trials:
        if trial.failure:
            groups[trial.loss, "recorded"].append(trial)
        elif trial.loss:
            groups[trial.loss, "suspected" if trial.is_suspected else None].append(trial)
    found = [
        Loss(
            ending=ending,
            infra=infra,
            trials=len(own),
            points=100 * math.fsum(1 - trial.first_try().strict_reward for trial in own) / len(trials),
            tasks=list(dict.fromkeys(trial.task for trial in own)),
        )
        for (ending, infra), own in groups.items()
    ]
    return sorted(found, key=lambda loss: -loss.points)


def repeats(tallies: Collection[TaskTally]) -> list[Repeats]:
    """Unbiased pass@k and pass^k, for each k that every task has enough trials for."""
    shapes = Counter((tally.trials, tally.passes) for tally in tallies)
    fewest = min(trials for trials, _ in shapes)

    def all_drawn_are(k: int, *, passing: bool) -> float:
        chances = (
            math.comb(passes if passing else trials - passes, k) / math.comb(trials, k) * tasks
            for (trials, passes), tasks in shapes.items()
        )
        return math.fsum(chances) / len(tallies)

    return [
        Repeats(k=k, pass_at_k=1 - all_drawn_are(k, passing=False), pass_hat_k=all_drawn_are(k, passing=True))
        for k in sorted({*range(1, min(fewest, _LARGEST_LISTED_K) + 1), fewest})
    ]


def _spending(amounts: Iterable[float | None]) -> Spending | None:
    known = [amount for amount in amounts if amount is not None]
    return Spending(mean=math.fsum(known) / len(known), trials=len(known)) if known else None
