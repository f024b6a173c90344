"""`lowmark lab`: real clients pass, flawed ones fail for the right reason, and the reports can be used."""

import json
import os
import shlex
import signal
import subprocess
import sys
import xml.etree.ElementTree as ElementTree

import pytest

from harness import REPOSITORY, lowmark_binary, run_lowmark, wait_until

EXAMPLES = REPOSITORY / "examples"
KAFKAJS = ["node", EXAMPLES / "with_kafkajs.js"]
ENVIRONMENT = os.environ | {"NODE_PATH": str(REPOSITORY / "tests/clients/kafkajs/node_modules")}


def python(example):
    return [sys.executable, EXAMPLES / f"with_{example}.py"]


def flawed(flaw):
    return [sys.executable, REPOSITORY / "tests/clients/flawed.py", flaw]


def lab(*arguments, **options):
    return run_lowmark("lab", *arguments, check=False, timeout=200, env=ENVIRONMENT, **options)


def results(client, *arguments, command="run"):
    done = lab(command, *arguments, "--json", "--", *client)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert lines, done.stderr
    assert done.returncode == any(line["verdict"] == "fail" for line in lines), done.stderr
    return lines


def not_passed(lines):
    return [line for line in lines if line["verdict"] != "pass"]


def test_a_correct_client_passes_every_built_in():
    listed = [json.loads(line)["scenario"] for line in lab("list", "--json").stdout.splitlines()]
    lines = results(python("confluent_kafka"))
    assert len(listed) >= 20
    assert [line["scenario"] for line in lines] == listed
    assert not_passed(lines) == []


@pytest.mark.parametrize("client", [python("kafka_python"), python("aiokafka"), KAFKAJS], ids=lambda it: it[1].stem)
def test_the_other_examples_work_in_both_roles(client):
    assert not_passed(results(client, "commit-below-start-earliest", "produce-reply-held")) == []


def test_never_committing_and_producing_without_idempotence_are_no_flaws():
    scenarios = ["truncate-during-rebalance", "commit-below-start-none", "produce-state-truncated"]
    assert not_passed(results(flawed("none"), *scenarios)) == []


def test_kafkajs_stalls_on_an_empty_batch():
    (line,) = results(KAFKAJS, "reply-ends-at-empty-batch")
    assert line["reason"].startswith("stalled: fetched orders/0 at offset 3, ")
    assert line["reason"].endswith(" times; the next record is 5")


@pytest.mark.parametrize(
    ("flaw", "scenario", "reason"),
    [
        ("skip", "start-inside-batch", "skipped: never delivered orders/0 offset 6,"),
        ("repeat", "start-inside-batch", "repeated: delivered orders/0 offset 6 twice"),
        ("reorder", "start-inside-batch", "out of order: delivered orders/0 offset 6 after offset 7"),
        ("deleted", "start-inside-batch", "deleted: delivered orders/0 offset 3,"),
        ("aborted", "reply-ends-at-marker", "aborted: delivered orders/0 offset 4,"),
        ("wrong-reset", "commit-below-start-latest", "wrong reset: delivered orders/0 offset 10;"),
        ("wrong-reset", "commit-below-start-none", "wrong reset: delivered orders/0 offset 10;"),
        ("refetch", "start-inside-batch", "stalled: fetched orders/0 at offset 6,"),
        (
            "hang",
            "start-inside-batch",
            "stalled: fetched orders/0 up to offset 10, but never printed the next record, 6",
        ),
        ("spin", "commit-below-start-earliest", "hot retry loop: spinning on ListOffsets"),
        ("crash", "start-inside-batch", "exited: crashed with status 1;"),
        ("claim", "produce-reply-held", "unacknowledged: printed value 0,"),
        ("no-acks", "produce-request-lost", "unacknowledged: printed value"),
        ("skip", "produce-reply-held", "skipped: 19 of 20 values were acknowledged; value 6 never"),
        ("reorder", "produce-reply-held", "out of order: value 6 is stored"),
    ],
)
def test_a_flawed_client_fails_for_the_right_reason(flaw, scenario, reason):
    (line,) = results(flawed(flaw), scenario, *(["--patience=5"] if flaw == "hang" else []))
    assert line["reason"].startswith(reason), line


@pytest.mark.parametrize(
    ("script", "verdict", "reason"),
    [
        ("exit 77", "skip", "the client does not support this"),
        ("true", "fail", "exited: with status 0, before any request"),
        ("sleep 600", "fail", "stalled: it sent the broker no request"),
        ("echo 0 4; sleep 600", "fail", "invented: delivered orders/0 offset 4, which it had not fetched"),
        ("exec cat /dev/zero", "fail", "flooded: "),
    ],
)
def test_a_program_that_is_no_client_does_not_pass(script, verdict, reason):
    (line,) = results(["sh", "-c", script], "start-inside-batch", *(["--patience=1"] if script == "sleep 600" else []))
    assert (line["verdict"], line["reason"][: len(reason)]) == (verdict, reason)


def test_a_file_whose_fault_never_fires_does_not_pass(tmp_path):
    file = tmp_path / "mine.toml"
    rule = '{ do = "fault", name = "unused", api = "DeleteTopics", action = "disconnect" },'
    file.write_text(lab("show", "start-inside-batch").stdout.replace("steps = [", f"steps = [{rule}"))
    (line,) = results(python("confluent_kafka"), file)
    assert (line["scenario"], line["reason"]) == ("mine", 'fault never fired: no request met the fault "unused"')


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ('{ do = "truncate", befor = 1 }', "line 2: unknown field `befor`; did you mean `before`?"),
        ('{ do = "truncate", before = 9 }', "line 2: `before`: offset 9 is out of range"),
    ],
)
def test_a_mistake_in_a_file_gets_its_line_and_cause(tmp_path, step, message):
    file = tmp_path / "mine.toml"
    file.write_text(f'steps = [\n{step},\n{{ do = "start" }}]')
    done = lab("run", file, "--", "true")
    assert done.returncode == 1
    assert f"{file}: {message}" in done.stderr


def test_an_unknown_scenario_or_program_is_named():
    assert 'the nearest is "leader-moves"' in lab("run", "leader-move", "--", "true").stderr
    assert 'cannot run "no-such-client"' in lab("run", "--", "no-such-client").stderr


def test_a_failure_comes_with_its_timeline_its_command_and_junit(tmp_path):
    client, report = [*flawed("crash"), "it's $odd"], tmp_path / "lab.xml"
    done = lab("run", "start-inside-batch", "produce-reply-held", "--junit", report, "--", *client)
    assert "1 passed, 1 failed, 0 skipped" in done.stdout
    assert "printed orders/0 offset 4 to 5" in done.stdout
    repeat = done.stdout.split("repeat: ")[1].splitlines()[0]
    assert shlex.split(repeat)[1:] == ["lab", "run", "start-inside-batch", "--", *map(str, client)]
    failed, passed = ElementTree.parse(report).iter("testcase")
    assert "the <poison> record" in failed.find("failure").text
    assert (passed.get("name"), list(passed)) == ("produce-reply-held", [])


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True, check=False).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("interrupted", [False, True])
def test_no_process_outlives_the_run(tmp_path, spawn, interrupted):
    pid_file = tmp_path / "pid"
    script = f"trap '' TERM; sleep 600 & echo $! > \"$0\"; {'wait' if interrupted else 'exit 1'}"
    run = spawn([lowmark_binary(), "lab", "run", "leader-moves", "--", "sh", "-c", script, pid_file])
    pid = wait_until(lambda: pid_file.exists() and pid_file.read_text().strip(), "the client's child")
    assert (run.stop(signal.SIGINT) if interrupted else run.wait()) == (130 if interrupted else 1)
    wait_until(lambda: not is_running(pid), "the child's end")


def test_a_correct_client_passes_random_scenarios():
    lines = results(python("confluent_kafka"), "--seed=1", "--runs=8", command="explore")
    assert [(line["seed"], line["verdict"]) for line in lines] == [(seed, "pass") for seed in range(1, 9)]


def test_records_that_the_cleaner_removes_by_itself_are_not_owed(tmp_path):
    file = tmp_path / "cleaned.toml"
    file.write_text("""
        configs = { "cleanup.policy" = "compact" }
        steps = [
          { do = "append", keys = ["a"], transaction = "open" },
          { do = "append", keys = ["b", "b", "b"] },
          { do = "compact" },
          { do = "append", transaction = "commit" },
          { do = "start" },
        ]""")
    assert not_passed(results(python("confluent_kafka"), file)) == []


def test_explore_shrinks_a_failure_to_a_file_that_repeats_it(tmp_path):
    file = tmp_path / "found.toml"
    found = results(flawed("aborted"), "--seed=1", "--runs=1", "--jobs=4", "--out", file, command="explore")[-1]
    assert found["minimal"]
    steps = json.loads(lab("list", file, "--json").stdout)["steps"]
    assert [step.split()[0] for step in steps] == ["append", "start", "await_end"]
    assert results(flawed("aborted"), file)[0]["reason"] == found["reason"]
