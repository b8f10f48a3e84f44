"""Sizes as Docker and Harbor write them, where 1G is 1024M."""

import re

_UNITS = {"k": 10, "m": 20, "g": 30, "t": 40}
_SMALLEST, _LARGEST = 1 << 20, 1 << 50
SIZE_PATTERN = r"^\s*([0-9]+(?:\.[0-9]+)?) *([KMGTkmgt])[Ii]?[Bb]?\s*$"


def parse_size(value: object) -> int:
    match = re.match(SIZE_PATTERN, str(value))
    if match is None:
        raise ValueError('must be a size with its unit, such as "512M" or "4G"')
    size = float(match[1]) * (1 << _UNITS[match[2].lower()])
    if not _SMALLEST <= size <= _LARGEST:
        raise ValueError('must be between "1M" and "1024T"')
    return round(size)
