"""CSV and its relatives."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO

from auditor.errors import InputError
from auditor.scoring.readers import rows
from auditor.scoring.readers.bounds import LONGEST_ROW, too_long
from auditor.scoring.readers.cells import canonical
from auditor.scoring.readers.columns import UnknownLayout, names_a_task, refuse_repeated_columns
from auditor.scoring.results import Results, Selection

SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 30
_LONGEST_HEADER = 1 << 20


class _Lines:
    """The lines of a table. A row may span many of them, so the bound is on the row."""

    def __init__(self, path: Path, text: IO[str]) -> None:
        self._path, self._text = path, text
        self._room = LONGEST_ROW
        self.number = 0
        """The number of the line that was read last."""

    def __iter__(self) -> Iterator[str]:
        while line := self._text.readline(self._room + 1):
            self.number += 1
            self._room -= len(line)
            if self.number == 1 and "\0" in line:
                raise InputError(
                    f"{self._path}: it is not UTF-8 text (it has zero bytes). Save it as UTF-8 CSV."
                )
            if self._room < 0:
                raise too_long(f"{self._path}, line {self.number}", "the row", LONGEST_ROW)
            yield line

    def end_row(self) -> None:
        self._room = LONGEST_ROW


def read(path: Path, text: IO[str], selection: Selection) -> Results:
    # The default of 128 kB is less than an agent's transcript, which some tables carry.
    csv.field_size_limit(LONGEST_ROW)
    lines = _Lines(path, text)
    above, header, separator = _find_header(path, lines, dict(selection.columns).get("task"))
    results = rows.read(path, "CSV table", _rows(path, header, lines, separator), selection)
    if any(line.strip(f'{SEPARATORS}" \r\n') for line in above):
        results.warnings.append(f"The header is on line {len(above) + 1}; the lines above it were not read.")
    return results


def _find_header(path: Path, lines: _Lines, task_column: str | None) -> tuple[list[str], str, str]:
    """The header is the first line with a task column among others, which also settles the separator.

    Returns the lines above it, the header and the separator.
    """
    above: list[str] = []
    for line in islice(lines, _HEADER_WITHIN_LINES):
        for separator in SEPARATORS:
            cells = next(csv.reader([line[:_LONGEST_HEADER]], delimiter=separator), [])
            names = [name for name in cells if name.strip()]
            if len(names) > 1 and (
                names_a_task(names) or canonical(task_column or "task") in map(canonical, names)
            ):
                return above, line, separator
        above.append(line)
    first = next((line.strip() for line in above if line.strip()), "")
    raise UnknownLayout(
        f"{path}: no header with a task column was found; the text begins {first[:60]!r}. "
        "A table starts with a line such as task,trial,pass, separated by commas, semicolons, tabs or bars. "
        "Name other columns with --column task=NAME --column result=NAME."
    )


def _rows(path: Path, first_line: str, lines: _Lines, separator: str) -> Iterator[tuple[str, dict[str, str]]]:
    reader = csv.reader(chain([first_line], lines), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        header = next(reader)
        while not header[-1].strip():
            header.pop()
        refuse_repeated_columns(header, f"{path}, line {lines.number}")
        names = list(map(canonical, header))
        for cells in reader:
            lines.end_row()
            place = f"line {lines.number}"
            if not "".join(cells).strip() or (cells[0] == header[0] and list(map(canonical, cells)) == names):
                continue
            if len(cells) < len(header) or "".join(cells[len(header) :]).strip():
                advice = (
                    "If the file is truncated, copy it again; otherwise complete or remove the line."
                    if len(cells) < len(header)
                    else f"Quote any cell that holds {separator!r}."
                )
                raise InputError(
                    f"{path}, {place}: the header has {len(header)} cells and this row {len(cells)}. {advice}"
                )
            yield place, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise InputError(
            f"{path}, line {lines.number}: not valid CSV ({error}). "
            "Check the quotes, and that the file is not truncated."
        ) from error
