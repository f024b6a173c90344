"""A small file system that is really full. Mounting one takes root; `test_disk.py` covers the ordered fault."""

import subprocess
from contextlib import suppress

import pytest

from fidelity.wire import Connection, Partition, batch, eventually
from harness import kafka

STORAGE_ERROR = 56
RECORD = batch(values=[bytes(3000)])


@pytest.fixture
def disk(tmp_path):
    command = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path]
    if subprocess.run(command, capture_output=True, check=False).returncode != 0:
        pytest.skip("a file system cannot be mounted here")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.fixture
def full_broker(disk, start_broker):
    """Its topic has taken every page, and its segment ends too near a page's end for any entry."""
    broker = start_broker(data_dir=disk / "data", topics=["t"])
    kafka.commit(broker, "g", "t", 1)
    with Connection(broker.kafka) as link:
        for size in 100_000, 3000, 300, 30, 0:
            record = batch(values=[bytes(size)])
            while Partition(link, "t").produce(record)["error"] == 0:
                pass
    with (disk / "filler").open("wb", buffering=0) as filler, suppress(OSError):
        while filler.write(bytes(4096)):
            pass
    return broker


def takes_records_again(broker):
    with Connection(broker.kafka) as link:
        log = Partition(link, "t")
        eventually(lambda: log.produce(RECORD), lambda answer: answer["error"] == 0)
        return all(log.produce(RECORD)["error"] == 0 for _ in range(100))


def test_it_starts_and_serves_and_deleting_records_makes_room(full_broker):
    # Each start would write an entry of 37 bytes, so the later ones find no room for it.
    for _ in range(3):
        full_broker.crash_and_restart()
    assert kafka.committed(full_broker, "g", "t") == [1]
    with Connection(full_broker.kafka) as link:
        log = Partition(link, "t")
        assert (log.produce(RECORD)["error"], log.fetch(0, max_bytes=1)["batches"]) == (STORAGE_ERROR, ["0-0"])
        assert log.delete_before(-1)["error"] == 0
    assert takes_records_again(full_broker)


def test_a_reset_makes_room(full_broker):
    full_broker.reset(force=True)
    assert takes_records_again(full_broker)
