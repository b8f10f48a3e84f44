"""Real Inspect, with its mock model."""

import json

import pytest

import auditor

TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import match
from inspect_ai.solver import solver
from inspect_ai.tool import tool
from inspect_ai.util import store

print("loading")
CART = []


@tool
def cart(mended):
    async def execute(item: str):
        '''Add an item to the cart, and count what it holds.

        Args:
            item: What to add, if anything.
        '''
        items = store().get("cart", []) if mended else CART
        items += [item] * bool(item)
        return str(len(items))

    return execute


@solver
def shop(mended):
    async def solve(state, generate):
        state.tools = [cart(mended)]
        state = await generate(state, tool_calls="single")
        state.output.completion = "full" if int(state.messages[-1].text) else "empty"
        return state

    return solve


def call_the_tool(messages, *_):
    output = ModelOutput.for_tool_call("mockllm", "cart", {"item": "tea" * ("Buy" in messages[0].text)})
    output.usage = ModelUsage()  # or the mock model would download a tokenizer
    return output


@task
def shopping(mended=False):
    samples = [
        Sample("Look.", target="empty", id="looks"),
        Sample("Buy.", target="full", id="buys"),
        Sample("Unused.", target="", id="beyond-the-limit"),
    ]
    model = get_model("mockllm/model", custom_outputs=call_the_tool)
    return Task(dataset=samples, solver=shop(mended), scorer=match(), model=model)
"""
ARGUMENTS = ("--harness", "inspect", "--", "--model", "mockllm/model", "--limit", "2")


@pytest.fixture
def audit_task(audit, tmp_path):
    (tmp_path / "task.py").write_text(TASK)

    def run(option, *arguments):
        done = audit("order", "task.py", "--out=run", option, *ARGUMENTS, *arguments)
        assert (tmp_path / "run/report.json").exists(), done.stderr
        return json.loads((tmp_path / "run/report.json").read_text())

    return run


def test_a_tool_that_keeps_state_between_samples_is_found(audit_task):
    report = audit_task("--no-hunt")
    (finding,) = report["findings"]
    assert (finding["status"], finding["sources"], finding["target"]) == ("confirmed", ["buys"], "looks")
    assert finding["resources"] == [{"kind": "memory", "name": "Inspect", "pattern": None}]


def test_its_mended_twin_is_clean(audit_task):
    report = audit_task("--quick", "-T", "mended=true")
    assert (report["verdict"], report["tasks"]) == ("clean", ["looks", "buys"]), report["reasons"]


NUMBERS = """
import random

from inspect_ai import Epochs, Task, task
from inspect_ai.dataset import MemoryDataset, Sample, json_dataset
from inspect_ai.scorer import match
from inspect_ai.solver import solver


@solver
def note_the_sample():
    async def solve(state, generate):
        with open("seen", "a") as file:
            print(state.sample_id, state.input_text, file=file)
        state.output.completion = "yes"
        return state

    return solve


@task
def pass_at_k():
    samples = [Sample("a", target="yes"), Sample("b", target="no")]
    return Task(samples, solver=note_the_sample(), scorer=match(), epochs=Epochs(5, ["mean", "pass_at_2"]))


@task
def shuffled():
    dataset = json_dataset("samples.json", shuffle=True, limit=200)
    return Task(dataset, solver=note_the_sample(), scorer=match())


@task
def shuffled_by_hand():
    samples = [Sample(str(number), target="yes") for number in range(200)]
    random.shuffle(samples)
    return Task(MemoryDataset(samples), solver=note_the_sample(), scorer=match())
"""


@pytest.fixture
def rerun_numbers(audit, tmp_path):
    (tmp_path / "numbers_task.py").write_text(NUMBERS)

    def run(name, trials, *arguments):
        options = ("--out=run", f"--trials={trials}", "--harness=inspect", "--", "--model=mockllm/model")
        done = audit("rerun", f"numbers_task.py@{name}", *options, *arguments)
        assert (tmp_path / "run/report.json").exists(), done.stderr
        return json.loads((tmp_path / "run/report.json").read_text())["attempts"]

    return run


def test_a_task_whose_reducer_needs_several_epochs_runs(rerun_numbers):
    attempts = rerun_numbers("pass_at_k", 1)
    assert {attempt["task"]: attempt["outcome"] for attempt in attempts} == {"1": "pass", "2": "fail"}


def test_a_sample_of_a_shuffled_dataset_keeps_its_number(rerun_numbers, tmp_path):
    samples = [{"input": str(number), "target": "yes"} for number in range(400)]
    (tmp_path / "samples.json").write_text(json.dumps(samples))
    attempts = rerun_numbers("shuffled", 2, "--limit=1")
    assert [attempt["outcome"] for attempt in attempts] == ["pass", "pass"]
    first, second = (tmp_path / "seen").read_text().splitlines()
    assert first == second


def test_no_other_sample_runs_in_the_place_of_the_one_listed(rerun_numbers, audit, tmp_path):
    (attempt,) = rerun_numbers("shuffled_by_hand", 1, "--limit=1")
    assert attempt["cause"] == "missing" and not (tmp_path / "seen").exists()
    assert "Give each Sample an id" in audit("explain", "run", "1").stdout


def test_a_task_that_does_not_load_shows_why(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "task.py").write_text("from inspect_ai import task\nimport absent\n@task\ndef it(): pass")
    with pytest.raises(auditor.AuditError, match="absent"):
        auditor.load_suite("task.py", harness="inspect", harness_arguments=["--model", "mockllm/model"])
