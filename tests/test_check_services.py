"""`lowmark check` catches each planted mistake, and passes each correct service.

The default run is a part of both. `scripts/test -m thorough` runs the rest; CHECK_RUNS repeats the correct services.
"""

import os

import pytest

from harness.services import check_example, run_check

pytestmark = pytest.mark.timeout(1200)
thorough = pytest.mark.thorough

# The service, the mistake, a trial that catches it, the kind, and whether the default run has it.
MISTAKES = [
    ("invoicer", "commit-first", "crash-before-output", "lost", True),
    ("invoicer", "auto-commit", "crash-before-output", "lost", False),
    ("invoicer", "commit-first", "crash-after-commit", "lost", False),
    ("invoicer", "ignore-delivery-errors", "refused-output", "lost", False),
    ("invoicer", "no-flush-at-stop", "stop-with-slow-outputs", "lost", False),
    ("invoicer", "assume-json", "garbage-record", "stuck", True),
    ("invoicer", "drop-bad-batch", "garbage-record", "lost", False),
    ("invoicer", "assume-value", "null-value", "stuck", False),
    ("invoicer", "assume-key", "null-key", "stuck", False),
    ("invoicer", "read-uncommitted", "aborted-input", "aborted", True),
    ("invoicer", "reset-to-latest", "log-start-passes-commit", "lost", True),
    ("invoicer", "reset-to-latest", "new-partitions", "lost", False),
    ("invoicer", "assume-consecutive-offsets", "compacted-input", "stuck", False),
    ("invoicer", "wait-for-last-offset", "marker-at-end", "stuck", False),
    ("invoicer", "die-on-commit-error", "commit-meets-rebalance", "stuck", False),
    ("invoicer", "die-on-fetch-error", "unknown-error", "stuck", False),
    ("invoicer", "die-on-outage", "outage", "stuck", False),
    ("avro_invoicer", "blame-the-record", "registry-outage", "diverted", True),
    ("avro_invoicer", "assume-known-schema", "unknown-schema", "stuck", False),
    ("avro_invoicer", "unawaited-workers", "crash-before-output", "lost", False),
    ("avro_invoicer", "cancel-on-revoke", "second-instance", "lost", False),
    ("transactional_invoicer", "offsets-outside-transaction", "crash-before-commit", "duplicated", True),
    ("transactional_invoicer", "offsets-outside-transaction", "zombie", "duplicated", False),
    ("transactional_invoicer", "commit-last-offset", "restart", "duplicated", False),
    ("transactional_invoicer", "no-rewind", "refused-output", "lost", False),
    ("transactional_invoicer", "no-transactions", "lost-reply", "duplicated", False),
    ("transactional_invoicer", "no-transactions", "crash-after-output", "duplicated", False),
    ("sqlite_sink", "commit-overtakes-buffer", "crash-after-commit", "lost", False),
    ("sqlite_sink", "no-unique-key", "crash-before-commit", "duplicated", True),
    ("kafkajs_invoicer", "no-await", "crash-before-output", "lost", False),
    ("kafkajs_invoicer", "dead-letter-at-once", "leader-moves", "diverted", False),
    ("kafkajs_invoicer", "ignore-crash", "unknown-error", "stuck", False),
    ("kafkajs_invoicer", "not-from-beginning", "log-start-passes-commit", "lost", False),
    ("click_counter", "no-changelog", "restart", "wrong", True),
    ("click_counter", "no-transactions", "crash-before-commit", "wrong", False),
    ("click_counter", "outlive-the-client", "refused-output", "stuck", False),
    ("spring_invoicer", "ignore-future", "refused-output", "lost", False),
]

CORRECT = [
    pytest.param("invoicer", {}, id="invoicer"),
    pytest.param("transactional_invoicer", {}, id="transactional_invoicer"),
    pytest.param("sqlite_sink", {"ASSIGNMENT": "manual"}, id="sqlite_sink-manual"),
    pytest.param("invoicer", {"GROUP_PROTOCOL": "consumer"}, id="invoicer-kip848", marks=thorough),
    *(
        pytest.param(service, {}, id=service, marks=thorough)
        for service in ["avro_invoicer", "sqlite_sink", "kafkajs_invoicer", "click_counter", "spring_invoicer"]
    ),
]


@pytest.mark.parametrize(
    ("service", "mistake", "trial", "kind"),
    [pytest.param(*row, marks=() if is_quick else thorough) for *row, is_quick in MISTAKES],
)
def test_a_planted_mistake_is_caught(service, mistake, trial, kind):
    line = check_example(service, "--only", trial, MISTAKE=mistake)[trial]
    assert (line["verdict"], line["kind"]) == ("fail", kind), line


@pytest.mark.parametrize("run", range(int(os.environ.get("CHECK_RUNS", 1))))
@pytest.mark.parametrize(("service", "variables"), CORRECT)
def test_a_correct_service_passes(service, variables, run):
    lines = check_example(service, **variables).values()
    assert [line for line in lines if line["verdict"] == "fail"] == []
    assert sum(line["verdict"] == "pass" for line in lines) >= 12


def test_every_trial_has_a_mistake_to_catch():
    trials = {line.split()[0] for line in run_check("--list").stdout.splitlines()}
    assert trials == {trial for _, _, trial, _, _ in MISTAKES}
