"""The parts of an Inspect log that scoring relies on, across its versions."""

import math
from typing import Any

from pydantic import ConfigDict, Field

from auditor.scoring.readers.files import Amount, Count, Foreign


class Sample(Foreign):
    """One trial, as `slim_sample` leaves it. Inspect's sample is our task, and its epoch our trial."""

    id: str
    epoch: int = 1
    scores: dict[str, Any]
    error: str | None
    retries: Count | None
    first_error: str | None
    tokens: list[Amount | None]
    costs: list[Amount | None]
    limit: str | None
    began: str | None
    is_invalidated: bool


def slim_sample(item: Any) -> Any:
    """Drop the transcript, and give a summary row and a whole sample one shape."""
    if not isinstance(item, dict):
        return item
    scores = item.get("scores") or {}
    usage = item.get("model_usage")
    models = list(usage.values()) if isinstance(usage, dict) else []
    retried = item["error_retries"] if isinstance(item.get("error_retries"), list) else []
    return {
        "id": item.get("id"),
        "epoch": item.get("epoch", 1),
        "scores": {name: _part(score, "value") for name, score in scores.items()}
        if isinstance(scores, dict)
        else scores,
        "error": _part(item.get("error"), "message"),
        "retries": len(retried) or item.get("retries"),
        "first_error": _part(retried[0], "message") if retried else None,
        "tokens": [_part(model, "total_tokens") for model in models],
        "costs": [_part(model, "total_cost") for model in models],
        "limit": _part(item.get("limit"), "type"),
        "began": item.get("started_at"),
        "is_invalidated": bool(item.get("invalidation")),
    }


def _part(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else value


class _Dataset(Foreign):
    name: str | None = None
    samples: int | None = Field(None, ge=0, le=10**12)
    sample_ids: list[str] | None = None


class _Config(Foreign):
    model_config = ConfigDict(extra="allow")

    epochs: Count | None = None
    limit: Count | tuple[Count, Count] | None = None


class _Scorer(Foreign):
    name: str


class _Eval(Foreign):
    task: str = ""
    task_id: str = ""
    task_file: str | None = None
    created: str = ""
    task_version: Any = None
    task_args: Any = None
    model: str = ""
    model_generate_config: Any = None
    solver: Any = None
    sandbox: Any = None
    packages: Any = None
    revision: dict[str, Any] | None = None
    dataset: _Dataset = Field(default_factory=_Dataset)
    config: _Config = Field(default_factory=_Config)
    scorers: list[_Scorer] | None = None

    def settings(self) -> dict[str, Any]:
        return self.model_dump(
            exclude={"dataset", "scorers", "revision", "task_id", "task_file", "created"}
        ) | {
            "dataset": self.dataset.name,
            "commit": (self.revision or {}).get("commit"),
        }


class _Metric(Foreign):
    value: float | None = None


class _Score(Foreign):
    name: str
    scorer: str | None = None
    reducer: str | None = None
    metrics: dict[str, _Metric] = Field(default_factory=dict)


class _Headline(Foreign):
    scorer: str | None = None
    score: str | None = None
    reducer: str | None = None


class _Stop(Foreign):
    id: str
    epoch: int


class _EarlyStopping(Foreign):
    early_stops: list[_Stop] = Field(default_factory=list)


class _Results(Foreign):
    headline: _Headline = Field(default_factory=_Headline)
    early_stopping: _EarlyStopping | None = None
    total_samples: Count = 0
    completed_samples: Count = 0
    scores: list[_Score] = Field(default_factory=list)


class Header(Foreign):
    status: str = "started"
    invalidated: bool = False
    eval: _Eval
    results: _Results | None = None

    def scorers(self) -> dict[str, None]:
        """The scorers' names, in order. A sample's scores may add to them."""
        scored = [score.scorer or score.name for score in (self.results.scores if self.results else [])]
        # A registered name may begin with its package, which the samples leave out.
        return dict.fromkeys(scored or [scorer.name.split("/")[-1] for scorer in self.eval.scorers or []])

    def has_errors(self) -> bool:
        return bool(self.results and self.results.completed_samples < self.results.total_samples)

    def headline(self) -> str | None:
        """The scorer that the task puts first, with the part of its value, if it has parts."""
        named = self.results.headline if self.results else _Headline()
        return ".".join(dict.fromkeys(filter(None, (named.scorer, named.score)))) or None

    def stopped(self) -> list[_Stop]:
        return self.results.early_stopping.early_stops if self.results and self.results.early_stopping else []

    def stated_rate(self, scorer: str | None) -> tuple[float | None, str | None]:
        """The rate that Inspect states, and the reducer that joined each sample's epochs for it."""
        if not self.results:
            return None, None
        reducer = self.results.headline.reducer
        stated = (
            (score.metrics[metric].value, score.reducer)
            for score in sorted(
                self.results.scores, key=lambda score: bool(reducer) and score.reducer != reducer
            )
            if scorer in (score.name, f"{score.scorer}.{score.name}")
            for metric in ("accuracy", "mean")
            if metric in score.metrics
        )
        for rate, rate_reducer in stated:
            if rate is not None and math.isfinite(rate):
                return rate, rate_reducer
        return None, None
