"""Tests run on real parts. One may be missing on a user's machine, never in CI."""

import os

import pytest


def require(condition, reason):
    if condition:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI lacks a real part: {reason}")
    pytest.skip(reason)
