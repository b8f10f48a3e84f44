"""Random test suites whose tests share globals, a variable and a file, held to a model of what they do.

`python -m tests.generated.pytest_suites 0:40` audits those seeds with real pytest.
"""

import random
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import auditor

# How a test reads each place, and how it writes a value there. Each begins as "a".
PLACES = {
    "mode": ("app.mode", "app.mode = {!r}"),
    "level": ("app.Settings.level", "app.Settings.level = {!r}"),
    "variable": ("os.environ.get('SHARED', 'a')", "os.environ['SHARED'] = {!r}"),
    "file": ("Path('shared').read_text()", "Path('shared').write_text({!r})"),
}
APP = "mode = 'a'\nclass Settings:\n    level = 'a'\n"


class Step(NamedTuple):
    """A test, or the import of a file."""

    fails_on: tuple[str, str] | None = None
    writes: tuple[str, str] | None = None

    def lines(self):
        if self.fails_on:
            yield f"assert {PLACES[self.fails_on[0]][0]} != {self.fails_on[1]!r}"
        if self.writes:
            yield PLACES[self.writes[0]][1].format(self.writes[1])


def generate(seed):
    """By id. Most writes put the usual value back, which hides leaks from real orders."""
    rng, steps = random.Random(seed), {}

    def sometimes(chance, places, values):
        return (rng.choice(places), rng.choice(values)) if rng.random() < chance else None

    for file in ("test_x.py", "test_y.py", "test_z.py"):
        steps[file] = Step(writes=sometimes(0.1, ["mode", "level", "variable"], "bc"))
        for number in range(12):
            check, write = sometimes(0.08, list(PLACES), "abbccd"), sometimes(0.5, list(PLACES), "aaaaaaaabc")
            steps[f"{file}::test_{number}"] = Step(check, write)
    return steps


def write_project(steps, folder):
    texts = {"pyproject.toml": "", "app.py": APP, "shared": "a"}
    for name, step in steps.items():
        file, _, test = name.partition("::")
        if test:
            texts[file] += f"def {test}():\n" + "".join(f"    {line}\n" for line in (*step.lines(), "pass"))
        else:
            texts[file] = "\n".join(["import os, app", "from pathlib import Path", *step.lines(), ""])
    folder.mkdir()
    for name, text in texts.items():
        (folder / name).write_text(text)
    return folder


def passes(steps, order, state=None):
    """Whether the last of these does, in one start of pytest."""
    state = dict.fromkeys(PLACES, "a") if state is None else state
    files = dict.fromkeys(name.partition("::")[0] for name in order)
    for step in map(steps.get, [*files, *(name for name in order if "::" in name)]):
        has_passed = step.fails_on not in state.items()
        if has_passed and step.writes:
            state.update([step.writes])
    return has_passed


def is_true(steps, finding):
    target, state = finding.target, dict.fromkeys(PLACES, "a")
    if finding.sequence == [target]:  # two starts, which share only the file
        passes(steps, [target], state)
        return passes(steps, [target], dict.fromkeys(PLACES, "a") | {"file": state["file"]}) != passes(
            steps, [target]
        )
    is_innocent = not finding.at_import and not any(steps[source].writes for source in finding.sequence)
    return passes(steps, [*finding.sequence, target]) != passes(steps, [target]) and not is_innocent


def victims(steps):
    tests = [name for name in steps if "::" in name]
    pairs = ((source, test) for test in tests for source in steps if source != test)
    return {test for source, test in pairs if passes(steps, [source, test]) != passes(steps, [test])}


def faults(seed, folder):
    """The wrong findings and the victims that were missed; and the report."""
    steps = generate(seed)
    report = auditor.order(
        auditor.load_suite(write_project(steps, folder / "project"), pytest=True), out=folder / "run"
    )
    confirmed = [finding for finding in report.findings if finding.status == "confirmed"]
    named = {finding.target for finding in confirmed}.union(*(cause.also_seen_in for cause in report.causes))
    wrong = [finding.summary for finding in confirmed if not is_true(steps, finding)]
    return wrong, sorted(victims(steps) - named), report


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1].split(":"))):
        with tempfile.TemporaryDirectory() as scratch:
            wrong, missed, report = faults(seed, Path(scratch))
        print(
            seed,
            report.verdict,
            f"{len(victims(generate(seed)))} victims; wrong: {wrong}; missed: {missed}",
            flush=True,
        )
