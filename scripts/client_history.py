#!/usr/bin/env python3
"""Repeats public client bugs: the broken release must fail a scenario as reported, and the fixed one must pass it.

Old releases are installed from PyPI and npm into a temporary folder. They need `python3.8`, `python3.11` and Node 22 on
the PATH. LOWMARK_BIN names the binary, by default the debug build. Arguments choose bugs, by any part of the report's
address.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).resolve().parents[1]
LOWMARK = str(Path(os.environ.get("LOWMARK_BIN", REPOSITORY / "target/debug/lowmark")).resolve())


class Library(NamedTuple):
    package: str
    repository: str
    example: str
    interpreter: str
    #: The releases of that time need these, and did not say so.
    pins: tuple[str, ...] = ()
    kafka_version: str | None = None


class Bug(NamedTuple):
    library: Library
    report: str
    broken: str
    fixed: str | None
    scenario: str
    #: The failure is the reported one if its reason, its timeline or the client's stderr has this text.
    symptom: str

    @property
    def address(self) -> str:
        return f"github.com/{self.library.repository}/{self.report}"


AIOKAFKA = Library("aiokafka", "aio-libs/aiokafka", "with_aiokafka.py", "python3.11")
OLD_AIOKAFKA = AIOKAFKA._replace(interpreter="python3.8", pins=("kafka-python==2.0.2",), kafka_version="3.9")
KAFKA_PYTHON = Library("kafka-python", "dpkp/kafka-python", "with_kafka_python.py", "python3.11")
LIBRDKAFKA = Library("confluent-kafka", "confluentinc/librdkafka", "with_confluent_kafka.py", "python3.11")
OLD_LIBRDKAFKA = LIBRDKAFKA._replace(interpreter="python3.8", kafka_version="3.9")
KAFKAJS = Library("kafkajs", "tulios/kafkajs", "with_kafkajs.js", "node")
PLATFORMATIC = Library("@platformatic/kafka", "platformatic/kafka", "with_platformatic.js", "node")

BUGS = [
    Bug(OLD_AIOKAFKA, "issues/781", "0.7.2", "0.8.0", "lone-abort-marker", "KeyError"),
    Bug(AIOKAFKA, "pull/1115", "0.12.0", "0.13.0", "produce-storage-error", "KafkaStorageError"),
    Bug(AIOKAFKA, "issues/1134", "0.12.0", "0.13.0", "transaction-coordinator-stops", "NodeNotReadyError"),
    Bug(KAFKA_PYTHON, "issues/1580", "1.4.4", "1.4.7", "produce-under-min-isr", "NotEnoughReplicasError"),
    Bug(KAFKA_PYTHON, "issues/1701", "1.4.4", "1.4.5", "reply-ends-at-short-batch", "fetched orders/0 at offset 3"),
    Bug(KAFKA_PYTHON, "issues/2132", "2.0.2", "2.0.3", "reply-ends-at-empty-batch", "IndexError"),
    Bug(KAFKA_PYTHON, "issues/3106", "3.0.5", "3.0.6", "old-epoch-over-several-fetches", "OffsetForLeaderEpoch"),
    Bug(OLD_LIBRDKAFKA, "issues/2944", "1.5.0", "1.7.0", "coordinator-moves-at-join", "retrying JoinGroup"),
    Bug(OLD_LIBRDKAFKA, "pull/3067", "1.5.0", "1.6.0", "produce-storage-error", "Disk error"),
    Bug(OLD_LIBRDKAFKA, "issues/3265", "1.6.0", "1.7.0", "offsets-unstable", "UNSTABLE_OFFSET_COMMIT (3 times)"),
    Bug(LIBRDKAFKA, "issues/4425", "2.2.0", "2.3.0", "leader-moves-twice", "FENCED_LEADER_EPOCH"),
    Bug(LIBRDKAFKA, "issues/5586", "2.16.2", None, "coordinator-moves-at-offset-fetch", "for 0 partition(s)"),
    Bug(KAFKAJS, "issues/562", "1.11.0", "1.12.0", "reply-ends-at-short-batch", "fetched orders/0 at offset 3"),
    Bug(KAFKAJS, "issues/1072", "2.2.4", None, "reply-ends-at-empty-batch", "fetched orders/0 at offset 3"),
    Bug(PLATFORMATIC, "pull/196", "1.22.0", "1.31.0", "commit-follows-delivery", "committed at offset 7"),
    Bug(PLATFORMATIC, "issues/285", "1.34.0", "2.2.3", "commit-below-start-earliest", "OFFSET_OUT_OF_RANGE"),
    Bug(PLATFORMATIC, "pull/291", "1.34.0", "2.2.3", "coordinator-moves-at-join", "NOT_COORDINATOR"),
    Bug(PLATFORMATIC, "pull/318", "2.2.3", "2.4.0", "examples/first-broker-hangs-up.toml", "InitProducerId -> conn"),
    Bug(PLATFORMATIC, "issues/319", "2.2.3", "2.4.0", "rolling-restart", "undefined (reading 'host')"),
    Bug(PLATFORMATIC, "pull/376", "2.7.0", "2.11.0", "heartbeat-fails-once", 'the fault "next"'),
]


def install(library: Library, version: str, folder: str) -> dict[str, str]:
    """Returns the environment in which the library's example finds that release."""
    if library.interpreter == "node":
        npm = ["npm", "install", "--no-audit", "--ignore-scripts", "--prefix", folder]
        installer = [*npm, f"{library.package}@{version}"]
        environment = {"NODE_PATH": f"{folder}/node_modules"}
    else:
        pip = [library.interpreter, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--target", folder]
        installer = [*pip, f"{library.package}=={version}", *library.pins]
        environment = {"PYTHONPATH": folder}
    done = subprocess.run(installer, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"cannot install {library.package} {version}:\n{done.stderr}")
    return environment


def try_release(bug: Bug, version: str) -> tuple[bool, str]:
    """Returns whether the release behaved as its history says, and a line about it."""
    library = bug.library
    with tempfile.TemporaryDirectory(prefix="lowmark-history-") as folder:
        environment = os.environ | install(library, version, folder)
        if library.kafka_version:
            environment["LOWMARK_KAFKA_VERSION"] = library.kafka_version
        # A report keeps only the last lines of stderr, and a stack trace may begin with the symptom.
        stderr = Path(folder, "stderr")
        client = ["sh", "-c", 'exec "$@" 2>"$0"', str(stderr), library.interpreter]
        lab = [LOWMARK, "lab", "run", bug.scenario, "--json", "--", *client, f"{REPOSITORY}/examples/{library.example}"]
        done = subprocess.run(lab, cwd=REPOSITORY, env=environment, capture_output=True, text=True, check=False)
        if not done.stdout:
            sys.exit(done.stderr)
        result = json.loads(done.stdout)
        evidence = "\n".join([result["reason"], *result.get("timeline", []), stderr.read_text(errors="replace")])
    if version == bug.broken:
        as_expected = result["verdict"] == "fail" and bug.symptom in evidence
    else:
        as_expected = result["verdict"] == "pass"
    line = f"  {'ok' if as_expected else 'UNEXPECTED':10} {library.package} {version}: {result['verdict']}"
    return as_expected, f"{line}  {result['reason'] if as_expected else evidence}".rstrip()


def main() -> int:
    words = sys.argv[1:] or [""]
    bugs = [bug for bug in BUGS if any(word in bug.address for word in words)]
    if not bugs:
        sys.exit(__doc__)
    surprises = 0
    with ThreadPoolExecutor(max_workers=4) as pool:
        trials = [[pool.submit(try_release, bug, each) for each in (bug.broken, bug.fixed) if each] for bug in bugs]
        for bug, releases in zip(bugs, trials, strict=True):
            print(f"{bug.address}: {bug.scenario}")
            for release in releases:
                as_expected, line = release.result()
                print(line, flush=True)
                surprises += not as_expected
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
