"""Have real Inspect write logs with errors, retries and epochs into a folder, offline."""

import sys
from collections import Counter
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver

# Each sample is named for what it does. `flaky` fails only its first try of the first epoch.
VALUES = {"pass": "C", "half": "P", "fail": "I", "flaky": "C", "crash": "C", "unscored": float("nan")}
RUNS = {
    "dropped": {"fail_on_error": False},
    "retried": {"fail_on_error": False, "retry_on_error": 1},
    "epochs": {"fail_on_error": False, "epochs": 2},
    "scored": {"fail_on_error": False, "score_on_error": True},
    "aborted": {},
}


@solver
def scripted():
    tries = Counter()

    async def solve(state, generate):
        tries[state.sample_id, state.epoch] += 1
        if state.sample_id == "crash":
            raise RuntimeError("the tool broke")
        if (state.sample_id, state.epoch, tries[state.sample_id, state.epoch]) == ("flaky", 1, 1):
            raise RuntimeError("rate limit reached")
        return await generate(state)

    return solve


@scorer(metrics=[accuracy()])
def by_name():
    async def score(state, target):
        return Score(value=VALUES[state.sample_id])

    return score


def outputs():
    """Without usage, the mock model would download a tokenizer."""
    while True:
        output = ModelOutput.from_content("mockllm", "done")
        output.usage = ModelUsage(input_tokens=90, output_tokens=10, total_tokens=100)
        yield output


def main(folder):
    for name, options in RUNS.items():
        for log_format in ("eval", "json"):
            dataset = [Sample(id=sample, input="Go.") for sample in VALUES]
            (log,) = inspect_ai.eval(
                inspect_ai.Task(dataset=dataset, solver=scripted(), scorer=by_name()),
                model=get_model("mockllm/model", custom_outputs=outputs(), memoize=False),
                log_dir=str(folder),
                log_format=log_format,
                display="none",
                max_samples=1,
                **options,
            )
            Path(log.location).rename(folder / f"{name}.{log_format}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
