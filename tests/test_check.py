"""`lowmark check` as a command: its flags, its file, its diagnoses, and what it leaves behind."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.broker import lowmark_binary
from harness.paths import REPOSITORY
from harness.services import SERVICES, environment, run_check, verdicts
from harness.wait import wait_until

ORDERS = ["--input", "orders:3", "--records", SERVICES / "orders.jsonl"]
INVOICER = ["--", sys.executable, SERVICES / "invoicer.py"]
RELAY = ["--", sys.executable, REPOSITORY / "tests/clients/relay.py"]


def assert_refused(done, *phrases):
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    for phrase in phrases:
        assert phrase in done.stderr


def test_a_failure_is_explained_and_its_line_repeats_it(tmp_path):
    junit = tmp_path / "check.xml"
    flags = ["--only", "aborted-input,unknown-schema", "--only=null-key", "--junit", junit]
    done = run_check(*ORDERS, *flags, *INVOICER, MISTAKE="read-uncommitted")

    assert done.returncode == 1
    assert "aborted-input: acted on lm00018x (orders/0 at 2), whose transaction was aborted" in done.stdout
    assert "Set isolation.level=read_committed." in done.stdout
    assert "aborted their transaction" in done.stdout
    assert "1 passed, 1 failed, 1 skipped" in done.stdout
    cases = {case.get("name"): [part.tag for part in case] for case in ElementTree.parse(junit).iter("testcase")}
    assert cases == {"aborted-input": ["failure"], "unknown-schema": ["skipped"], "null-key": []}

    repeat = shlex.split(done.stdout.split("repeat: ")[1].splitlines()[0])
    again = run_check("--json", *repeat[2:], MISTAKE="read-uncommitted")
    assert {trial: line["kind"] for trial, line in verdicts(again).items()} == {"aborted-input": "aborted"}


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["--", "true"], "--input TOPIC"),
        (["--input", "orders"], "the service's command"),
        (["--input", "orders", "--only", "zombi", "--", "true"], 'did you mean "zombie"'),
        (["--input", "orders", "--records", "absent.jsonl", "--", "true"], "cannot read absent.jsonl"),
        (["--input", "a", "--input", "b", "--records", "c=x", "--", "true"], "takes TOPIC=FILE"),
        (["--input", "a", "--input", "a", "--", "true"], "names a twice"),
        (["--input", "a:9000", "--", "true"], "the limit is 9999"),
        (["--input", "a", "--data-dir", "data", "--", "true"], "fresh broker"),
        (["--input", "a", "--pairs", "3", "--", "true"], "need --explore"),
        (["--input", "a", "--set", "num.partitionz=1", "--", "true"], "num.partitionz"),
        (["--input", "a", "--", "no-such-program"], "could not be run"),
        (["--input", "a", "--", "sh", "-c", "echo no config; exit 3"], "status 3 before it connected"),
        (["--input", "a", "--", "sh", "-c", r"printf '\033[31mred\033[0m herring'; exit 1"], "| red herring"),
        (["--input", "a", "--patience", "1", "--", "sleep", "600"], "KAFKA_BOOTSTRAP_SERVERS"),
        (["--input", "a", "--effects", "echo lm00001x", "--", "true"], "one run sees another's"),
        (["--input", "a", "--before-trial", "echo no database >&2; false", "--", "true"], "| no database"),
    ],
)
def test_a_check_that_cannot_be_made_names_the_cause(arguments, phrase):
    assert_refused(run_check(*arguments), phrase)


def test_a_wrong_input_topic_is_named():
    done = run_check("--input", "order", "--topic", "orders", "--patience", 5, *INVOICER)
    assert_refused(done, "the service reads orders, and not order")


def test_a_wrong_output_topic_is_named():
    assert_refused(run_check(*ORDERS, "--output", "bills", *INVOICER), "wrote to invoices, and nothing to bills")


def test_samples_that_all_go_to_the_dead_letters_are_named(tmp_path):
    (tmp_path / "bad.jsonl").write_text('{"value": "not json {{id}}"}')
    done = run_check("--input", "orders", "--records", tmp_path / "bad.jsonl", *INVOICER)
    assert_refused(done, "every sample went to the dead letters (orders.dlq)")


def test_a_file_saved_on_windows_holds_the_flags_with_paths_beside_it(tmp_path):
    (tmp_path / "samples.jsonl").write_bytes('{"value": "a {{id}}"}\r\n\r\n'.encode("utf-16"))
    command = json.dumps([str(word) for word in RELAY[1:]])
    lines = ['input = ["in:2"]', 'records = "samples.jsonl"', 'only = "zombie"', "dead_letters = 'rejects'"]
    lines += [f"command = {command}", "[set]", "num.partitions = 2"]
    (tmp_path / "check.toml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))

    done = run_check(tmp_path / "check.toml", "--only", "restart", "--json")
    assert {trial: line["verdict"] for trial, line in verdicts(done).items()} == {"restart": "pass"}, done.stderr


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ('input = "a"\nouput = "b"', 'line 2: `ouput` is no flag of lowmark check; did you mean "output"'),
        ('\n\npromise = "once"', "line 3: `promise`: invalid value 'once'"),
        ("jobs = [1, 2]", "line 1: `jobs`: expected one value"),
        ("input = ", "line 1"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, text, phrase):
    (tmp_path / "check.toml").write_text(text)
    assert_refused(run_check(tmp_path / "check.toml"), "check.toml", phrase)


def test_several_inputs_each_have_their_samples(tmp_path):
    (tmp_path / "more.jsonl").write_text('{"key": "k", "value": "b {{id}}"}')
    flags = ["--input", "in:2", "--input", "more", "--records", f"more={tmp_path / 'more.jsonl'}"]
    done = run_check(*flags, "--only", "lost-reply", "--promise", "exactly-once", "--json", *RELAY, TOPICS="in,more")
    line = verdicts(done)["lost-reply"]
    assert line["kind"] == "duplicated"
    assert "of 36 inputs" in line["reason"]


def test_habits_seen_on_the_wire_are_notes_and_no_failure():
    done = run_check("--input", "in", "--only", "restart", "--json", *RELAY)
    notes = [line["note"] for line in map(json.loads, done.stdout.splitlines()) if "verdict" not in line]
    assert done.returncode == 0
    assert any("idempoten" in note for note in notes), notes


def test_an_outside_database_is_emptied_and_each_instance_gets_a_port(tmp_path):
    rows = tmp_path / "rows"
    flags = ["--effects", f"cat {rows}", "--before-trial", f": > {rows}", "--port-env", "HEALTH_PORT"]
    done = run_check("--input", "in:2", *flags, "--only", "second-instance", "--json", *RELAY, ROWS=str(rows))
    assert verdicts(done)["second-instance"]["verdict"] == "pass", done.stdout


def test_a_count_is_judged_by_its_last_values():
    flags = ["--input", "in:3", "--records", SERVICES / "clicks.jsonl", "--only", "restart,lost-reply", "--json"]
    lines = verdicts(run_check(*flags, "--patience", 10, *RELAY, COUNT="in memory"))
    assert lines["lost-reply"]["verdict"] == "pass"
    assert lines["restart"]["kind"] == "wrong"
    assert lines["restart"]["reason"] == "ended with `ann count=4` where the clean run has `ann count=6`"


@pytest.mark.timeout(600)
def test_explore_crashes_at_each_step_and_shrinks_a_pair():
    default_trials = [line.split()[0] for line in run_check("--list").stdout.splitlines()]
    skipped = set(default_trials) - {"aborted-input", "null-key"}
    flags = ["--explore", "--explore-seed", 1, "--pairs", 552, "--skip", ",".join(skipped), "--json"]
    done = run_check(*ORDERS, *flags, *INVOICER, MISTAKE="read-uncommitted")

    lines = [line for line in map(json.loads, done.stdout.splitlines()) if "verdict" in line]
    passed = {line["trial"] for line in lines if line["verdict"] == "pass"}
    assert {"crash-before-JoinGroup-1", "crash-after-Produce-1", "crash-before-OffsetCommit-1"} <= passed
    failures = [line for line in lines if line["verdict"] == "fail"]
    assert [line["trial"] for line in failures] == ["aborted-input"] * 3
    origins = {line["timeline"][0] for line in failures}
    assert {"shrunk from aborted-input+null-key", "shrunk from null-key+aborted-input"} < origins


def is_alive(pid):
    try:
        return "Z" not in Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_nothing_is_left_behind(tmp_path, ending):
    temporary, pids = tmp_path / "tmp", tmp_path / "pids"
    temporary.mkdir()
    pids.touch()
    # The grandchild leaves the process group, and both ignore a polite request.
    grandchild = f"(setsid sleep 600 & echo $! >> {pids})"
    script = f'trap "" TERM; touch "$LOWMARK_SCRATCH/f"; {grandchild}; echo $$ >> {pids}; sleep 600'
    command = [lowmark_binary(), "check", "--input", "a", "--patience", "600", "--", "sh", "-c", script]
    # A signal that our own runner ignores would be ignored by the check too.
    default_signals = ["env", "--default-signal"]
    with subprocess.Popen([*default_signals, *command], env=environment(TMPDIR=str(temporary))) as check:
        wait_until(lambda: len(pids.read_text().split()) == 4, "both clean runs to start")
        check.send_signal(ending)

    assert check.returncode == (-ending if ending == signal.SIGKILL else 128 + ending)
    wait_until(lambda: not any(map(is_alive, pids.read_text().split())), "the service's processes to end")
    wait_until(lambda: not os.listdir(temporary), "the folder to go")
