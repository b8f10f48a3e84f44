"""Which suspects a history proves. Only lanes that were run for a suspect, after it was named, count."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, islice

from auditor.model.history import Carrier, Suspect
from auditor.order import betting
from auditor.order.evidence import Evidence, Index, Observation
from auditor.order.odds import Tally, odds
from auditor.order.sweeps import name_in
from auditor.order.treatments import After, Alone, During, Loaded, Treatment, sources_of

LIKELY, UNLIKELY = 10, 0.15
"""The odds at which a question is answered, where a wrong answer only costs executions."""
SURE = 80
"""The odds at which an answer is worth a proof."""
HOPELESS = 0.002
"""The odds at which a suspect is given up."""
_STRANGERS = 3


@dataclass
class Proof:
    """The trials of one suspect, whether or not they suffice."""

    number: int
    suspect: Suspect
    evidence: Evidence
    level: float
    carriers: list[Carrier] | None
    """None until they have been looked for."""

    @property
    def exposed(self) -> After | During:
        suspect = self.suspect
        if suspect.offsets:
            return During(suspect.sources, suspect.offsets, suspect.fresh)
        return After(suspect.sources, suspect.fresh, suspect.wait, suspect.by_harness, suspect.requires)

    @property
    def is_at_import(self) -> bool:
        sources = self.suspect.sources
        return bool(sources) and all(source in self.evidence.capabilities.test_files for source in sources)

    @property
    def controls(self) -> list[Treatment]:
        """The target alone and, where the sources are said to be the least that flip it, without each."""
        exposed, capabilities = self.exposed, self.evidence.capabilities
        controls: list[Treatment] = [Alone()]
        if isinstance(exposed, During):
            # To collide, the sources must do more than they do by running first, or by taking the CPU.
            controls.append(After(exposed.tasks, exposed.fresh, by_harness=capabilities.is_black_box))
            controls.append(Loaded(max(self.suspect.busy_loops, 1)))
        is_each_left_out = self.suspect.is_least and len(exposed.tasks) > 1
        is_after_reset = isinstance(exposed, After) and capabilities.has_reset and not exposed.fresh
        if is_after_reset and exposed.tasks and not is_each_left_out:
            controls.append(After(()))
        if is_each_left_out:
            controls += [without_source(exposed, place) for place in range(len(exposed.tasks))]
        return list(dict.fromkeys(controls))

    @cached_property
    def _trials(self) -> dict[Treatment, list[Observation]]:
        found: dict[Treatment, list[Observation]] = {}
        # In the order in which they began, since the order in which they end may depend on the result.
        for seen in sorted(self.evidence.trials.get(self.number, ()), key=lambda seen: seen.recorded.id):
            if seen.task == self.suspect.target:
                found.setdefault(self.evidence.without_needless_wait(seen.treatment), []).append(seen)
        return found

    def trials(self, treatment: Treatment) -> list[Observation]:
        if isinstance(treatment, After):
            treatment = self.evidence.without_needless_wait(replace(treatment, requires=None))
        return self._trials.get(treatment, [])

    def tally(self, treatment: Treatment) -> Tally:
        return Tally.of(self.suspect.flip, self.trials(treatment))

    def rounds_to_win(self, level: float) -> dict[Treatment, int]:
        """For each control that is not beaten yet, the fewest rounds that could beat it."""
        flip, rounds = self.suspect.flip, {}
        for control in self.controls:
            pairs = zip(self.trials(self.exposed), self.trials(control), strict=False)
            flips = [
                (flip.shows_in(exposed.attempt), flip.shows_in(other.attempt)) for exposed, other in pairs
            ]
            if needed := betting.rounds_to_win(flips, level):
                rounds[control] = needed
        return rounds

    @cached_property
    def is_confirmed(self) -> bool:
        return not self.rounds_to_win(self.level)

    @cached_property
    def is_refuted(self) -> bool:
        """More rounds would be wasted: a control flips the target about as often, or suffices by itself."""
        exposed = self.tally(self.exposed)
        alone = Tally.of(self.suspect.flip, self.evidence.alone(self.suspect.target))
        for control in self.rounds_to_win(self.level):
            tally = self.tally(control)
            # Where both sides always flip, the odds hardly move, so that case is tested for itself.
            if tally.flips >= max(exposed.flips, 5) or odds(exposed, tally) < HOPELESS:
                return True
            is_part = isinstance(self.exposed, After) and bool(sources_of(control))
            if is_part and odds(tally, alone) >= SURE:
                return True
        return False

    def also_flips(self, treatment: Treatment) -> bool | None:
        """Whether another treatment flips the target too. None until enough of its trials have run."""
        flip, target = self.suspect.flip, self.suspect.target
        tally = Tally.of(flip, self.evidence.under(target, treatment))
        chance = odds(tally, Tally.of(flip, self.evidence.alone(target)), self.tally(self.exposed))
        return None if not tally.trials or UNLIKELY < chance < LIKELY else chance >= LIKELY

    @property
    def on_new_machine(self) -> After | During:
        """As `exposed`, but with a change of machine before the target."""
        if isinstance(self.exposed, During):
            return replace(self.exposed, fresh=True)
        return replace(self.exposed, fresh=True, by_harness=False)

    @cached_property
    def survives_fresh(self) -> bool | None:
        """None until that has been tried. Machines that share nothing need no trial."""
        capabilities = self.evidence.capabilities
        if self.suspect.fresh:
            return True
        if not self.suspect.sources or (capabilities.is_sealed and not capabilities.mounts):
            return False
        if self.suspect.offsets and capabilities.is_black_box:  # one invocation has one machine
            return bool(capabilities.shared)
        return self.also_flips(self.on_new_machine)

    @cached_property
    def carrier_keys(self) -> set[str]:
        return {leftover.key for carrier in self.carriers or () for leftover in carrier.leftovers}

    def is_carrier(self, key: str) -> bool:
        return key in self.carrier_keys or any(carrier.covers(key) for carrier in self.carriers or ())

    @cached_property
    def leavers(self) -> set[str]:
        """The tasks that leave one of its carriers by themselves."""
        versions = (version for version in self.evidence.versions if self.is_carrier(version.key))
        leavers = {maker.task for version in versions for maker in version.makers if maker.is_alone}
        return leavers | self.changers

    @cached_property
    def changers(self) -> set[str]:
        """The tasks that change one of its carriers alone in a fork, though maybe not as its sources do."""
        names = {key.partition(":")[2] for key in self.carrier_keys}
        return {
            task
            for task, changes in self.evidence.changes.items()
            if not names.isdisjoint(map(name_in, changes))
        }

    @property
    def after_strangers(self) -> list[After]:
        """The same number of runs, of tasks that were not accused. Empty where leftovers tell as much."""
        exposed = self.exposed
        is_seen = any(not key.startswith("memory:") for key in self.carrier_keys)
        if self.evidence.capabilities.can_fork:
            # Most tasks may change a variable, and only few of them to a value that does harm.
            is_rare = 0 < len(self.changers) <= len(self.evidence.tasks) / 2
            is_seen = is_rare or self.is_at_import or (is_seen and not self.changers)
        if isinstance(exposed, During) or not exposed.tasks or (is_seen and len(exposed.tasks) == 1):
            return []
        runs, target = len(exposed.tasks), self.suspect.target
        may_repeat = self.evidence.capabilities.may_repeat_in_a_list or not exposed.by_harness
        strangers = [task for task in self.evidence.tasks if task not in (*exposed.tasks, target)]
        orders = []
        for number in range(_STRANGERS):
            # Where strangers are few, the sources fill up the order. Each order lacks another of those.
            lacking = exposed.tasks[number % runs]
            tasks = [task for task in dict.fromkeys([*strangers, *exposed.tasks]) if task != lacking]
            if may_repeat and len(tasks) < _STRANGERS and target not in exposed.tasks:
                tasks.append(target)
            if len(tasks) >= (1 if may_repeat else runs):
                orders.append(tuple(islice(cycle(tasks), number, number + runs)))
        return [replace(exposed, tasks=tasks, requires=None) for tasks in dict.fromkeys(orders)]

    @cached_property
    def after_any(self) -> int | None:
        """If it hardly matters which tasks ran first: how many it takes."""
        sources, evidence = self.suspect.sources, self.evidence
        if strangers := self.after_strangers:
            answers = [True, *map(self.also_flips, strangers)]
        elif len(sources) == 1 and not self.suspect.offsets and len(evidence.tasks) > 1:
            answers = [task in self.leavers for task in evidence.tasks]
        else:
            return None
        is_most = answers.count(True) > max(len(answers) / 2, 1)
        return len(sources) if is_most else None

    def explains(self, seen: Observation) -> bool:
        """Whether this finding's cause was at work in an attempt of its target."""
        if self.suspect.offsets:  # tasks that collide with one target mostly do so in one way
            return len(seen.lane.offsets) > 1
        if seen.is_alone or (seen.is_fresh and not self.survives_fresh):
            return False
        if self.is_at_import:
            return set(self.suspect.sources) <= set(self.evidence.imported_for(seen))
        # A harness that loads its whole list at once lets a later source act on the target too.
        may_be_later = self.suspect.by_harness and not self.evidence.capabilities.can_fork
        company = seen.company if may_be_later or seen.lane.offsets else seen.before
        if Counter(self.suspect.sources) <= Counter(company) or not self.changers.isdisjoint(company):
            return True
        if self.after_any and len(company) >= self.after_any:
            return True
        return any(self.is_carrier(version.key) for version in seen.met())


def without_source(treatment: After | During, place: int) -> After | During:
    tasks = treatment.tasks[:place] + treatment.tasks[place + 1 :]
    if isinstance(treatment, During):
        return During(tasks, treatment.offsets[:place] + treatment.offsets[place + 1 :], treatment.fresh)
    return replace(treatment, tasks=tasks, requires=None)


def proofs_in(index: Index) -> list[Proof]:
    """One for each suspect. Each that is not confirmed makes the test stricter for all after it."""
    proofs, unconfirmed = [], 0
    for number, suspect in enumerate(index.history.suspects):
        carriers = index.history.carriers.get(number)
        proofs.append(Proof(number, suspect, index.of(suspect.target), betting.level(unconfirmed), carriers))
        unconfirmed += not proofs[-1].is_confirmed
    return proofs


def findings_among(proofs: list[Proof]) -> list[Proof]:
    """The confirmed ones, without any that repeats an earlier one's claim."""
    by_claim: dict[object, Proof] = {}
    for proof in proofs:
        if proof.is_confirmed:
            by_claim.setdefault(proof.suspect.claim, proof)
    return list(by_claim.values())
