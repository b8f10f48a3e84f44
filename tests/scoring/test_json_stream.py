import io
import json
import tracemalloc

import pytest

from auditor.errors import InputError
from auditor.scoring.readers.json_stream import JsonStream, keeping

DOCUMENT = {
    "number": -1234567890.12345678e-12,
    "rows": [{"text": 'é😀 "quoted" \\ ' * 5, "limit": float("-inf")}, 10**30, None, []],
    "skipped": [{"deep": [{"deeper": [1, {}]}]}, "]"],
    "last": True,
}
TEXT = json.dumps(DOCUMENT, indent=1)
SLIMMERS = {"rows": lambda item: item, "skipped": None}


class Trickle(io.StringIO):
    def read(self, size):
        return super().read(1)


def test_a_read_may_end_anywhere():
    expected = {key: value for key, value in DOCUMENT.items() if key != "skipped"}
    assert JsonStream(Trickle(TEXT), "file").slim_object(SLIMMERS) == expected


def test_every_truncation_is_named_with_its_line():
    for length in range(len(TEXT)):
        with pytest.raises(InputError, match="truncated"):
            JsonStream(io.StringIO(TEXT[:length]), "file").slim_object(SLIMMERS)
    with pytest.raises(InputError, match=f"line {len(TEXT.splitlines()) - 1}:"):
        JsonStream(Trickle(TEXT.replace("true", "yes")), "file").slim_object(SLIMMERS)


def test_a_long_array_is_never_held_whole(tmp_path):
    path = tmp_path / "large.json"
    path.write_text(json.dumps({"rows": [{"id": row, "transcript": "x" * 40_000} for row in range(1000)]}))
    tracemalloc.start()
    with path.open() as file:
        document = JsonStream(file, "file").slim_object({"rows": keeping("id")})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert document["rows"][-1] == {"id": 999}
    assert peak < path.stat().st_size / 4
