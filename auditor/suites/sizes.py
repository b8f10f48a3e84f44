"""Sizes as Docker and Harbor write them, where 1G is 1024M."""

import re

_UNITS = {"k": 10, "m": 20, "g": 30, "t": 40}
_SMALLEST = 1 << 20


def parse_size(value: object) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt])i?b?", str(value).strip().lower())
    if match is None:
        raise ValueError('must be a size with its unit, such as "512M" or "4G"')
    size = round(float(match[1]) * (1 << _UNITS[match[2]]))
    if size < _SMALLEST:
        raise ValueError('must be at least "1M"')
    return size
