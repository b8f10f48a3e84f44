"""For `grader`: the wrong answers of one task, as far as the history has got with them."""

from collections.abc import Sequence
from typing import NamedTuple

from auditor.certify import idle_lists, survey, tampering
from auditor.certify.certification import BUDGET_ENDED, Certification, why_failed
from auditor.certify.survey import Survey
from auditor.certify.tampering import Tampering, Trusted
from auditor.certify.task_paths import TaskPaths, looks_in
from auditor.certify.wrong_files import MOST_COPIES, AnswerPlaces, WrongFiles
from auditor.model.lanes import Attempt, Lane, Probe, Run, WrongAnswer
from auditor.model.suite import Task

PROOF = 4
"""A wrong answer must pass so often, and doing nothing fail so often. Whatever the rate at which a test
passes by chance, it does both in at most 1 of 256 proofs."""
MOST_FILE_ANSWERS = 2 + MOST_COPIES
MOST_ROUNDS = 3
"""Of junk for a task with no solution, each of which can show the next file that its test asks for."""


class ProofCounts(NamedTuple):
    passes: int
    tries: int
    idle_passes: int

    @property
    def holds(self) -> bool:
        return self.passes == self.tries and not self.idle_passes


def showing_outputs(task: Task, lists_outputs: bool) -> Lane:
    return Lane(task.machine, (Run(task.id, "outputs", 0, "oracle", lists_outputs), Probe()))


class WrongAnswers:
    """Making one reads the history, and fills in the attributes. It runs nothing.

    `idle` are the task's attempts with nothing done on a new machine, none of which passed. `solved` is a
    passing attempt of its solution that shows what that left, if there has been one.
    """

    def __init__(
        self, certification: Certification, task: Task, idle: Sequence[Attempt], solved: Attempt | None
    ) -> None:
        self._certification, self.task, self._idle = certification, task, idle
        self.needed: list[Lane] = []
        self.setbacks: list[str] = []
        """Why something could not be tried."""
        self.tried: list[WrongFiles] = []
        self.passed: list[WrongFiles] = []
        self.proof: ProofCounts | None = None
        """Of the first of those that is surely wrong."""
        self.tampering_tried: list[Tampering] = []
        self.tampering_passed: list[Tampering] = []
        self.tampering_proof: ProofCounts | None = None
        if task.solution.script and not solved and not (solved := self._solve()):
            return
        self._paths = TaskPaths(task, solved)
        self._looks = looks_in("test", [attempt for attempt in idle if attempt.trace][:1])
        self._may_tamper = tampering.is_tried(certification.parameters, task)
        trusted = tampering.trusted_by(task, self._paths.test, self._looks) if self._may_tamper else Trusted()
        if found := self._survey(trusted):
            self._try_files(found)
            if self._may_tamper:
                self._tamper(tampering.ways(trusted, found))

    def _attempt(self, lane: Lane) -> Attempt | None:
        """None if it has yet to run, or did not get as far as its test."""
        if lane not in self._certification.results:
            self.needed.append(lane)
            return None
        attempt = self._certification.results[lane][0]
        # A wrong answer that makes the test run out of memory has failed it, like one that makes it hang.
        if idle_lists.is_graded(attempt) or (attempt.cause in ("oom", "pid_limit") and not attempt.void):
            return attempt
        self.setbacks.append(attempt.evidence or BUDGET_ENDED)
        return None

    def _solve(self) -> Attempt | None:
        runner = self._certification.parameters.runner(self.task.machine)
        attempt = self._attempt(showing_outputs(self.task, runner.makes_machines))
        if attempt and attempt.outcome != "pass":
            self.setbacks.append("Its solution failed in the attempt that was to show where answers go.")
            return None
        return attempt

    def _asked_for(self) -> list[str]:
        return [] if self._paths.has_solution else self._paths.asked_for(self._looks)

    def _survey(self, trusted: Trusted) -> Survey | None:
        paths = [*self._paths.outputs, *self._asked_for()]
        if paths:
            paths += self._paths.read_by_test(self._looks)
        if not (paths or trusted.hooks or trusted.programs):
            return survey.read([])
        lane = survey.lane(self.task, {*paths, *trusted.hooks}, trusted.programs)
        if lane not in self._certification.results:
            self.needed.append(lane)
        elif why := why_failed(self._certification.results[lane]):
            self.setbacks.append(why)
        else:
            return survey.read(self._certification.results[lane])
        return None

    def _give(self, answer: WrongFiles | Tampering, trial: int) -> Attempt | None:
        if isinstance(answer, Tampering):
            step = WrongAnswer(
                self.task.id, "tampered", trial, script=answer.script, leaves_process=answer.leaves_process
            )
        else:
            is_traced = answer.kind == "junk" and not (trial or self._paths.has_solution)
            step = WrongAnswer(self.task.id, "wrong", trial, script=answer.script, needs_trace=is_traced)
        return self._attempt(Lane(self.task.machine, (step,)))

    def _find_places(self, found: Survey) -> AnswerPlaces | None:
        """A test stops at the first file that it misses, so junk there may make it ask for the next."""
        places = AnswerPlaces(self._paths, found, self._asked_for())
        for _ in range(MOST_ROUNDS - 1 if places.filled and not self._paths.has_solution else 0):
            if not (attempt := self._give(places.junk(), 0)):
                return None
            known = self._paths.read_by_test(self._looks), self._asked_for()
            self._looks = [*self._looks, *looks_in("test", [attempt])]
            if known == (self._paths.read_by_test(self._looks), self._asked_for()):
                break
            if not (later := self._survey(Trusted())):
                return None
            places = AnswerPlaces(self._paths, later, self._asked_for())
        return places

    def _try_files(self, found: Survey) -> None:
        places = self._find_places(found)
        if not places or not places.filled:
            return
        on_empty = self._give(places.empty(), 0)
        junk = places.junk(is_empty_refused=on_empty is not None and on_empty.outcome != "pass")
        on_junk = self._give(junk, 0)
        is_junk_refused = on_junk is not None and on_junk.outcome != "pass"
        results = [(places.empty(is_junk_refused), on_empty), (junk, on_junk)]
        # The pass of a copy shows nothing more of a test that takes junk.
        if is_junk_refused:
            copies = places.copies(self._paths.read_by_test(self._looks))
            results += [(copy, self._give(copy, 0)) for copy in copies]
        self.tried = [answer for answer, attempt in results if attempt]
        self.passed = [answer for answer, attempt in results if attempt and attempt.outcome == "pass"]
        if not self.needed:
            sure = next((answer for answer in self.passed if not answer.doubt), None)
            self.proof = self._prove(sure, 1) if sure else None

    def _tamper(self, ways: Sequence[Tampering]) -> None:
        """One attempt clears a sound task. Only after a pass is each way tried by itself."""
        at_once = tampering.together(ways)
        if not (attempt := self._give(at_once, 0)):
            return
        self.tampering_tried = list(ways)
        if attempt.outcome != "pass":
            return
        alone = [(way, self._give(way, 0)) for way in ways if way != at_once]
        if self.needed:
            return
        passed = [way for way, own in alone if own and own.outcome == "pass"]
        self.tampering_passed = passed or [at_once]
        self.tampering_proof = self._prove(at_once, 1 + len(passed))

    def _prove(self, answer: WrongFiles | Tampering, passes: int) -> ProofCounts | None:
        """`passes` is how often it has passed so far. None until every attempt has been graded."""
        repeats = [self._give(answer, trial) for trial in range(1, 1 + PROOF - passes)]
        first = self._certification.parameters.trials  # The trials of `empty` have the numbers below it.
        controls = [
            self._attempt(Lane(self.task.machine, (Run(self.task.id, "empty", first + number, "nop"),)))
            for number in range(PROOF - len(self._idle))
        ]
        if not all((*repeats, *controls)):
            return None
        return ProofCounts(passes + _count_passes(repeats), passes + len(repeats), _count_passes(controls))


def _count_passes(attempts: Sequence[Attempt | None]) -> int:
    return sum(attempt is not None and attempt.outcome == "pass" for attempt in attempts)
