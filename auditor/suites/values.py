"""The kinds of value that several input formats share, each with its check."""

import re
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from auditor.suites.sizes import parse_size

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def _machine_path(path: str) -> str:
    if not path.startswith("/") or ".." in path.split("/"):
        raise ValueError('must be an absolute path in the machine, such as "/cache"')
    if PurePosixPath(path).parts[1:2] in (("proc",), ("sys",), ("dev",)):
        raise ValueError("must not lie in /proc, /sys or /dev")
    return "/" + "/".join(PurePosixPath(path).parts[1:])


def _passable(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    if _LONE_SURROGATE.search(text):
        raise ValueError("must not hold half of a surrogate pair")
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def _number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _scalar_as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, int) else value


Text = Annotated[str, AfterValidator(_passable)]
Filled = Annotated[Text, AfterValidator(_not_blank)]
Script = Annotated[Text, Field(max_length=100_000)]
FilledScript = Annotated[Script, AfterValidator(_not_blank)]
TaskId = Annotated[Filled, BeforeValidator(_number_as_text), AfterValidator(str.strip)]
Seconds = Annotated[float, Field(gt=0, le=1e6)]
MachinePath = Annotated[Text, AfterValidator(_machine_path)]
Size = Annotated[int, BeforeValidator(parse_size), WithJsonSchema({"type": "string", "examples": ["4G"]})]
Env = dict[
    Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], Annotated[Text, BeforeValidator(_scalar_as_text)]
]
Host = Annotated[str, Field(pattern=r"^((\*\.)?[A-Za-z0-9_.-]+|[0-9A-Fa-f:.]+(/\d+)?)$")]
