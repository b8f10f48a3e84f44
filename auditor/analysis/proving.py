"""From carriers or a history to minimal sources, proved by new runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from auditor.analysis.conditions import After, Alone, Beside, Condition
from auditor.analysis.confirm import Ledger, confirm
from auditor.analysis.leaks import Leak, also_left_by
from auditor.analysis.pool import Origin, Version, best_origin
from auditor.analysis.reduce import find_carriers_by_taking_away, shrink
from auditor.analysis.trials import Bar, Question, count_of

QUICK, CAREFUL, STRICT = Bar(10, 0.15), Bar(100, 0.01), Bar(1000, 0.002)
_WORTH_A_TEST, _WORTH_A_LAST_LOOK = Bar(10, 0.02), Bar(10, 0.001)
_SURVIVES = Bar(300, 0.15)
MOST_SOURCES = 12
_MOST_OTHER_SOURCES_TRIED = 2
_MOST_TRIES_ALONE = 10


class Undecided(Exception):
    """The suspect repeats, but could not be pinned down."""


@dataclass
class Prover:
    question: Question
    ledger: Ledger
    has_reset: bool
    has_mounts: bool
    is_sampled: bool

    def __post_init__(self) -> None:
        self._target, self._pool = self.question.target, self.question.target.pool
        self.suspected_sources: tuple[str, ...] = ()
        self.suspected_carriers: list[Version] = []

    def from_carriers(self, carriers: list[Version]) -> Leak | None:
        """None where no task really brings it about: the flip came of how we combined leftovers."""
        origins = self._origins(carriers)
        self.suspected_sources, self.suspected_carriers = tuple(it.task for it in origins), carriers
        can_apply = self.is_sampled and all(it.leftover.saved for it in carriers)
        if can_apply and all(it.is_alone or self._leaves_it_alone(it, carriers) for it in origins):
            return self._from_saved(origins, carriers)
        tried = []
        for replay in dict.fromkeys(self._replays(carriers, origins)):
            tried.append(replay)
            if self.question.screen(replay, _WORTH_A_TEST) and (leak := self.from_replay(replay, carriers)):
                return leak
        is_intermittent = not all(self._always_leaves(replay, carriers) for replay in tried)
        # A file written while another task's daemon ran may be the daemon's.
        if is_intermittent and not any(origin.attempt.beside_processes for origin in origins):
            return self._from_saved(origins, carriers)
        if is_intermittent:
            raise Undecided
        return self._last_look(tried, carriers)

    def _last_look(self, replays: list[After], carriers: list[Version]) -> Leak | None:
        """A steady target that is cleared here is called clean, and a leak may miss a few times in a row."""
        if self.question.counts(Alone()).flips:
            return None
        for replay in replays:
            if self.question.screen(replay, _WORTH_A_LAST_LOOK):
                if leak := self.from_replay(replay, carriers):
                    return leak
                if not self.question.counts(Alone()).flips:
                    raise Undecided
        return None

    def from_replay(self, replay: After, carriers: list[Version] | None = None) -> Leak | None:
        self.question.proven.add(replay)
        for bar in (QUICK, CAREFUL, STRICT):
            needed = replace(replay, tasks=self._needed_tasks(replay, bar))
            self.suspected_sources = needed.tasks
            if not self.question.flips(needed, bar):
                continue
            tasks = needed.tasks
            controls: list[Condition] = [
                replace(replay, tasks=tasks[:n] + tasks[n + 1 :]) for n in range(len(tasks))
            ]
            if leak := self._confirm(needed, tasks, controls):
                if carriers is None or not self._ever_leaves(needed, carriers):
                    carriers = self._take_away(needed)
                return self._complete(leak, carriers)
            if not self.question.screen(replay, CAREFUL):
                break
        self.question.proven.discard(replay)
        return None

    def _leaves_it_alone(self, origin: Origin, carriers: list[Version]) -> bool:
        """Whether a source seen only after other tasks needs none of them."""
        replay = After((origin.task,))
        own = [it for it in carriers if origin in it.origins]
        for _ in range(_MOST_TRIES_ALONE):
            flipped = self.question.flip.shows_in(self._target.sample(replay))
            left = {it.id for it in self._target.replays[replay][-1][0].left}
            if (flipped and self._ever_leaves(replay, own)) or left >= {it.leftover.id for it in own}:
                return True
        return False

    def _needed_tasks(self, replay: After, bar: Bar) -> tuple[str, ...]:
        if self.has_reset and not replay.fresh and self.question.flips(After(()), bar):
            return ()
        return tuple(
            shrink(replay.tasks, lambda some: self.question.flips(replace(replay, tasks=tuple(some)), bar))
        )

    def _origins(self, carriers: list[Version]) -> list[Origin]:
        """As few attempts as left them all."""
        chosen: list[Origin] = []
        for carrier in sorted(carriers, key=lambda it: len(it.origins)):
            if not any(origin in carrier.origins for origin in chosen):
                chosen.append(best_origin(carrier, self._target.id))
        return sorted(chosen, key=lambda it: it.number)

    def _replays(self, carriers: list[Version], origins: list[Origin]) -> Iterator[After]:
        for fresh in (False, True) if self.has_mounts else (False,):
            for tasks in self._sequences(carriers, origins):
                yield After(tasks, fresh)

    def _sequences(self, carriers: list[Version], origins: list[Origin]) -> Iterator[tuple[str, ...]]:
        keys = {carrier.key for carrier in carriers}
        writers = {origin.task for key in keys for it in self._pool.by_key[key] for origin in it.origins}
        for whole_history in (False, True):
            tasks: list[str] = []
            for origin in origins:
                before = [
                    it for it in origin.history.tasks if (whole_history or it in writers) and it not in tasks
                ]
                tasks += [*before, origin.task]
            yield tuple(tasks)
            if all(origin.is_alone for origin in origins):
                yield tuple(reversed(tasks))
        if len(carriers) == 1 and not carriers[0].is_joint:
            yield from ((task,) for task in carriers[0].sources[: _MOST_OTHER_SOURCES_TRIED + 1])

    def _left_in_replays(self, replay: After, carrier: Version) -> list[bool]:
        pattern = self._pool.pattern(carrier)
        return [
            any(
                fnmatchcase(it.key, pattern) if pattern else it.key == carrier.key
                for attempt in attempts
                for it in attempt.left
            )
            for attempts in self._target.replays[replay]
        ]

    def _ever_leaves(self, replay: After, carriers: list[Version]) -> bool:
        return all(any(self._left_in_replays(replay, carrier)) for carrier in carriers)

    def _always_leaves(self, replay: After, carriers: list[Version]) -> bool:
        """The very same versions, so that a replay which did not flip speaks against them."""
        wanted = {carrier.leftover.id for carrier in carriers if not self._pool.pattern(carrier)}
        return all(all(self._left_in_replays(replay, carrier)) for carrier in carriers) and all(
            wanted <= {it.id for attempt in attempts for it in attempt.left}
            for attempts in self._target.replays[replay]
        )

    def _from_saved(self, origins: list[Origin], carriers: list[Version]) -> Leak | None:
        """Prove it from all that the observed attempts left, for a source that may not do the same again."""

        def beside(some: list[Origin]) -> Beside:
            return Beside(frozenset({it.key: it for origin in some for it in origin.versions}.values()))

        if not self.question.flips(beside(origins), CAREFUL):
            return None
        origins = shrink(origins, lambda some: self.question.flips(beside(some), CAREFUL))
        controls: list[Condition] = [beside([it for it in origins if it is not origin]) for origin in origins]
        leak = self._confirm(beside(origins), tuple(origin.task for origin in origins), controls)
        return leak and self._complete(leak, carriers)

    def _confirm(
        self, exposed: After | Beside, sources: tuple[str, ...], controls: list[Condition]
    ) -> Leak | None:
        if len(sources) > MOST_SOURCES:
            raise Undecided
        target, flip = self._target, self.question.flip
        if not self.has_reset or exposed.fresh:
            controls = [it for it in controls if it not in (After((), exposed.fresh), Beside(frozenset()))]
        earlier = len(target.rewards[exposed]), len(target.alone)
        ruling = confirm(
            lambda condition: flip.shows_in(target.sample(condition, "confirm")),
            exposed,
            list(dict.fromkeys([Alone(), *controls])),
            self.ledger,
            target.bench,
        )
        if ruling == "undecided":
            raise Undecided
        if ruling == "refuted":
            return None
        self.question.proven.add(exposed)
        counts = count_of(target.rewards[exposed][earlier[0] :]), count_of(target.alone[earlier[1] :])
        return Leak(target.id, flip, True, sources, [], exposed, *counts)

    def _take_away(self, replay: After) -> list[Version]:
        if not replay.tasks:
            return []
        origins = [origin for task in replay.tasks for origin in self._pool.by_task.get(task, ())]
        origins.sort(key=lambda origin: origin.is_alone)
        known = {version.key: version for origin in origins for version in origin.versions}
        return find_carriers_by_taking_away(
            list(known.values()),
            lambda some: self.question.flips(Beside(frozenset(some), replay.fresh, replay.tasks), CAREFUL),
        )

    def _complete(self, leak: Leak, carriers: list[Version]) -> Leak:
        leak.carriers = carriers
        leak.also_left_by = also_left_by(self._pool, carriers, leak.sources)
        if leak.sources:
            is_likely = any(self._pool.is_mounted(it.leftover) for it in carriers)
            bar = CAREFUL if is_likely else _SURVIVES
            leak.survives_fresh = self.question.flips(replace(leak.proof, fresh=True), bar)
        return leak
