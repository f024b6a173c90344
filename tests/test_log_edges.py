"""Where features meet: elections under a waiting writer, foreign producer ids, overdue cleanup, a file size limit."""

import resource
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness import kafka, wait_until
from harness.rpc import LogClient

LOG = "/v1/topics/t/partitions/0"
IDEMPOTENT = {"enable.idempotence": True}


def test_a_grpc_write_that_an_unclean_election_lost_is_not_acknowledged(start_broker):
    broker = start_broker("--brokers", 2, topics=["t"])
    broker.post(f"{LOG}/watermark", {"hold": True})
    with LogClient(broker.rpc) as log, ThreadPoolExecutor() as pool:
        write = pool.submit(log.Produce, topic="t", records=[{"value": b"lost"}])
        wait_until(lambda: broker.get(LOG)["end_offset"] == 1, "the append")
        broker.post(f"{LOG}/leader", {"broker": 1, "lose_from": 0})
        broker.post(f"{LOG}/watermark", {"hold": False})
        broker.post(f"{LOG}/append", {"count": 1})
        with pytest.raises(grpc.RpcError) as failure:
            write.result()
    assert failure.value.code() == grpc.StatusCode.UNAVAILABLE


def test_a_producer_id_that_the_lab_used_is_not_given_out(start_broker):
    broker = start_broker(topics=["t"])
    broker.post(f"{LOG}/append", {"count": 1, "producer": {"id": 0}})
    assert kafka.produce(broker, "t", [b"new"], config=IDEMPOTENT) == [1]


def test_a_producer_id_in_a_copied_log_is_not_given_out(start_broker, tmp_path):
    leader = start_broker(topics=["t"])
    # The first id that a folder gives out on its second start.
    leader.post(f"{LOG}/append", {"count": 1, "producer": {"id": 1000}})
    follower = start_broker("--follow", leader.kafka, data_dir=tmp_path / "copy")
    wait_until(lambda: follower.get("/v1/topics") and follower.get(LOG)["end_offset"] == 1, "the copy")
    follower.stop()
    assert kafka.produce(start_broker(data_dir=tmp_path / "copy"), "t", [b"new"], config=IDEMPOTENT) == [1]


def test_any_advance_runs_the_retention_that_is_overdue(start_broker):
    broker = start_broker(topics=["t"])
    broker.post(f"{LOG}/append", {"count": 3, "timestamp_ms": 1000})
    assert broker.get(LOG)["start_offset"] == 0
    broker.post("/v1/clock/advance", {"ms": 1})
    assert broker.get(LOG)["start_offset"] == 3


def test_a_write_past_the_file_size_limit_fails_alone(start_broker):
    broker = start_broker(durable=True, topics=["t"])
    resource.prlimit(broker.pid, resource.RLIMIT_FSIZE, (4096, 4096))
    with LogClient(broker.rpc) as log:
        with pytest.raises(grpc.RpcError, match="File too large"):
            log.Produce(topic="t", records=[{"value": bytes(8192)}])
        assert log.Produce(topic="t", records=[{"value": b"small"}]).base_offset == 0
    wait_until(lambda: "t/0 cannot take records" in broker.stderr, "the warning")
