"""The `lowmark` fixture and marker."""

from __future__ import annotations

import os
import threading
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from lowmark import Broker, FaultNeverFired, LowmarkError
from lowmark._process import let_go_of_all

_BROKER = pytest.StashKey[Broker]()
_ORPHAN_CHECK_S = 0.25


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "lowmark(*flags, brokers, topics, settings, data_dir): how the `lowmark` fixture starts its broker",
    )
    if hasattr(config, "workerinput"):
        done = threading.Event()
        config.add_cleanup(done.set)
        threading.Thread(target=_watch_controller, args=(os.getppid(), done), name="lowmark", daemon=True).start()


def _watch_controller(controller: int, done: threading.Event) -> None:
    """An xdist worker outlives a killed controller by many seconds, and its brokers should not."""
    while not done.wait(_ORPHAN_CHECK_S):
        if os.getppid() != controller:
            let_go_of_all()


def _start(test: pytest.Item) -> Broker:
    """Markers on the module, class and function add up; where they disagree, the closest wins."""
    flags: list[str] = []
    options: dict[str, Any] = {}
    for marker in reversed(list(test.iter_markers("lowmark"))):
        flags += marker.args
        settings = {**options.get("settings", {}), **marker.kwargs.get("settings", {})}
        options |= {**marker.kwargs, "settings": settings}
    return Broker(*flags, **options)


@pytest.fixture(name="lowmark")
def lowmark_fixture(request: pytest.FixtureRequest) -> Iterator[Broker]:
    """A broker for this test alone. The test fails if one of the broker's faults never fired."""
    with _start(request.node) as broker:
        request.node.stash[_BROKER] = broker
        yield broker
    del request.node.stash[_BROKER]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Checks the faults as part of the test, since a failure in the fixture's teardown would leave it "passed"."""
    try:
        yield
        if broker := item.stash.get(_BROKER, None):
            _check_faults(broker)
    except (Exception, pytest.fail.Exception) as failure:
        # A wait that timed out has the report in its message.
        if (broker := item.stash.get(_BROKER, None)) and "\nFindings:\n" not in str(failure):
            item.add_report_section("call", "lowmark why", _why(broker))
        raise
    finally:
        if broker := item.stash.get(_BROKER, None):
            item.add_report_section("call", "lowmark", broker.log)


def _why(broker: Broker) -> str:
    try:
        return broker.why()["report"]
    except LowmarkError as error:
        return str(error)


def _check_faults(broker: Broker) -> None:
    try:
        broker.assert_faults_fired()
        return
    except FaultNeverFired as error:
        message = str(error)
    pytest.fail(message, pytrace=False)
