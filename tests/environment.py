"""What some tests need from the machine."""

import os
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def require(is_present, reason):
    """Skip on a machine that lacks something, except in CI, which must have everything."""
    if not is_present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
