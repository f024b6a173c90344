"""The Kafka client under the command line, the registry and the follower, on clusters that misbehave."""

import base64
import json
import re
import socket
import socketserver
import struct
import sys
import threading
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from harness import lowmark_binary, run_lowmark, wait_until
from harness.cli import Cli
from harness.registry import Registry

FETCH = 1


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        host, _, port = self.server.target.rpartition(":")
        with socket.create_connection((host, int(port))) as broker, suppress(OSError, struct.error):
            while True:
                request = self.receive(self.request)
                broker.sendall(struct.pack(">i", len(request)) + request)
                reply = self.receive(broker)
                if struct.unpack_from(">h", request)[0] == FETCH and self.server.rewrites:
                    reply = self.server.rewrites.pop()(reply)
                self.request.sendall(struct.pack(">i", len(reply)) + reply)

    @staticmethod
    def receive(connection):
        (size,) = struct.unpack(">i", connection.recv(4, socket.MSG_WAITALL))
        return connection.recv(size, socket.MSG_WAITALL)


@pytest.fixture
def proxy(start_broker):
    """Stands before a broker, and applies each of its `rewrites` to one reply to a Fetch, which is of version 11."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        server.address, server.rewrites = f"127.0.0.1:{server.server_address[1]}", []
        server.broker = start_broker(
            "--advertise", server.address, topics=["t"], settings={"api.max.versions": "Fetch:11"}
        )
        server.target = server.broker.kafka
        server.broker.post("/v1/topics/t/partitions/0/append", {"count": 10})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def throttled(reply):
    """A throttle time, no error, no session, and no topics."""
    return reply[:4] + struct.pack(">ihii", 20, 0, 0, 0)


def lagging(high_watermark):
    """A new leader's answer for one partition: a lower high watermark, and no records."""

    def rewrite(reply):
        (name_bytes,) = struct.unpack_from(">h", reply, 18)
        head = reply[: 20 + name_bytes + 8]
        return head + struct.pack(">hqqqiii", 0, high_watermark, high_watermark, 0, 0, -1, 0)

    return rewrite


@pytest.fixture
def registry_on(spawn):
    def start(bootstrap):
        process = spawn([lowmark_binary(), "registry", "--listen", "127.0.0.1:0", "--json", "--bootstrap", bootstrap])
        return Registry(json.loads(process.wait_for(lambda: process.stdout, "its address")[0])["registry"])

    return start


def wait_for_copy(follower, topic, end):
    def has_copied():
        copies = [copy for copy in follower.get("/v1/topics") if copy["name"] == topic]
        return copies and copies[0]["partitions"][0]["high_watermark"] == end

    wait_until(has_copied, f"the copy of {topic}")


@pytest.mark.parametrize("rewrite", [throttled, lagging(1)], ids=["throttled", "lagging"])
def test_a_reply_without_records_is_not_taken_for_the_end(proxy, registry_on, rewrite):
    proxy.rewrites = [rewrite] * 2
    assert len(run_lowmark("consume", "t", "-b", proxy.address).stdout.splitlines()) == 10

    writer, reader = registry_on(proxy.address), registry_on(proxy.address)
    writer.register("a", '"int"')
    reader.get("/subjects")
    writer.register("b", '"long"')
    proxy.rewrites = [rewrite] * 2
    assert reader.get("/subjects") == ["a", "b"]


@pytest.mark.parametrize("flags", [[], ["--kafka-version", "4.4"]])
def test_a_registry_reads_on_through_the_brokers_own_throttle(start_broker, registry_on, flags):
    broker = start_broker(*flags)
    Registry(broker.registry).register("a", '"int"')
    broker.add_fault(api="Fetch", topic="_schemas", action="throttle", ms=20, times=2)
    assert registry_on(broker.kafka).get("/subjects") == ["a"]


def test_a_follower_waits_out_a_quota(start_broker, proxy):
    proxy.rewrites = [throttled] * 2
    follower = start_broker("--follow", proxy.address)
    wait_for_copy(follower, "t", 10)
    assert "WARN" not in follower.stderr


def test_a_silent_bootstrap_broker_and_a_silent_old_leader_are_gone_round(start_broker, registry_on):
    broker = start_broker("--brokers", 2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        registry = registry_on(f"127.0.0.1:{silent.getsockname()[1]},{broker.kafka}")
        registry.register("s", '"int"')
        log = "/v1/topics/_schemas/partitions/0"
        old = broker.get(log)["leader"]
        for api in ("Fetch", "Metadata", "ListOffsets"):
            broker.add_fault(api=api, broker=old, topic="_schemas", action="hold", times=0)
        broker.post(f"{log}/leader", {"broker": 1 - old})
        assert registry.get("/subjects") == ["s"]


@pytest.mark.parametrize("api", ["Fetch", "Metadata"])
def test_a_follower_copies_the_other_topics_while_one_is_denied(start_broker, api):
    leader = start_broker("--brokers", 2, topics=["good", "secret"])
    for topic, broker in [("good", 0), ("secret", 1)]:
        leader.post(f"/v1/topics/{topic}/partitions/0/leader", {"broker": broker})
        leader.post(f"/v1/topics/{topic}/partitions/0/append", {"count": 10})
    leader.add_fault(api="Fetch", topic="good", action="delay", ms=300, times=0)
    denial = leader.add_fault(api=api, topic="secret", action="error", error="TOPIC_AUTHORIZATION_FAILED", times=0)
    follower = start_broker("--follow", leader.kafka, topics=["good", "secret"])
    wait_for_copy(follower, "good", 10)
    leader.delete(f"/v1/faults/{denial}")
    wait_for_copy(follower, "secret", 10)


def test_a_copy_gets_its_configs_after_a_passing_error(start_broker, broker, cli):
    cli("topics create t -c cleanup.policy=compact")
    broker.add_fault(api="DescribeConfigs", action="disconnect")
    follower = start_broker("--follow", broker.kafka)
    wait_for_copy(follower, "t", 0)
    assert Cli(follower).json("topics describe t")[0]["configs"]["cleanup.policy"] == "compact"


def test_produce_stays_idempotent_when_the_first_producer_id_is_refused(broker, cli):
    broker.add_fault(api="InitProducerId", action="error", error="COORDINATOR_LOAD_IN_PROGRESS")
    broker.add_fault(api="Produce", action="lose_reply")
    cli("produce t once")
    assert cli("consume t") == "once\n"


def test_produce_sends_nothing_twice_if_it_may_have_no_producer_id(broker, cli):
    broker.add_fault(api="InitProducerId", action="error", error="CLUSTER_AUTHORIZATION_FAILED")
    broker.add_fault(api="Produce", action="lose_reply")
    assert "not sent again" in cli.error("produce t once")
    assert cli("consume t") == "once\n"


def test_describe_works_while_partition_zero_is_offline_and_prints_kafkas_id(start_broker):
    broker = start_broker("--brokers", 2)
    cli = Cli(broker)
    cli("topics create t -p 2 -r 1")
    topic = broker.get("/v1/topics/t")
    broker.post(f"/v1/brokers/{topic['partitions'][0]['leader']}/stop")
    (described,) = cli.json("topics describe t")
    assert [partition["leader"] is None for partition in described["partitions"]] == [True, False]
    assert uuid.UUID(bytes=base64.urlsafe_b64decode(described["id"] + "==")) == uuid.UUID(topic["id"])


@pytest.mark.parametrize("flag", ["--bootstrap", "--admin"])
def test_create_can_be_repeated_with_configs_that_the_broker_respells(broker, flag):
    configs = ["-c", "min.cleanable.dirty.ratio=0.50", "-c", "cleanup.policy=compact, delete", "-c", "preallocate=TRUE"]
    create = ["topics", "create", "t", flag, broker.kafka if flag == "--bootstrap" else broker.admin, "--json"]
    assert [json.loads(run_lowmark(*create, *configs).stdout)["created"] for _ in range(2)] == [True, False]
    assert run_lowmark(*create, "-c", "min.cleanable.dirty.ratio=0.6", check=False).returncode == 1


def test_the_command_line_passes_every_scenario_that_needs_no_group():
    def needs_group(scenario):
        words = ("commit ", "Group", "oordinator", "Offset(Fetch|Commit)", "Heartbeat", "member", "rebalance")
        return scenario["role"] == "consume" and any(re.search("|".join(words), step) for step in scenario["steps"])

    scenarios = map(json.loads, run_lowmark("lab", "list", "--json").stdout.splitlines())
    names = [scenario["scenario"] for scenario in scenarios if not needs_group(scenario)]
    program = [sys.executable, Path(__file__).parent / "clients/with_lowmark.py", lowmark_binary()]
    done = run_lowmark("lab", "run", "--jobs", 8, *names, "--", *program, check=False, timeout=240)
    assert done.returncode == 0, done.stdout
