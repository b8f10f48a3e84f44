"""Turn what goes wrong in reading a file into a message that names the place and the next step."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from auditor.errors import InputError
from auditor.scoring.readers.json_stream import JsonStream, Slimmers

ENCODING = "utf-8-sig"

Amount = Annotated[float, Field(ge=0, le=1e18)]
Count = Annotated[int, Field(ge=0)]
Shape = TypeVar("Shape", bound=BaseModel)


class Foreign(BaseModel):
    """The part of another harness's record that we rely on."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True, protected_namespaces=())


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: it is not UTF-8 text (it has the byte 0x{error.object[error.start]:02x}). "
            "Unpack it if it is compressed, or save it as UTF-8."
        ) from error
    except RecursionError as error:
        raise InputError(f"{path}: it is nested too deeply to be results. Check the file.") from error
    except OSError as error:
        raise InputError(
            f"{error.filename or path}: {error.strerror or error}. Check the path and its permissions."
        ) from error


def validated(shape: type[Shape], data: Any, place: str) -> Shape:
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "the content"
        if first["type"] == "missing":
            problem = f"{field} is missing"
        else:
            reason = "input should be an object" if first["type"] == "model_type" else first["msg"].lower()
            problem = f"{field} is {reprlib.repr(first['input'])}, but {reason}"
        raise InputError(f"{place}: {problem}. Use the file as its harness wrote it.") from error


def load_json(path: Path, slimmers: Slimmers | None = None) -> Any:
    with explained(path), path.open(encoding=ENCODING) as file:
        stream = JsonStream(file, str(path))
        data = stream.slim_object(slimmers) if slimmers else stream.value()
        stream.expect_end()
    return data


def load(shape: type[Shape], path: Path, slimmers: Slimmers | None = None) -> Shape:
    """Read a JSON file into a model. Old and killed runs lack some files, and those read as empty."""
    return validated(shape, load_json(path, slimmers) if path.is_file() else {}, str(path))


def checked_reward(value: float, place: str) -> float:
    if not 0 <= value <= 1:
        raise InputError(
            f"{place}: the reward {value:g} is not from 0 to 1. Rescale it, or choose another with --scorer."
        )
    return value
