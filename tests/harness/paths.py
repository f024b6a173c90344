"""Where the tests find things."""

import shutil
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


def shared(relative):
    """A path in the optional folder `shared` beside the checkout. Skips the test without it."""
    path = REPOSITORY.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is not beside this checkout")
    return path


def program(name):
    """The path of a program that a test needs. A missing one fails the test."""
    return shutil.which(name) or pytest.fail(f"{name} is not installed; scripts/test installs it")
