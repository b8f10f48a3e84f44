"""The entries of a history as JSON data and back. Fields go by name, so a new one may have a default."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

from auditor.model.history import Carrier, Flip, Suspect
from auditor.model.lanes import Attempt, Inspect, Lane, NewMachine, Probe, Remove, Require, Reset, Run, Step
from probes.canonical import as_data
from probes.leftovers import Leftover
from reports.document import Usage

Made = TypeVar("Made")
Name = Callable[[Leftover], object]
Find = Callable[[Any], Leftover]

_STEPS: dict[str, type[Step]] = {
    it.__name__: it for it in (Run, Inspect, Reset, Probe, NewMachine, Require, Remove)
}
PROBED_FIELDS = ("probed", "cleared", "beside_processes", "left_brief_process", "waiting_jobs", "notes")
"""Those of an attempt that the probe after it fills in, beside its leftovers."""
_STORED_APART = ("output", "left", "id", "usage", "trace", "reset_trace")


def _made(kind: Callable[..., Made], data: dict[str, Any], **decoded: object) -> Made:
    return kind(**data | decoded)


def encode_step(step: Step) -> dict[str, Any]:
    return {"step": type(step).__name__, **(as_data(step) if fields(step) else {})}


def decode_step(data: dict[str, Any]) -> Step:
    given: dict[str, Any] = {
        name: tuple(value) if name == "globs" else value for name, value in data.items() if name != "step"
    }
    return _STEPS[data["step"]](**given)


def encode_lane(lane: Lane) -> dict[str, Any]:
    data = {it.name: getattr(lane, it.name) for it in fields(lane) if getattr(lane, it.name) != it.default}
    return data | {"steps": list(map(encode_step, lane.steps))}


def decode_lane(data: dict[str, Any]) -> Lane:
    steps = tuple(map(decode_step, data["steps"]))
    return _made(Lane, data, steps=steps, offsets=tuple(data.get("offsets", ())))


def encode_attempt(attempt: Attempt) -> dict[str, Any]:
    data = {it.name: getattr(attempt, it.name) for it in fields(attempt) if it.name not in _STORED_APART}
    return data | {"usage": attempt.usage and attempt.usage.model_dump()}


def decode_attempt(data: dict[str, Any]) -> Attempt:
    return _made(Attempt, data, usage=data["usage"] and Usage(**data["usage"]))


def decode_suspect(data: dict[str, Any]) -> Suspect:
    sources, offsets = tuple(data["sources"]), tuple(data.get("offsets", ()))
    return _made(Suspect, data, flip=Flip(**data["flip"]), sources=sources, offsets=offsets)


def encode_carrier(carrier: Carrier, name: Name) -> dict[str, Any]:
    return carrier._asdict() | {"leftovers": list(map(name, carrier.leftovers))}


def decode_carrier(data: dict[str, Any], find: Find) -> Carrier:
    return _made(Carrier, data, leftovers=tuple(map(find, data["leftovers"])))
