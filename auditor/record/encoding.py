"""The entries of a history as JSON data and back. Fields go by name, so a new one needs only a default."""

from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import Any, TypeVar, get_args

from pydantic import TypeAdapter

from auditor.model.history import Carrier
from auditor.model.lanes import Attempt, Inspect, Lane, Step, WrongAnswer
from probes.canonical import as_data
from probes.leftovers import Leftover

Decoded = TypeVar("Decoded")
Data = dict[str, Any]

PROBED_FIELDS = ("probed", "cleared", "beside_processes", "left_brief_process", "waiting_jobs", "notes")
"""Those of an attempt that the probe after it fills in, beside its leftovers."""
_STORED_APART = ("output", "left", "id", "trace", "reset_trace")
_STEPS = {kind.__name__: kind for kind in (*get_args(Step), Inspect, WrongAnswer)}


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def decode(kind: type[Decoded], data: Data) -> Decoded:
    decoded: Decoded = _adapter(kind).validate_python(data)  # type: ignore[arg-type]
    return decoded


def encode_lane(lane: Lane) -> Data:
    """Each step has the name of its class, since several kinds of step have the same fields."""
    steps = [{"step": type(step).__name__, **(as_data(step) if fields(step) else {})} for step in lane.steps]
    return {**as_data(lane), "steps": steps}


def decode_lane(data: Data) -> Lane:
    return decode(Lane, data | {"steps": [decode(_STEPS[step["step"]], step) for step in data["steps"]]})


def encode_attempt(attempt: Attempt) -> Data:
    data: Data = _adapter(Attempt).dump_python(attempt, exclude=set(_STORED_APART), exclude_defaults=True)
    return data


def encode_carrier(carrier: Carrier, number_of: Callable[[Leftover], int]) -> Data:
    return carrier._asdict() | {"leftovers": list(map(number_of, carrier.leftovers))}


def decode_carrier(data: Data, find: Callable[[int], Leftover]) -> Carrier:
    return decode(Carrier, data | {"leftovers": list(map(find, data["leftovers"]))})
