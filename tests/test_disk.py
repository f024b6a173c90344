"""The data folder under stress: a disk that is full, failing or slow, a folder that vanishes, and none at all."""

import json
import os
import select
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from fidelity.wire import Api, Connection, Partition, array, batch, create_topic, pack, string
from harness import PATIENCE_S, AdminError, lowmark_binary, run_lowmark, wait_until

STORAGE_ERROR = 56


@pytest.fixture(params=["throwaway", "durable"])
def broker(request, start_broker):
    return start_broker(topics=["t"], durable=request.param == "durable")


@pytest.fixture
def log(broker):
    with Connection(broker.kafka) as link:
        log = Partition(link, "t")
        assert log.produce(batch(2))["error"] == 0
        yield log


def test_a_full_disk_refuses_writes_but_reads_and_deletes(broker, log):
    assert broker.post("/v1/disk", {"fault": "full"}) == broker.get("/v1/disk") == {"fault": "full"}
    assert (log.produce(batch())["error"], create_topic(log.link, "new")) == (STORAGE_ERROR, STORAGE_ERROR)
    assert log.fetch(0)["batches"] == ["0-1"]
    assert log.delete_before(-1) == {"error": 0, "start": 2}
    broker.post("/v1/disk", {"fault": "none"})
    assert (log.produce(batch())["base"], create_topic(log.link, "new")) == (2, 0)


def test_a_failing_disk_refuses_everything_and_loses_nothing(broker, log):
    broker.post("/v1/disk", {"fault": "failing"})
    errors = [log.produce(batch())["error"], log.fetch(0)["error"], log.delete_before(-1)["error"]]
    assert errors == [STORAGE_ERROR] * 3
    broker.post("/v1/disk", {"fault": "none"})
    assert log.produce(batch())["base"] == 2
    assert log.fetch(0)["batches"] == ["0-1", "2-2"]


def test_a_slow_disk_holds_back_the_answer_and_the_record(broker, log):
    broker.post("/v1/disk", {"fault": "slow", "delay_ms": 3_600_000})
    pending = log.send_produce(batch(), acks=1)
    wait_until(lambda: broker.partition("t")["end_offset"] == 3, "the append")
    assert broker.partition("t")["high_watermark"] == 2
    assert not select.select([log.link.socket], [], [], 0)[0]
    broker.post("/v1/disk", {"fault": "slow", "delay_ms": 1})
    assert log.produced(pending)["base"] == 2
    assert log.produce(batch())["base"] == 3


@pytest.mark.parametrize("keep_clients", [False, True])
def test_a_reset_ends_a_disk_fault(broker, keep_clients):
    broker.post("/v1/disk", {"fault": "failing"})
    broker.post("/v1/reset", {"force": True, "keep_clients": keep_clients})
    assert broker.get("/v1/disk") == {"fault": "none"}


def test_a_bad_disk_fault_is_refused_by_its_field(start_broker):
    broker = start_broker()
    for body in {"fault": "slow"}, {"fault": "slow", "delay_ms": 0}, {"fault": "full", "delay_ms": 1}:
        with pytest.raises(AdminError, match="delay_ms"):
            broker.post("/v1/disk", body)
    with pytest.raises(AdminError, match="full, failing, slow or none"):
        broker.post("/v1/disk", {"fault": "broken"})


def test_a_removed_folder_shows_in_health_and_takes_no_more_writes(start_broker):
    broker = start_broker(topics=["t", "unwritten"], durable=True)
    with Connection(broker.kafka) as link:
        assert Partition(link, "t").produce(batch())["error"] == 0
        shutil.rmtree(broker.data_dir)
        assert [Partition(link, topic).produce(batch())["error"] for topic in ("t", "unwritten")] == [STORAGE_ERROR] * 2
    with pytest.raises(AdminError, match=f"{broker.data_dir} has been removed.*503"):
        broker.health()
    assert not broker.data_dir.exists()


def test_a_topic_that_was_asked_for_before_a_reset_does_not_outlive_it(durable_broker):
    for _ in range(10):
        with ExitStack() as cleanup:
            links = [cleanup.enter_context(Connection(durable_broker.kafka)) for _ in range(20)]
            # A connection that still waits to be accepted would rightly be served after the reset.
            for link in links:
                link.call(Api.API_VERSIONS, 0, b"")
            for client, link in enumerate(links):
                names = (f"t{client}-{number}" for number in range(100))
                topics = array(*(string(name) + pack("ih", 1, 1) + array() + array() for name in names))
                link.send(Api.CREATE_TOPICS, 4, topics + pack("ib", 5000, 0))
            wait_until(durable_broker.topics, "the first topic")
            durable_broker.reset(force=True)
        assert durable_broker.topics() == []


def test_names_collide_only_while_both_would_exist(start_broker):
    broker = start_broker(topics=["a.b_c"])
    with pytest.raises(AdminError, match=r"collides with existing topic: a\.b_c"):
        broker.create_topic("a_b.c")
    broker.reset()
    broker.create_topic("a.b-c")
    broker.create_topic("x_y")
    broker.reset()
    broker.create_topic("x.y")


def files_in(folder):
    return [path.name for path in Path(folder).rglob("*") if path.is_file()]


def test_a_throwaway_broker_writes_no_file_until_it_is_inspected(start_broker, tmp_path_factory, monkeypatch):
    temporary = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(temporary))
    broker = start_broker(topics=["t"])
    (folder,) = temporary.glob("lowmark-*")
    broker.append("t", 0, ["a", "b"])
    assert files_in(folder) == []
    entries = [json.loads(line) for line in run_lowmark("inspect", folder, "--json").stdout.splitlines()]
    assert {entry["topic"] for entry in entries} == {"t"}
    broker.append("t", 0, ["c"])
    assert len(broker.records("t", 0)) == 3


def test_a_throwaway_broker_moves_to_the_disk_when_its_data_is_large(start_broker, tmp_path_factory, monkeypatch):
    temporary = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(temporary))
    broker = start_broker(topics=["t"])
    assert files_in(temporary) == []
    large = batch(values=[bytes(100_000)])
    with Connection(broker.kafka) as link:
        log = Partition(link, "t")
        assert [log.produce(large)["base"] for _ in range(100)] == list(range(100))
        assert [log.fetch(offset, max_bytes=1)["batches"] for offset in (0, 99)] == [["0-0"], ["99-99"]]
    assert "cluster.meta" in files_in(temporary)


@pytest.mark.parametrize("launcher", [[], ["nohup"]])
def test_sighup_stops_serve_cleanly_unless_it_is_ignored(tmp_path, launcher):
    command = [*launcher, lowmark_binary(), "serve", "--free-ports", "--json"]
    options = {"env": os.environ | {"TMPDIR": str(tmp_path)}, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL), **options) as serve:
        try:
            admin = json.loads(serve.stdout.readline())["admin"]
            serve.send_signal(signal.SIGHUP)
            if launcher:
                run_lowmark("health", "--admin", admin)
                serve.terminate()
            assert serve.wait(PATIENCE_S) == 0
        finally:
            serve.kill()
    assert list(tmp_path.iterdir()) == []
