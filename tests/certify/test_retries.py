"""A lane that runs again does not undo what went wrong in it."""

import threading
import time
from contextlib import suppress

import psutil
import pytest

import auditor
from auditor.certify.running import attempts_of
from auditor.commands.runs import start_run
from auditor.model.lanes import Attempt, Lane, Probe, Run
from tests.certify.suites import SOUND, toml, write


@pytest.fixture
def on_a_run(tmp_path):
    """Calls a function with an open run of one sound task, and returns its result."""

    def call(function, task=SOUND):
        results = []
        suite = auditor.load_suite(write(tmp_path, {"audit.toml": toml(task)}) / "audit.toml")
        options = auditor.Options(machine="local", jobs=1)
        start_run(
            "certify", suite, options, tmp_path / "run", None, lambda run: results.append(function(run))
        )
        return results[0]

    return call


def kill_the_machine_that_sleeps(has_ended):
    while not has_ended.is_set():
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.cmdline() == ["sleep", "1.5"]:
                    own = set(psutil.Process().children(recursive=True))
                    next(
                        above for above in process.parents() if above in own and above.name() == "init"
                    ).kill()
                    return
        time.sleep(0.01)


def test_the_attempt_of_a_machine_that_died_stands(on_a_run):
    def run_and_kill(run):
        has_ended = threading.Event()
        threading.Thread(target=kill_the_machine_that_sleeps, args=[has_ended]).start()
        try:
            counted = attempts_of(run.executor, Lane(0, (Run("sound", "reference"), Probe())))
        finally:
            has_ended.set()
        return counted, [attempt.outcome for lane in run.record.history.lanes for attempt in lane.attempts]

    (counted,), outcomes = on_a_run(run_and_kill, SOUND | {"setup": "sleep 1.5"})
    assert outcomes == ["infra", "pass"]
    assert (counted.outcome, counted.cause) == ("infra", "machine_died")


@pytest.mark.parametrize(
    ("first", "outcome", "reward"),
    [(Run("sound", "reference"), "fail", 0.0), (Run("sound", "empty", 0, "nop"), "pass", 1.0)],
)
def test_a_wrong_result_before_an_interruption_stands(on_a_run, first, outcome, reward):
    lane = Lane(0, (first, Run("sound", "reference", 1)))

    def resume(run):
        earlier = Attempt("sound", first.arm, 0, outcome, reward, stand_in=first.stand_in)
        run.record.add_attempt(run.record.begin_lane(lane, lane.key), earlier)
        return attempts_of(run.executor, lane)

    assert [attempt.outcome for attempt in on_a_run(resume)] == [outcome, "pass"]
