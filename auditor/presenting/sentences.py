"""A finding in plain words, and what to do about it."""

from collections import Counter

from auditor.analysis.leaks import Leak
from probes.kinds import PROBES
from probes.leftovers import Leftover
from reports.wording import listed

Carriers = list[tuple[Leftover, str]]
"""Each with its masked name."""


def describe(leftover: Leftover, name: str) -> str:
    """What a source did, such as `left a listener on tcp:8000`."""
    return PROBES[leftover.kind].describe(leftover, name)


def summary(leak: Leak, carriers: Carriers) -> str:
    verb = "passes" if leak.flip.effect == "false_pass" else "fails"
    if 0 < leak.flip.reward < 1 or (not leak.exposed.passes and not leak.alone.passes):
        verb = "scores higher" if leak.flip.effect == "false_pass" else "scores lower"
    if not leak.sources:
        if leak.confirmed:
            return f"{leak.target} {verb} after the suite's reset, with no other task involved."
        return f"{leak.target} {verb} on a used machine, unlike alone; no source has been found yet."
    names = [
        ("its own earlier trial" if task == leak.target else task) + (f" ({runs} times)" if runs > 1 else "")
        for task, runs in Counter(leak.sources).items()
    ]
    flips_alone = (
        leak.alone.passes if leak.flip.effect == "false_pass" else leak.alone.trials - leak.alone.passes
    )
    manner = "more often" if flips_alone and verb in ("passes", "fails") else "only"
    opening = (
        f"{leak.target} {verb} {manner} after" if leak.confirmed else f"{leak.target} may be a victim of"
    )
    if not carriers:
        unseen = ", through something that no probe sees" if leak.confirmed else ""
        return f"{opening} {listed(names)}{unseen}."
    together = " together" * (len(names) > 1)
    return f"{opening} {listed(names)}, which{together} {listed([describe(*it) for it in carriers])}."


def remedy(leak: Leak, carriers: Carriers, has_reset: bool) -> str:
    if not leak.confirmed:
        return "Run again with a larger --budget, or more --trials, to prove or clear it."
    if not leak.sources:
        return "Make the reset leave the machine as `setup` did, or use a new machine for every attempt."
    clean_up = listed([PROBES[it.kind].clean_up(it, name) for it, name in carriers])
    if leak.survives_fresh:
        advice = "A new machine does not stop this. Give every attempt its own copy of what machines share"
        advice += f", or {clean_up} between attempts." if clean_up else "."
    elif clean_up:
        otherwise = f"make the reset {clean_up}" if has_reset else f"{clean_up} between tasks"
        advice = f"Use a new machine for every attempt, or {otherwise}."
    else:
        advice = "Use a new machine for every attempt. To look for the carrier, replay with --shell."
    if leak.flip.effect == "false_pass":
        advice += f" If {leak.target} is meant to have it, provide it in that task's own setup."
    return advice
