"""A run's settings as flat text, so that two runs can be compared name by name."""

import json
import re
from collections.abc import Mapping
from typing import Any

from reports.scores import SetupDifference

_SECRET_NAME = re.compile(r"env(?:\.|$)|key|secret|token(?!s)|password|credential|auth|header", re.IGNORECASE)
# Commands and addresses can carry a secret anywhere, so only short single words are shown.
_PLAIN_VALUE = re.compile(r"(?!sk-|gh\w_|hf_|AKIA|.*://|.*[A-Za-z0-9]{32})[\w.,:/+-]{1,60}")


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in settings.items():
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{name}.")
        elif value is not None and value != []:
            flat[f"{prefix}{name}"] = _text(value)
    return flat


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def is_plain(name: str, value: str) -> bool:
    """Whether a setting can be shown without giving a secret away."""
    return bool(_PLAIN_VALUE.fullmatch(value)) and not _SECRET_NAME.search(name)


def differences(a: Mapping[str, str], b: Mapping[str, str]) -> list[SetupDifference]:
    return [
        SetupDifference(name=name, a=_publishable(name, a.get(name)), b=_publishable(name, b.get(name)))
        for name in sorted({*a, *b})
        if a.get(name) != b.get(name)
    ]


def _publishable(name: str, value: str | None) -> str | None:
    if value is None or is_plain(name, value):
        return value
    return "(not shown)"
