"""The commands that stand for the admin API, and what `lowmark run` does at its end."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE_S, kafka, lowmark_binary, run_lowmark, wait_until


@pytest.fixture
def broker(start_broker):
    return start_broker(topics=["orders:2"])


@pytest.fixture
def cli(cli):
    """These tests look at the status and both streams."""
    return lambda *words, check=True: run_lowmark(*words, env=cli.env, check=check)


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def rows(done):
    return [line.split() for line in done.stdout.splitlines()]


def test_groups(broker, cli):
    broker.append("orders", 0, 5)
    cli("groups", "reset", "a/b", "--topic", "orders", "--to", "earliest")
    assert rows(cli("groups"))[1] == ["a/b", "classic", "Empty", "0", "5"]
    assert rows(cli("groups", "describe", "a/b"))[2] == ["orders", "0", "0", "5", "5", "-"]
    late = cli("groups", "wait", "a/b", "--wait", "0.01", check=False)
    assert (late.returncode, "did not get there" in late.stderr) == (1, True)
    assert lines(cli("groups", "reset", "a/b", "--topic", "orders", "-p", 0, "--to", 4, "--json"))[0]["lag"] == 1
    assert lines(cli("groups", "wait", "a/b", "--lag", 1, "--json"))[0]["reached"]
    cli("groups", "delete", "a/b")
    assert lines(cli("groups", "--json")) == []


def test_faults_and_requests(broker, cli, tmp_path):
    rule = cli("faults", "add", "api=Produce", "action=error", "error=NOT_ENOUGH_REPLICAS", "times=1").stdout.strip()
    assert cli("faults", "wait", rule, "--wait", "0.01", check=False).returncode == 1
    kafka.produce(broker, "orders", ["a"])
    assert lines(cli("faults", "wait", rule, "--json"))[0]["hits"] == 1
    (failed,) = rows(cli("requests", "--failed", "--topic", "ord*"))[1:]
    assert (failed[1][-1], failed[3], failed[-3]) == ("Z", "Produce", "NOT_ENOUGH_REPLICAS")
    assert len(lines(cli("requests", "--api", "Produce", "--json"))) == 2

    (tmp_path / "rules.json").write_text('{"api": "Fetch", "action": "hold"}\n{"api": "Fetch", "action": "hld"}')
    refusal = cli("faults", "add", "--file", tmp_path / "rules.json", check=False).stderr
    assert "line 2" in refusal
    assert 'did you mean "hold"' in refusal
    cli("faults", "add", '{"api": "Fetch", "action": "hold"}')
    cli("faults", "remove", rule)
    assert [rule["action"] for rule in lines(cli("faults", "--json"))] == ["hold"]
    cli("faults", "remove", "--all", "--drop")
    assert broker.faults() == []


@pytest.mark.parametrize(("api", "hint"), [("Fetc", True), ("offsetcomit", True), ("database", False)])
def test_a_hint_is_offered_only_when_it_is_near(cli, api, hint):
    refusal = cli("faults", "add", f"api={api}", "action=hold", check=False).stderr
    assert ("is no API here" in refusal, "did you mean" in refusal) == (True, hint)


@pytest.mark.parametrize(
    ("name", "hint"), [("KAFKA_NUM_PARTITIONS", True), ("num.partition", True), ("foo.bar", False)]
)
def test_so_is_the_name_of_a_config(name, hint):
    refusal = run_lowmark("serve", "--free-ports", "--set", f"{name}=1", check=False).stderr
    assert (f"Unknown broker config name: {name}." in refusal, "nearest" in refusal) == (True, hint)


def test_schemas_why_and_reset(broker, cli):
    broker.create_topic("typed", value_schema='"string"')
    assert rows(cli("schemas"))[1] == ["typed-value", "AVRO", "1", "[1]"]
    assert cli("schemas", "typed-value").stdout == '"string"\n'
    assert 'did you mean "typed-value"' in cli("schemas", "typed", check=False).stderr

    broker.append("orders", 0, 1, transaction="open")
    assert "open_transaction: " in cli("why").stdout
    cli("reset", "--keep-clients")
    assert (lines(cli("why", "--json"))[0]["findings"], len(lines(cli("schemas", "--json")))) == ([], 1)
    cli("reset", "--json")
    assert lines(cli("schemas", "--json")) == []


def test_run_explains_a_failure_and_nothing_else():
    prepare = f"'{lowmark_binary()}' produce t a && '{lowmark_binary()}' groups reset g --topic t --to 0"
    failed = run_lowmark("run", "--topic", "t", "--", "sh", "-c", f"{prepare}; exit 3", check=False)
    assert (failed.returncode, '"g": Empty, 0 members, lag 1' in failed.stderr) == (3, True)
    assert "Findings" not in run_lowmark("run", "--topic", "t", "--", "sh", "-c", prepare).stderr


@pytest.mark.parametrize(
    ("then", "status"), [("produce t a", 0), ("health", 1), ("faults remove 1", 1), ("no-such-command", 2)]
)
def test_run_must_fire(tmp_path, then, status):
    (tmp_path / "rule.json").write_text('{"api": "Produce", "action": "delay", "ms": 1}')
    flags = ["--topic", "t", "--faults", tmp_path / "rule.json", "--must-fire"]
    done = run_lowmark("run", *flags, "--", lowmark_binary(), *then.split(), check=False)
    assert (done.returncode, "error: rule 1 never fired" in done.stderr) == (status, status == 1)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGTERM, signal.SIGINT, None])
def test_run_leaves_nothing_behind(tmp_path, ending):
    script = "sleep 600 & echo $!; " + ("wait" if ending else "exit")
    command = [lowmark_binary(), "run", "--", "sh", "-c", script]
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "start_new_session": True}
    # If the suite runs under nohup, lowmark would rightly go on ignoring SIGHUP.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}, **options) as run:
        grandchild = int(run.stdout.readline())
        if ending:
            run.send_signal(ending)
        assert run.wait(PATIENCE_S) == (128 + ending if ending else 0)
    wait_until(lambda: not is_running(grandchild), "what the command started to end")
    assert list(tmp_path.iterdir()) == []
