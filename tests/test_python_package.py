"""The Python package, from source: its client against the real binary, and its plugin in a pytest of its own."""

import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from harness import PATIENCE_S, REPOSITORY, kafka, lowmark_binary, wait_until
from lowmark import Admin, AdminError, Broker, FaultNeverFired, LowmarkError, types


@pytest.fixture(autouse=True)
def _binary(monkeypatch):
    monkeypatch.setenv("LOWMARK_BIN", str(lowmark_binary()))


@pytest.fixture
def own():
    with Broker(brokers=2, topics={"t": 1}) as broker:
        broker.kafka = broker.bootstrap_servers
        yield broker


def has_shape(value, shape):
    return shape.__required_keys__ <= value.keys()


def test_logs_are_written_cut_and_read_back(own):
    record = {"key": b"\xff", "value": None, "headers": {"h": b"\xfe"}}
    appended = own.append("t", 0, ["a", b"\x00\xfd", record], codec="lz4", transaction="abort")
    assert has_shape(appended, types.AppendedBatch)
    assert (appended["last_offset"], appended["marker_offset"]) == (2, 3)
    assert own.truncate("t", 0, 1) == 1
    binary, keyed, marker = own.records("t")
    assert has_shape(keyed, types.StoredRecord)
    assert (binary["value"], binary["codec"], marker["marker"]) == (b"\x00\xfd", "lz4", "abort")
    assert (keyed["key"], keyed["value"], keyed["headers"]) == (b"\xff", None, [(b"h", b"\xfe")])

    opened = own.append("t", 0, 2500, transaction="open")
    assert own.partition("t")["last_stable_offset"] == 4
    own.append("t", 0, producer_id=opened["producer_id"], transaction="commit")
    assert [found["offset"] for found in own.records("t", offset=4)] == list(range(4, 2505))
    assert len(own.records("t", limit=1001)) == 1001


def test_topics_and_schemas(own):
    created = own.create_topic("c", 2, configs={"cleanup.policy": "compact"}, key_schema='"string"')
    assert has_shape(created["key_schema"], types.Registration)
    assert [has_shape(subject, types.Subject) for subject in own.subjects()] == [True]
    own.append("c", 1, [{"key": "k", "value": "old"}, {"key": "k", "value": "new"}])
    assert has_shape(own.compact("c", 1), types.Partition)
    assert [record["value"] for record in own.records("c", 1)] == [b"new"]
    assert own.topic("c") in own.topics()
    assert has_shape(own.topic("c"), types.Topic)
    own.reset()
    assert [topic["name"] for topic in own.topics()] == ["t"]


def test_the_cluster_is_driven(own):
    own.append("t", 0, 2)
    assert own.hold_watermark("t", 0) == 2
    own.append("t", 0, 2)
    assert own.hold_watermark("t", 0, False) == 4
    other = 1 - own.partition("t")["leader"]
    moved = own.move_leader("t", 0, other, lose_from=2)
    assert (moved["leader"], moved["end_offset"]) == (other, 2)
    own.move_coordinator(1)
    own.stop_broker(0)
    assert [node["up"] for node in own.cluster()["brokers"]] == [False, True]
    own.start_broker(0)
    own.advance_clock(5000)
    cluster = own.cluster()
    assert has_shape(cluster, types.Cluster)
    assert (cluster["coordinator"], cluster["advance_ms"], cluster["brokers"][0]["up"]) == (1, 5000, True)
    kafka.commit(own, "g", "t", 1)
    (group,) = own.groups()
    assert has_shape(group, types.Group)
    assert group["offsets"] == [{"topic": "t", "partition": 0, "offset": 1}]


def test_faults_are_counted_and_journalled(own, spawn):
    with own.fault("Produce", "error", error="NOT_ENOUGH_REPLICAS", topic="t") as fault:
        with pytest.raises(FaultNeverFired, match="0 of 1 times"):
            fault.wait(timeout=0.01)
        kafka.produce(own, "t", [b"a"])
    assert (fault.wait(), own.faults()) == (1, [])
    (request,) = own.requests(fault=fault, wait_for=1)
    assert has_shape(request, types.Request)
    assert request["error"] == "NOT_ENOUGH_REPLICAS"
    assert any('api="Produce"' in name and value >= 2 for name, value in own.metrics().items())
    with pytest.raises(TimeoutError):
        own.requests(api="Fetch", wait_for=1, timeout=0.01)
    with pytest.raises(TimeoutError):
        own.wait_for_fetch("t", timeout=0.01)
    spawn([lowmark_binary(), "consume", "t", "--follow"], own.env)
    assert own.wait_for_fetch("t")[0]["offset"] == 1


@pytest.mark.parametrize(
    "end", [Broker.clear_faults, Broker.reset, Broker.stop, lambda b: Admin(b.admin_url).clear_faults()]
)
def test_a_fault_is_judged_even_after_it_is_gone(own, end):
    own.fault("Produce", "delay", ms=1)
    idle = own.fault("DeleteRecords", "disconnect")
    kafka.produce(own, "t", [b"a"])
    own.requests(api="Produce", wait_for=1)
    end(own)
    with pytest.raises(FaultNeverFired) as raised:
        own.assert_faults_fired()
    assert re.findall(r"<Fault (\d+)", str(raised.value)) == [str(idle.id)]


def test_refusals_name_their_cause(own):
    with pytest.raises(AdminError, match="valid range is 0 to 0") as raised:
        own.truncate("t", 0, 9)
    assert 400 <= raised.value.status < 500
    with pytest.raises(AdminError, match=re.escape('"../faults?x"')):
        own.topic("../faults?x")
    with pytest.raises(LowmarkError, match=r"did not start:\n.*num\.partitions"):
        Broker(settings={"num.partitions": "many"})


def test_credentials_are_sent():
    with Broker(settings={"sasl.users": "alice:secret"}, auth=("alice", "secret")) as broker:
        broker.health()
        with pytest.raises(AdminError, match="401"):
            Admin(broker.admin_url).health()


def test_a_crash_is_reported(tmp_path):
    broker = Broker(data_dir=tmp_path)
    os.kill(broker.pid, signal.SIGKILL)
    with pytest.raises(LowmarkError, match="status -9"):
        broker.stop()


class Project:
    """A user's folder of tests, with a temporary folder of its own."""

    def __init__(self, folder):
        self.folder, self.temporary = folder, folder / "tmp"
        self.temporary.mkdir()

    def pytest(self, source, *flags):
        (self.folder / "test_it.py").write_text(textwrap.dedent(source))
        (self.folder / "pytest.ini").write_text("[pytest]\nfilterwarnings = error\n")
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        env |= {"PYTHONPATH": str(REPOSITORY / "python"), "TMPDIR": str(self.temporary)}
        env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, "-m", "pytest", "-p", "lowmark.pytest_plugin", "--strict-markers", "-rA", *flags]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        return subprocess.Popen(command, cwd=self.folder, env=env, **options)

    def outcome(self, source, *flags):
        return self.pytest(source, *flags).communicate(timeout=4 * PATIENCE_S)[0]

    def data_folders(self):
        return list(self.temporary.glob("lowmark-*"))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_the_fixture_fails_a_test_whose_fault_never_fired(project):
    report = project.outcome("""
        import os, subprocess, pytest

        def test_fired(lowmark):
            lowmark.fault(api="Produce", action="error", error="NOT_ENOUGH_REPLICAS")
            subprocess.run([os.environ["LOWMARK_BIN"], "produce", "t", "a"], env=lowmark.env, check=True)

        def test_idle(lowmark):
            lowmark.fault(api="Fetch", action="corrupt")

        def test_excused(lowmark):
            lowmark.fault(api="Fetch", action="corrupt", must_fire=False)

        def test_broken(lowmark):
            lowmark.fault(api="DeleteRecords", action="disconnect")
            raise KeyError("its own failure")
    """)
    assert re.findall(r"^(PASSED|FAILED|ERROR) test_it.py::(\w+)", report, re.MULTILINE) == [
        ("PASSED", "test_fired"),
        ("PASSED", "test_excused"),
        ("FAILED", "test_idle"),
        ("FAILED", "test_broken"),
    ], report
    assert '<Fault 1 {"api": "Fetch", "action": "corrupt"}> never fired' in report
    assert '"disconnect"}> never fired' not in report
    assert "Captured lowmark call" in report


def test_markers_add_up_and_each_xdist_test_has_its_own_broker(project):
    source = """
        import pytest

        pytestmark = pytest.mark.lowmark("--topic", "a", brokers=2, settings={"num.partitions": 3})

        @pytest.mark.lowmark(brokers=3, topics=["b:2"], settings={"auto.create.topics.enable": False})
        @pytest.mark.parametrize("round", range(6))
        def test_it(lowmark, round):
            assert len(lowmark.bootstrap_servers.split(",")) == 3
            assert {t["name"]: len(t["partitions"]) for t in lowmark.topics()} == {"a": 3, "b": 2}
            assert lowmark.append("a", 0, 1)["base_offset"] == 0
    """
    report = project.outcome(source, "-p", "xdist.plugin", "-n", "2")
    assert " 6 passed in " in report, report
    assert project.data_folders() == []


def test_the_documented_examples_pass(project):
    examples = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/testing.md").read_text(), re.DOTALL)
    report = project.outcome("\n".join(examples))
    assert re.search(r"= \d+ passed in ", report), report


def is_running(pid):
    """An orphan that has ended may stay a zombie, which `os.kill` would still find."""
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


@pytest.mark.parametrize(("kill", "flags"), [(os.kill, ""), (os.killpg, ""), (os.kill, "-p xdist.plugin -n 1")])
def test_a_killed_pytest_leaves_no_broker_and_no_folder(project, kill, flags):
    source = """
        import os, pathlib, signal

        def test_it(lowmark):
            if os.fork():
                pathlib.Path("pid").write_text(f"{lowmark.pid} {os.getpid()}")
            signal.pause()
    """
    with project.pytest(source, *flags.split()) as session:
        try:
            note = Path(project.folder, "pid")
            pid, tester = map(int, wait_until(lambda: note.exists() and note.read_text(), "the test to begin").split())
            assert is_running(pid)
            assert len(project.data_folders()) == 1
            kill(session.pid, signal.SIGKILL)
            wait_until(lambda: not is_running(pid), "the broker to end")
            assert project.data_folders() == []
            assert tester == session.pid or is_running(tester), "the broker waited for the xdist worker to give up"
        finally:
            os.killpg(session.pid, signal.SIGKILL)


def test_the_recipes_pass(project):
    recipes = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/recipes.md").read_text(), re.DOTALL)
    report = project.outcome("\n".join(recipes).replace("examples/", f"{REPOSITORY}/examples/"))
    assert re.search(r"= \d+ passed in ", report), report
