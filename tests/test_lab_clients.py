"""What a real client (confluent-kafka) makes of the lab's rules, clock and brokers."""

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from harness import PATIENCE_S, wait_until
from harness.kafka import commit, committed, consumer, produce, read_to_end, watermarks

LOG = "/v1/topics/t/partitions/0"
EAGER = {"reconnect.backoff.ms": 10, "reconnect.backoff.max.ms": 50, "retry.backoff.ms": 10}


@pytest.fixture
def lab(start_broker):
    """Three brokers. `t` holds three batches of three records."""
    broker = start_broker("--brokers", 3, topics=["t"])
    broker.post(f"{LOG}/append", [{"count": 3}] * 3)
    return broker


def next_message(reader):
    (message,) = wait_until(lambda: reader.consume(1, 0.1), "a message")
    return message


def take(reader, count):
    messages = [next_message(reader) for _ in range(count)]
    assert [message.error() for message in messages] == [None] * count
    return [message.offset() for message in messages]


def test_an_idempotent_producer_survives_a_lost_reply_without_a_duplicate(lab):
    fault = lab.add_fault(api="Produce", action="lose_reply")
    assert produce(lab, "t", [b"once"], config={"enable.idempotence": True} | EAGER) == [9]
    assert (lab.get(f"/v1/faults/{fault}")["hits"], watermarks(lab, "t")) == (1, (0, 10))


def test_a_consumer_resets_again_when_the_start_moves_after_list_offsets(lab):
    lab.add_fault(api="ListOffsets", action="truncate", before=4, at="after_read")
    messages = read_to_end(lab, "t", config={"auto.offset.reset": "earliest"})
    assert [message.offset() for message in messages] == [4, 5, 6, 7, 8]
    assert [entry["offset"] for entry in lab.get("/v1/requests?api=Fetch&error=OFFSET_OUT_OF_RANGE")] == [0]


def test_a_consumer_reads_through_cut_off_replies(lab):
    fault = lab.add_fault(api="Fetch", action="one_batch", partial=True, times=0)
    assert [message.value() for message in read_to_end(lab, "t")] == [b"%d" % offset for offset in range(9)]
    assert lab.get(f"/v1/faults/{fault}")["hits"] == 3


def test_corruption_is_silent_unless_the_consumer_checks(lab):
    lab.add_fault(api="Fetch", action="corrupt", times=0)
    assert read_to_end(lab, "t")[0].value() == b"1"
    with pytest.raises(KafkaException, match="CRC32C"):
        read_to_end(lab, "t", config={"check.crcs": True})


def test_a_consumer_follows_the_leader_through_moves_stops_and_starts(lab):
    with consumer(lab, config=EAGER) as reader:
        reader.assign([TopicPartition("t", 0, 0)])
        assert take(reader, 9) == list(range(9))
        steps = [(f"{LOG}/leader", {"broker": 1}), ("/v1/brokers/1/stop", None), ("/v1/brokers/1/start", None)]
        for offset, (path, body) in enumerate([*steps, steps[0]], start=9):
            lab.post(path, body)
            assert produce(lab, "t", [b"v"], config=EAGER) == take(reader, 1) == [offset]


def test_a_consumer_detects_an_unclean_election_through_the_leader_epoch(lab):
    with consumer(lab, config=EAGER) as reader:
        reader.assign([TopicPartition("t", 0, 0)])
        assert take(reader, 9) == list(range(9))
        # The log grows past the consumer's position meanwhile, so only the epoch can give the loss away.
        fault = lab.add_fault(api="OffsetForLeaderEpoch", action="hold", times=0)
        lab.post(f"{LOG}/leader", {"broker": 1, "lose_from": 4})
        lab.post(f"{LOG}/append", {"count": 10})
        lab.wait_for_hits(fault)
        lab.delete("/v1/faults")
        error = next_message(reader).error()
    assert error.code() == KafkaError._AUTO_OFFSET_RESET
    assert "truncation detected" in error.str()
    assert "end offset is 3" in error.str()


def test_a_group_member_follows_its_coordinator(lab):
    commit(lab, "g", "t", 2)
    with consumer(lab, "g", EAGER) as member:
        member.subscribe(["t"])
        assert take(member, 1) == [2]
        lab.post("/v1/coordinators/move", {"broker": 2})

        def commits():
            try:
                return member.commit(offsets=[TopicPartition("t", 0, 7)], asynchronous=False)
            except KafkaException as refusal:
                if refusal.args[0].code() != KafkaError.NOT_COORDINATOR:
                    raise

        wait_until(commits, "a commit at the new coordinator")
    assert committed(lab, "g", "t") == [7]
    assert lab.get("/v1/requests?api=OffsetCommit&limit=1")[0]["broker"] == 2


def test_a_session_times_out_by_the_clock(lab):
    commit(lab, "g", "t", 0)
    patient = {"session.timeout.ms": 600_000, "heartbeat.interval.ms": 50, "max.poll.interval.ms": 900_000}
    with consumer(lab, "g", patient) as member:
        member.subscribe(["t"])
        take(member, 1)
        lab.wait_for_hits(lab.add_fault(api="Heartbeat", action="hold", times=0))
        for ms, members in [(300_000, 1), (300_001, 0)]:
            lab.post("/v1/clock/advance", {"ms": ms})
            assert [len(group["members"]) for group in lab.get("/v1/groups")] == [members]
        lab.delete("/v1/faults")


def test_a_transaction_times_out_by_the_clock(lab):
    producer = Producer({"bootstrap.servers": lab.kafka, "transactional.id": "x", "transaction.timeout.ms": 600_000})
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    producer.produce("t", b"doomed")
    assert producer.flush(PATIENCE_S) == 0
    for ms, stable in [(300_000, 9), (300_001, 11)]:
        lab.post("/v1/clock/advance", {"ms": ms})
        assert lab.get(LOG)["last_stable_offset"] == stable
    with pytest.raises(KafkaException, match="FENCED"):
        producer.commit_transaction(PATIENCE_S)
    assert len(read_to_end(lab, "t")) == 9


def test_a_client_speaks_the_versions_of_an_older_broker(start_broker):
    broker = start_broker(topics=["t"], settings={"api.max.versions": "Fetch:4,Produce:3"})
    produce(broker, "t", [b"old"])
    assert [message.value() for message in read_to_end(broker, "t")] == [b"old"]
    versions = {(entry["api"], entry["version"]) for entry in broker.get("/v1/requests")}
    assert {pair for pair in versions if pair[0] in ("Fetch", "Produce")} == {("Fetch", 4), ("Produce", 3)}


def test_a_reset_forgets_groups(lab):
    commit(lab, "g", "t", 5)
    lab.post("/v1/reset")
    assert (lab.get("/v1/groups"), watermarks(lab, "t")) == ([], (0, 0))
    assert committed(lab, "g", "t")[0] < 0


def test_a_transactional_job_survives_one_error_from_every_api_that_it_uses(lab):
    errors = {
        "NOT_LEADER_OR_FOLLOWER": ["Produce", "Fetch", "ListOffsets"],
        "LEADER_NOT_AVAILABLE": ["Metadata"],
        "COORDINATOR_NOT_AVAILABLE": ["FindCoordinator"],
        "COORDINATOR_LOAD_IN_PROGRESS": ["InitProducerId", "JoinGroup", "OffsetFetch", "TxnOffsetCommit"],
        "REBALANCE_IN_PROGRESS": ["SyncGroup"],
        "CONCURRENT_TRANSACTIONS": ["AddPartitionsToTxn", "AddOffsetsToTxn", "EndTxn"],
    }
    injected = {(api, error) for error, apis in errors.items() for api in apis}
    for api, error in injected:
        lab.add_fault(api=api, action="error", error=error)
    producer = Producer({"bootstrap.servers": lab.kafka, "transactional.id": "x"} | EAGER)
    producer.init_transactions(PATIENCE_S)
    with consumer(lab, "g", {"auto.offset.reset": "earliest"} | EAGER) as member:
        member.subscribe(["t"])
        assert take(member, 9) == list(range(9))
        producer.begin_transaction()
        producer.produce("t", b"result")
        producer.send_offsets_to_transaction([TopicPartition("t", 0, 9)], member.consumer_group_metadata(), PATIENCE_S)
        producer.commit_transaction(PATIENCE_S)
        assert take(member, 1) == [9]
    assert committed(lab, "g", "t") == [9]
    assert {(entry["api"], entry["error"]) for entry in lab.get("/v1/requests") if entry["fault"]} == injected
