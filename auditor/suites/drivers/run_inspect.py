"""`inspect eval ARGUMENTS`, with the samples that $AUDIT_TASKS lists, in that order.

With $AUDIT_LIST set, it prints `--max-samples`, the digest of the samples that have no id, and the samples'
ids, and runs nothing. $AUDIT_SAMPLES is that digest, for later starts. Inspect has no option for an order,
so a few of its functions are wrapped. All else is the real command.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Any

_TESTED_WITH = "0.3.298"
_SHUFFLE_SEED = 0


def _private(module: str, name: str) -> Any:
    try:
        return getattr(import_module(f"inspect_ai.{module}"), name)
    except (ImportError, AttributeError):
        sys.exit(f"Inspect {version('inspect_ai')} lacks {module}.{name}. Use version {_TESTED_WITH}.")


def _replace(module: str, name: str, function: Any) -> None:
    setattr(import_module(f"inspect_ai.{module}"), name, function)


def _only_task(resolved: list[Any]) -> Any:
    if len(resolved) != 1:
        raise SystemExit(
            f"That gives {len(resolved)} pairs of a task and a model. "
            "Name one task, as in FILE@TASK, and one --model."
        )
    return resolved[0].task


def _seed_shuffles() -> None:
    """A sample without an id is known by its place, and a limit chooses by place. So every start must shuffle
    in the same way. The task's own random numbers are left alone."""

    def seeded(shuffle: Any) -> Any:
        return lambda dataset, seed=None: shuffle(dataset, _SHUFFLE_SEED if seed is None else seed)

    dataset_class = _private("dataset", "MemoryDataset")
    dataset_class.shuffle = seeded(dataset_class.shuffle)
    dataset_class.shuffle_choices = seeded(dataset_class.shuffle_choices)
    # `hf_dataset` leaves its shuffle to Hugging Face's library.
    if resolve := getattr(sys.modules.get("inspect_ai.dataset._sources.hf"), "resolve_shuffle", None):

        def resolve_with_seed(*arguments: Any, **options: Any) -> Any:
            shuffle = resolve(*arguments, **options)
            return shuffle._replace(seed=_SHUFFLE_SEED) if shuffle.seed is None else shuffle

        _replace("dataset._sources.hf", "resolve_shuffle", resolve_with_seed)


def _number_samples(dataset: Any) -> str:
    """Gives ids as Inspect does. Returns a digest of what got which id, or nothing if all had their own."""
    numbered = []
    for number, sample in enumerate(dataset, 1):
        if sample.id is None:
            sample.id = number
            # A message has a random id of its own, so only its text is taken.
            text = sample.input if isinstance(sample.input, str) else [part.text for part in sample.input]
            numbered.append([number, text, sample.target, sample.choices, sample.metadata, sample.setup])
    described = json.dumps(numbered, skipkeys=True, default=lambda value: type(value).__name__)
    return hashlib.sha256(described.encode()).hexdigest()[:16] if numbered else ""


def _wrap(listing: int | None) -> None:
    """`listing` is the descriptor to print the ids to, if that is all there is to do."""
    evaluate, resolve = _private("_cli.eval", "eval"), _private("_eval.eval", "eval_resolve_tasks")
    given: dict[str, Any] = {}
    wanted: list[str] = []
    if listing is None:
        with open(os.environ["AUDIT_TASKS"], encoding="utf-8") as file:
            wanted = file.read().splitlines()
    distinct = list(dict.fromkeys(wanted))

    def evaluate_list(**options: Any) -> Any:
        given.update(options)
        if listing is None:
            # Inspect refuses an id that comes twice. A second attempt is an epoch.
            epochs = len(wanted) // len(distinct)
            if wanted != distinct * epochs:
                raise SystemExit("Inspect can repeat only a whole list of samples.")
            options.update(limit=None, sample_id=None, epochs=epochs, fail_on_error=False, log_samples=True)
            options.update(max_samples=int(os.environ["AUDIT_CONCURRENCY"]))
            options.update(log_dir=os.environ["AUDIT_RESULTS"])
        return evaluate(**options)

    def resolve_in_order(*arguments: Any, **options: Any) -> Any:
        found = resolve(*arguments, **options)
        task = _only_task(found[0])
        digest = _number_samples(task.dataset)
        if listing is not None:
            select = _private("_eval.task.util", "slice_dataset")
            samples = select(task.dataset, given.get("limit"), given.get("sample_id"))
            lines = [given.get("max_samples") or 1, digest, *(sample.id for sample in samples)]
            with open(listing, "w", encoding="utf-8") as file:
                print(*lines, sep="\n", file=file)
            os._exit(0)
        if os.environ.get("AUDIT_SAMPLES", digest) != digest:
            raise SystemExit(
                "The samples have no ids, and they or their order differ from when they were listed, "
                "so a number no longer names one sample. Give each Sample an id."
            )
        # We read each epoch's own score, and a reducer such as pass_at_2 refuses to run with fewer epochs.
        task.epochs_reducer = None
        by_id = {str(sample.id).strip(): sample for sample in task.dataset}
        samples, dataset = [by_id[name] for name in distinct if name in by_id], task.dataset
        task.dataset = _private("dataset", "MemoryDataset")(samples, dataset.name, dataset.location)
        return found

    _replace("_cli.eval", "eval", evaluate_list)
    _replace("_eval.eval", "eval_resolve_tasks", resolve_in_order)


def main() -> None:
    del sys.path[0]  # this folder is none of the task's business
    listing = None
    if os.environ.get("AUDIT_LIST"):
        listing = os.dup(1)
        os.dup2(2, 1)  # whatever the task prints as it loads is no id
    else:
        # An answer from the cache of an earlier invocation would be no new attempt.
        os.environ["INSPECT_CACHE_DIR"] = os.path.join(os.path.dirname(os.environ["AUDIT_RESULTS"]), "cache")
    os.environ["INSPECT_DISPLAY"] = "plain"
    _seed_shuffles()
    _wrap(listing)
    sys.argv = ["inspect", "eval", *sys.argv[1:]]
    _private("_cli.main", "main")()


if __name__ == "__main__":
    main()
