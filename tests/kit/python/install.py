"""A user's tests. tests/test_packages.py runs them where only the wheel and pytest are installed."""

import subprocess
from importlib.resources import files

import pytest

from lowmark import find_binary


@pytest.mark.lowmark(topics=["orders"])
def test_a_truncated_offset_is_out_of_range(lowmark):
    def command(*words):
        return subprocess.run([find_binary(), *words], env=lowmark.env, capture_output=True, text=True)

    assert command("produce", "orders", "a", "b", "c").returncode == 0
    assert lowmark.truncate("orders", 0, 2) == 2
    assert "offset_out_of_range" in command("consume", "orders", "--offset", "1").stderr
    assert files("lowmark").joinpath("py.typed").is_file()


@pytest.mark.lowmark(topics=["orders"])
def test_meant_to_fail(lowmark):
    lowmark.append("orders", 0, 2, transaction="open")
    lowmark.set_offsets("billing", {("orders", 0): 0})
    pytest.fail("nothing arrived")
