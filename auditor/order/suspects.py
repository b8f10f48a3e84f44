"""From a lead to a suspect: repeat the flip, and cut its order down to the tasks that it needs."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

from auditor.model.history import Suspect
from auditor.order.bisecting import TRIALS_TO_SEEM_STEADY, one_source
from auditor.order.evidence import Evidence, Observation
from auditor.order.reach import Reach
from auditor.order.shrinking import TooMany, halve, shrink
from auditor.order.target import FLIPS_TO_BLAME_THE_LOAD, Lead, Target
from auditor.order.treatments import After, Alone, During, Loaded
from auditor.order.trials import ALONE_BEFORE_A_LONG_ORDER, Trials

MOST_NAMED = 4
"""Where a flip needs more sources than this, we do not claim that each of them is needed."""
_BUSY_SHARE = 0.25
"""A task that uses the CPU for less of its time than this is as good as idle."""
_LOOPS_FOR_A_BUSY_SOURCE = 8
"""A source's CPU time does not tell how many of its processes competed, so the control errs high."""


def suspect_behind(lead: Lead, target: Target, reach: Reach, scripts: str) -> Suspect | None:
    """None if the flip does not come again. `scripts` are the target's. Raises Unanswered."""
    evidence, seen = reach.evidence, lead.seen
    trials = Trials(evidence, seen.task, lead.flip)
    treatment = trials.flipping = evidence.without_needless_wait(seen.treatment)
    if isinstance(treatment, Loaded):
        _blames_the_load(trials, treatment)
        return None
    if isinstance(treatment, During):
        return _of_overlap(trials, target, treatment)
    assert isinstance(treatment, After)
    guesses = _guesses(seen, reach)
    if not guesses:
        # Nothing points to a source, so the target's own noise is ruled out first, where that costs less.
        is_cleared = seen.lane.is_serial and evidence.traced_attempts(seen.task)
        most = ALONE_BEFORE_A_LONG_ORDER
        trials.at_least(Alone(), most if is_cleared else min(len(treatment.tasks), most))
    return _of_order(trials, target, treatment, guesses or _named_in(scripts, seen))


def _guesses(seen: Observation, reach: Reach) -> list[tuple[str, ...]]:
    """The parts of its order that the traces point to, the likeliest first."""
    evidence = reach.evidence
    if not (seen.lane.is_serial and evidence.traced_attempts(seen.task)):
        return []
    met, read = seen.met(), reach.read_by(seen.task)
    makers = [met[version] for version in evidence.contacts_of(seen) if version in read]
    singles = [(maker.task,) for maker in makers][:2]
    recipes = [reach.recipe(maker) for maker in makers[:1]]
    reaching = reach.reaching(seen.task)
    together = tuple(task for task in seen.before if task in reaching)
    return [tasks for tasks in dict.fromkeys([*singles, *recipes, together]) if tasks]


def _named_in(scripts: str, seen: Observation) -> list[tuple[str, ...]]:
    """Without a trace, the best guess is a task that left what the target's scripts or output name."""
    text = scripts + seen.attempt.output
    words = {*re.findall(r"[\w.@+-]+", text), *re.findall(r"\w+", text)}
    named = {
        maker.task for version, maker in seen.met().items() if re.split("[/:]", version.key)[-1] in words
    }
    return [tuple(task for task in seen.before if task in named)] if named else []


def _of_order(trials: Trials, target: Target, whole: After, guesses: list[tuple[str, ...]]) -> Suspect | None:
    evidence = trials.evidence

    def flips(tasks: Sequence[str]) -> bool:
        return trials.flips(replace(whole, tasks=tuple(tasks)))

    if evidence.capabilities.has_reset and not (whole.fresh or whole.by_harness) and flips(()):
        return Suspect(trials.target, trials.flip, ()) if trials.repeats(After(())) else None
    shorter = (tasks for tasks in guesses if len(tasks) < len(whole.tasks))
    order, is_least = replace(whole, tasks=next(filter(flips, shorter), whole.tasks)), True
    if len(order.tasks) > 1:
        favoured = {task for tasks in guesses[:1] for task in tasks}
        if source := one_source(trials, target, order, favoured):
            order = replace(order, tasks=(source,))
        elif shortest := next(filter(trials.repeats, _flipping_parts(trials, target, order)), None):
            trials.flipping = shortest
            order, is_least = _several_sources(trials, shortest)
        else:
            return None
    needed = _with_requirement(trials, order)
    if not trials.repeats(needed):
        return None
    wait = needed.wait if evidence.wait_after(order.tasks) != "none" else "none"
    return Suspect(
        trials.target,
        trials.flip,
        needed.tasks,
        needed.fresh,
        wait,
        by_harness=needed.by_harness,
        requires=needed.requires,
        is_least=is_least,
    )


def _flipping_parts(trials: Trials, target: Target, order: After) -> list[After]:
    """The order, and before it those of its parts that were seen to flip the target, the shortest first.

    A part that does not flip may only have been lucky, but one that does is a sure step forward. Only parts
    that are much shorter count, since each new start has to repeat its flip.
    """
    longest = min(max(len(order.tasks) // 2, MOST_NAMED), len(order.tasks) - 1)
    flipped = (seen.before for seen in target.unexplained if trials.flip.shows_in(seen.attempt))
    short = {tasks for tasks in flipped if 0 < len(tasks) <= longest and set(tasks) <= set(order.tasks)}
    parts = [replace(order, tasks=tasks) for tasks in sorted(short, key=lambda tasks: (len(tasks), tasks))]
    return [*filter(trials.seems_to_flip, parts), order]


def _several_sources(trials: Trials, order: After) -> tuple[After, bool]:
    """The part of an order that it takes, and whether each of its tasks is needed."""

    def flips(tasks: Sequence[str]) -> bool:
        return trials.flips(replace(order, tasks=tuple(tasks)))

    def runs_of(some: Sequence[str]) -> list[str]:
        return [task for task in tasks if task in some]

    tasks = halve(order.tasks, flips)
    if len(tasks) > MOST_NAMED >= len(distinct := list(dict.fromkeys(tasks))):
        tasks = runs_of(shrink(distinct, lambda some: flips(runs_of(some)), MOST_NAMED))
    if len(tasks) > MOST_NAMED and _is_by_count(trials, replace(order, tasks=tuple(tasks))):
        counts = range(len(tasks) // 2 + 1, len(tasks))
        count = counts.start + bisect_left(counts, True, key=lambda count: flips(tasks[-count:]))
        return replace(order, tasks=tuple(tasks[-count:])), count <= MOST_NAMED
    try:
        return replace(order, tasks=tuple(shrink(tasks, flips, MOST_NAMED))), True
    except TooMany:
        # A leak that bites only sometimes also seems to need many tasks. More trials show which it is.
        if trials.tally(order).trials < 2 * TRIALS_TO_SEEM_STEADY:
            trials.run(order)
        return replace(order, tasks=tuple(tasks)), False


def _is_by_count(trials: Trials, order: After) -> bool:
    """Whether as many runs of just one task flip it too."""
    may_repeat = trials.evidence.capabilities.may_repeat_in_a_list or not order.by_harness
    return may_repeat and trials.flips(replace(order, tasks=order.tasks[-1:] * len(order.tasks)))


def _with_requirement(trials: Trials, order: After) -> After:
    """A sampled agent leaves its leftover only sometimes, and trials without that would be wasted."""
    attempts = trials.evidence.under(trials.target, order)
    keys = {seen: {version.key for version in seen.met()} for seen in attempts}
    flipped = [keys[seen] for seen in attempts if trials.flip.shows_in(seen.attempt)]
    others = [keys[seen] for seen in attempts if not trials.flip.shows_in(seen.attempt)]
    if len(flipped) < 2 or not others:
        return order
    return replace(order, requires=min(set.intersection(*flipped).difference(*others), default=None))


def _of_overlap(trials: Trials, target: Target, whole: During) -> Suspect | None:
    def during(pairs: list[tuple[str, float]]) -> During:
        return During(tuple(task for task, _ in pairs), tuple(offset for _, offset in pairs), whole.fresh)

    capabilities = trials.evidence.capabilities
    # A harness may run its tasks in another way altogether once it is asked to overlap them.
    if capabilities.is_black_box and _blames_the_load(trials, Loaded(0)):
        return None
    if not trials.repeats(whole):
        return None
    pairs = list(zip(whole.tasks, whole.offsets, strict=True))
    needed = during(shrink(pairs, lambda some: trials.flips(during(some)), len(pairs)))
    loops = _busy_loops(trials.evidence, needed.tasks)
    if not trials.repeats(needed) or _blames_the_load(trials, Loaded(loops)):
        return None
    in_turn = After(needed.tasks, whole.fresh, by_harness=capabilities.is_black_box)
    if trials.flips(in_turn):
        trials.flipping = in_turn
        return _of_order(trials, target, in_turn, [])
    return Suspect(
        trials.target, trials.flip, needed.tasks, whole.fresh, offsets=needed.offsets, busy_loops=loops
    )


def _blames_the_load(trials: Trials, load: Loaded) -> bool:
    """If so, it is tried until the history shows that to the verdict too."""
    if not trials.flips(load):
        return False
    tally = trials.tally(load)
    if tally.flips < FLIPS_TO_BLAME_THE_LOAD and tally.trials < ALONE_BEFORE_A_LONG_ORDER:
        trials.run(load)
    return True


def _busy_loops(evidence: Evidence, sources: tuple[str, ...]) -> int:
    usages = [seen.attempt.usage for task in sources for seen in evidence.alone(task)]
    is_idle = all(
        usage and usage.cpu_seconds is not None and usage.cpu_seconds < _BUSY_SHARE * usage.wall_seconds
        for usage in usages
    )
    return len(sources) if is_idle else max(_LOOPS_FOR_A_BUSY_SOURCE, len(sources))
