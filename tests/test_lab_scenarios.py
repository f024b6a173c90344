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
from harness.java import command_from_sources
from harness.paths import program

EXAMPLES = REPOSITORY / "examples"
KAFKAJS = ["node", EXAMPLES / "with_kafkajs.js"]
ENVIRONMENT = os.environ | {"NODE_PATH": str(REPOSITORY / "tests/clients/kafkajs/node_modules")}
EVERY_ROLE = ["commit-below-start-earliest", "produce-reply-held", "transaction-produce-reply-lost"]
# confluent-kafka fails these through faults of its own.
LIBRDKAFKA_BUGS = ["coordinator-moves-at-offset-fetch", "topic-recreated-after-election"]


def python(example):
    return [sys.executable, EXAMPLES / f"with_{example}.py"]


def flawed(flaw):
    return [sys.executable, REPOSITORY / "tests/clients/flawed.py", flaw]


def raw(requests):
    search_path = f"PYTHONPATH={REPOSITORY}/tests:{REPOSITORY}/python"
    return ["env", search_path, sys.executable, REPOSITORY / "tests/clients/raw_lab_client.py", requests]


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
    chosen = [name for name in listed if name not in LIBRDKAFKA_BUGS]
    lines = results(python("confluent_kafka"), *chosen)
    assert len(chosen) >= 50
    assert [line["scenario"] for line in lines] == chosen
    assert not_passed(lines) == []


@pytest.mark.parametrize("client", [python("kafka_python"), python("aiokafka"), KAFKAJS], ids=lambda it: it[1].stem)
def test_the_other_examples_work_in_every_role(client):
    assert not_passed(results(client, *EVERY_ROLE)) == []


def test_the_java_example_works_in_every_role():
    client = command_from_sources("WithKafkaClients", [EXAMPLES / "WithKafkaClients.java"])
    assert not_passed(results(client, *EVERY_ROLE, "--patience=30")) == []


def test_the_go_example_works_in_every_role(tmp_path):
    tags = subprocess.check_output([program("go"), "list", "-f", "{{context.ReleaseTags}}", "fmt"], text=True)
    if "go1.26" not in tags:
        pytest.skip("franz-go needs Go 1.26")
    client = tmp_path / "with_franz_go"
    subprocess.run([program("go"), "build", "-o", client], cwd=EXAMPLES / "with_franz_go", check=True)
    assert not_passed(results([client], *EVERY_ROLE)) == []


def test_a_file_counts_brokers_from_zero_whatever_their_ids():
    scenarios = ["leader-moves-twice", "rolling-restart", "transaction-coordinator-moves"]
    assert not_passed(results(python("confluent_kafka"), *scenarios, "--first-broker-id=7")) == []


def test_librdkafka_stalls_when_its_coordinator_moves():
    (line,) = results(python("confluent_kafka"), "coordinator-moves-at-offset-fetch", "--patience=8")
    assert line["reason"] == "stalled: is not fetching orders/0; the next record is 2"
    assert "OffsetFetch orders/0 -> NOT_COORDINATOR" in "\n".join(line["timeline"])


def test_a_scenario_that_is_not_meant_for_a_client_is_skipped(tmp_path):
    file = tmp_path / "future.toml"
    file.write_text('min_versions = { Fetch = 99 }\nsteps = [{ do = "start" }]')
    lines = results(flawed("none"), "transaction-commit-reply-lost", file)
    assert [line["verdict"] for line in lines] == ["skip", "skip"]
    assert lines[0]["reason"] == "the client does not use LAB_TRANSACTIONAL_ID"
    assert lines[1]["reason"].endswith("and this needs v99")


def test_a_client_that_never_commits_skips_what_is_about_commits():
    (line,) = results(flawed("none"), "commit-follows-delivery", "--patience=8")
    assert (line["verdict"], line["reason"]) == ("skip", "the client commits no offsets")


def test_the_verdict_says_when_the_broker_hung_up_on_a_version():
    (line,) = results(raw("future-version"), "start-inside-batch")
    assert line["reason"].startswith("exited: crashed")
    assert "the broker hung up on Fetch v99" in line["reason"]


def test_the_judge_misses_no_request_of_a_scenario_with_64_partitions(tmp_path):
    file = tmp_path / "wide.toml"
    appends = "".join(f'{{ do = "append", partition = {index}, count = 1 }},' for index in range(64))
    file.write_text(f'partitions = 64\nsteps = [{appends} {{ do = "start" }}]')
    assert not_passed(results(raw("wide-fetch"), file)) == []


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
        ("commit-ahead", "commit-follows-delivery", "wrong commit: committed orders/0 offset "),
        ("commit-behind", "commit-follows-delivery", "wrong commit: left orders/0 committed at offset 7,"),
        ("ignore-commit", "member-evicted", "repeated: delivered orders/0 offset 0, below the committed offset 5"),
        ("txn-claim", "transaction-commit-reply-lost", "unacknowledged: printed value 0, but no reply had"),
        ("txn-repeat", "transaction-commit-reply-lost", "repeated: value 0 is stored twice"),
        ("claim", "produce-reply-held", "unacknowledged: printed value 0,"),
        ("no-acks", "produce-request-lost", "unacknowledged: printed value"),
        ("skip", "produce-reply-held", "skipped: 19 of 20 values were acknowledged; value 6 never"),
        ("reorder", "produce-reply-held", "out of order: value 6 is stored"),
    ],
)
def test_a_flawed_client_fails_for_the_right_reason(flaw, scenario, reason):
    (line,) = results(flawed(flaw), scenario, *(["--patience=8"] if flaw in ("hang", "commit-behind") else []))
    assert line["reason"].startswith(reason), line


def test_a_client_that_ignores_its_assignment_is_caught():
    # The flaw stays hidden in a run where the first member commits the new records before the second begins to read.
    lines = not_passed(results(flawed("ignore-assignment"), *["second-member-joins"] * 5))
    assert any(line["reason"].startswith("repeated: two members of a stable group delivered") for line in lines), lines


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
