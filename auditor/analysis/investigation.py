"""Follow up every attempt of one target whose result differed from its results alone."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from auditor.analysis.conditions import After, Alone, Beside
from auditor.analysis.confirm import Ledger
from auditor.analysis.leaks import Leak, explained_by, is_same_cause, siblings
from auditor.analysis.pool import History, Meeting, Version, best_origin, mask_of
from auditor.analysis.proving import CAREFUL, QUICK, STRICT, Prover, Undecided
from auditor.analysis.reduce import find_carriers
from auditor.analysis.trials import Bar, Flip, Noise, Question, Target, Untestable, count_of
from auditor.running.lanes import BudgetSpent

_REPEATS, _REPEATS_IF_FLAKY, _REPEATS_AMONG_NOISE = Bar(100, 0.15), Bar(100, 0.7), Bar(3000, 0.7)
MOST_CAUSES = 5
_MOST_REDUCTIONS = 12
_MOST_TRIALS_FOR_FLAKINESS = 30
_SHORT_HISTORY = 12
_MOST_SUSPECTED_SOURCES = 5


@dataclass
class Setting:
    """What the investigations on one machine share."""

    ledger: Ledger
    has_reset: bool
    has_mounts: bool
    is_sampled: bool
    has_flaky_tasks: bool = False
    known_carriers: set[Version] = field(default_factory=set)


class Investigation:
    def __init__(self, target: Target, setting: Setting, scripts: str) -> None:
        self.target, self._setting, self._scripts = target, setting, scripts
        self.leaks: list[Leak] = []
        self.tested = 0
        """A mask of the versions that it has met without harm, or that are explained."""
        self.explained = 0
        self.is_over = False
        """Nothing more can be learnt: it has too many causes, or one that cannot be taken away."""
        self.is_cut_short = False
        self.artefacts = 0
        self._reductions = 0
        self._clues = ""

    @property
    def is_flaky(self) -> bool:
        return len(set(self.target.alone)) > 1

    def review(self, meetings: Collection[Meeting]) -> None:
        suspects = []
        for meeting in meetings:
            if self.target.flips_against_alone(meeting.attempt.reward):
                suspects.append(meeting)
                if meeting.history is None:
                    self.target.rewards[self._beside(meeting.met)].append(meeting.attempt.reward)
            elif self.target.alone:
                self.tested |= meeting.met
        # The hunt's states come first: they hold the most, so they explain the most.
        for meeting in sorted(suspects, key=lambda it: it.history is not None):
            for flip in self.target.flips_against_alone(meeting.attempt.reward):
                if not self.is_over:
                    self._follow(meeting, flip)

    def _beside(self, mask: int) -> Beside:
        return Beside(frozenset(self.target.pool.unmask(mask)))

    def _follow(self, meeting: Meeting, flip: Flip) -> None:
        question, setting = Question(self.target, flip), self._setting
        prover = Prover(question, setting.ledger, setting.has_reset, setting.has_mounts, setting.is_sampled)
        self._clues = self._scripts + meeting.attempt.output
        found_before = len(self.leaks)
        try:
            is_explained = self._is_explained(meeting, flip)
            if not (meeting.history and meeting.met & ~self.tested == 0 and (is_explained or self.is_flaky)):
                self._search_state(meeting, prover, is_explained)
            if meeting.history and not is_explained and len(self.leaks) == found_before:
                self._search_history(meeting.history, meeting.attempt.reward, prover)
        except (BudgetSpent, Undecided, Untestable):
            self._leave_open(meeting, prover)

    def _is_explained(self, meeting: Meeting, flip: Flip) -> bool:
        before = set(meeting.history.tasks if meeting.history else ())
        return any(
            leak.flip.effect == flip.effect
            and (meeting.met & self.explained if leak.carriers else before >= set(leak.sources))
            for leak in self.leaks
        )

    def _search_state(self, meeting: Meeting, prover: Prover, is_explained: bool) -> None:
        """Find a cause among the saved leftovers, remove it, and look for another."""
        question = prover.question
        if meeting.history and not is_explained and meeting.met:
            self.target.rewards[self._beside(meeting.met)].append(meeting.attempt.reward)
        while (state := meeting.met & ~self.explained) and not self.is_over:
            condition = self._beside(state)
            is_second_look = state != meeting.met
            # Saved leftovers alone cost one execution a trial, and often are enough.
            saved = Beside(frozenset(it for it in condition.versions if it.leftover.saved))
            is_worth_a_try = (
                saved.versions and saved != condition and not is_second_look and not self.is_flaky
            )
            if (
                is_worth_a_try
                and question.flip.shows_in(self.target.sample(saved))
                and self._repeats(saved, question)
            ):
                condition = saved
            if is_second_look and not question.flips(condition, Bar(_REPEATS.yes, QUICK.no)):
                break
            if not self._repeats(condition, question):
                break
            try:
                with question.assuming(condition):
                    self._find_cause(condition, prover)
            except Noise:
                break
        if not self.is_over:
            self.tested |= meeting.met

    def _repeats(self, condition: After | Beside, question: Question) -> bool:
        if not question.screen(condition, _REPEATS_IF_FLAKY if self.is_flaky else _REPEATS):
            return False
        flips, trials = question.counts(condition)
        is_noisy = self._setting.has_flaky_tasks or self.is_flaky or flips < trials
        return not is_noisy or question.screen(condition, _REPEATS_AMONG_NOISE)

    def _find_cause(self, state: Beside, prover: Prover) -> None:
        question = prover.question
        if self._setting.has_reset and question.flips(After(()), CAREFUL):
            self._accept(prover.from_replay(After(())))
            if self.is_over:
                return
        carriers: list[Version] = []
        for bar, check in ((QUICK, CAREFUL), (CAREFUL, STRICT), (STRICT, STRICT)):
            self._reductions += 1
            if self._reductions > _MOST_REDUCTIONS:
                raise Undecided
            carriers = self._reduce(state, question, bar)
            if self._are_minimal(carriers, question, check):
                self._attribute(carriers, prover)
                return
            if not question.screen(state, STRICT):
                question.proven.clear()
                raise Noise
        raise Undecided

    def _reduce(self, state: Beside, question: Question, bar: Bar) -> list[Version]:
        return find_carriers(
            self.target.pool,
            self.target.id,
            sorted(state.versions, key=lambda it: it.number),
            lambda some: question.flips(Beside(frozenset(some)), bar),
            set(self._setting.known_carriers),
            self._clues,
        )

    def _are_minimal(self, carriers: list[Version], question: Question, bar: Bar) -> bool:
        whole = frozenset(carriers)
        lesser = [whole - {carrier} for carrier in carriers if len(whole) > 1]
        return question.flips(Beside(whole), bar) and not any(
            question.flips(Beside(it), bar) for it in lesser
        )

    def _attribute(self, carriers: list[Version], prover: Prover) -> None:
        pool = self.target.pool
        sources = tuple(best_origin(carrier, self.target.id).task for carrier in carriers)
        if any(is_same_cause(leak, sources, carriers) for leak in self.leaks):
            self._explain({*carriers, *siblings(pool, carriers, sources)})
            return
        if sum(leak.confirmed for leak in self.leaks) >= MOST_CAUSES:
            self.is_over = True
            return
        prover.question.proven.add(Beside(frozenset(carriers)))
        leak = prover.from_carriers(carriers)
        self.artefacts += leak is None
        self._accept(leak)
        self._explain(carriers)

    def _search_history(self, history: History, reward: float, prover: Prover) -> None:
        """Saved state did not show it again, which clears nobody: replay what really ran."""
        question, replay = prover.question, After(history.tasks, history.fresh)
        self.target.rewards[replay].append(reward)
        if history.position > 1:
            for _ in range(min(_MOST_TRIALS_FOR_FLAKINESS, 3 * history.position) - len(self.target.alone)):
                if question.counts(Alone()).flips:
                    break
                self.target.sample(Alone())
        flips, trials = question.counts(Alone())
        if flips and (history.position > _SHORT_HISTORY or 4 * flips >= trials):
            return  # it does this alone too, and a replay would cost more than it could tell
        if self._repeats(replay, question):
            with suppress(Noise), question.assuming(replay):
                leak = prover.from_replay(replay)
                if leak is None and question.screen(replay, STRICT):
                    raise Undecided
                self._accept(leak)

    def _accept(self, leak: Leak | None) -> None:
        if leak is None:
            return
        self._explain(explained_by(self.target.pool, leak, self.leaks))
        if not any(is_same_cause(other, leak.sources, leak.carriers) for other in self.leaks):
            self.leaks.append(leak)
        self._setting.known_carriers.update(leak.carriers)
        self.is_over |= not leak.sources

    def _explain(self, versions: Collection[Version]) -> None:
        self.explained |= mask_of(versions)
        self.tested |= self.explained

    def _leave_open(self, meeting: Meeting, prover: Prover) -> None:
        question, history = prover.question, meeting.history
        self.is_over = self.is_cut_short = True
        if not question.proven and (self.is_flaky or self._is_explained(meeting, question.flip)):
            return  # no run points to a new suspect
        proof = (
            After(history.tasks, history.fresh) if history else self._beside(meeting.met & ~self.explained)
        )
        sources = prover.suspected_sources if len(prover.suspected_sources) <= _MOST_SUSPECTED_SOURCES else ()
        if sources and not self._setting.is_sampled:
            proof = After(sources)
        exposed = count_of(self.target.rewards[proof] or [meeting.attempt.reward])
        self.leaks.append(
            Leak(
                self.target.id,
                question.flip,
                False,
                sources,
                prover.suspected_carriers,
                proof,
                exposed,
                count_of(self.target.alone),
            )
        )
