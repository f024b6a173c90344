#!/usr/bin/env python3
"""Repeats public client bugs: the broken release must fail a scenario, and the fixed release must pass it.

Old releases are installed from PyPI and npm into a temporary folder. It needs Python 3.10 or 3.11, for which those
releases were built, and Node 22 for @platformatic/kafka. LOWMARK_BIN names the binary, by default the debug build.
Arguments choose bugs, by any part of the library's name or the report's address.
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
LOWMARK = os.environ.get("LOWMARK_BIN", str(REPOSITORY / "target/debug/lowmark"))
PROGRAMS = {
    "kafka-python": "with_kafka_python.py",
    "confluent-kafka": "with_confluent_kafka.py",
    "kafkajs": "with_kafkajs.js",
    "@platformatic/kafka": "with_platformatic.js",
}


class Bug(NamedTuple):
    report: str
    library: str
    broken: str
    fixed: str | None
    scenario: str
    symptom: str


BUGS = [
    Bug("dpkp/kafka-python/issues/1701", "kafka-python", "1.4.4", "1.4.5", "reply-ends-at-short-batch", "stalled"),
    Bug("dpkp/kafka-python/issues/2132", "kafka-python", "2.0.2", "2.0.3", "reply-ends-at-empty-batch", "IndexError"),
    Bug("dpkp/kafka-python/issues/3106", "kafka-python", "3.0.5", "3.0.6", "old-epoch-over-several-fetches", "Epoch"),
    Bug("confluentinc/librdkafka/issues/4425", "confluent-kafka", "2.2.0", "2.3.0", "leader-moves-twice", "FENCED"),
    Bug("tulios/kafkajs/issues/562", "kafkajs", "1.11.0", "1.12.0", "reply-ends-at-short-batch", "stalled"),
    Bug("tulios/kafkajs/issues/1072", "kafkajs", "2.2.4", None, "reply-ends-at-empty-batch", "stalled"),
    Bug(
        "platformatic/kafka/issues/285", "@platformatic/kafka", "1.34.0", "2.2.3", "commit-below-start-earliest", "exit"
    ),
]


def install(library: str, version: str, folder: str) -> tuple[list[str], dict[str, str]]:
    """Returns the command that runs the library's example on that release, and its environment."""
    program = REPOSITORY / "examples" / PROGRAMS[library]
    if program.suffix == ".py":
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--target", folder]
        installer = [*pip, f"{library}=={version}"]
        client = [sys.executable, str(program)], {"PYTHONPATH": folder}
    else:
        installer = ["npm", "install", "--no-audit", "--ignore-scripts", "--prefix", folder, f"{library}@{version}"]
        client = ["node", str(program)], {"NODE_PATH": f"{folder}/node_modules"}
    done = subprocess.run(installer, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"cannot install {library} {version}:\n{done.stderr}")
    return client


def try_release(bug: Bug, version: str) -> tuple[bool, str]:
    """Returns whether the release behaved as its history says, and a line about it."""
    with tempfile.TemporaryDirectory(prefix="lowmark-history-") as folder:
        command, environment = install(bug.library, version, folder)
        lab = [LOWMARK, "lab", "run", bug.scenario, "--json", "--", *command]
        done = subprocess.run(lab, env=os.environ | environment, capture_output=True, text=True, check=False)
    if not done.stdout:
        sys.exit(done.stderr)
    result = json.loads(done.stdout)
    if version == bug.broken:
        evidence = " ".join([result["reason"], *result.get("client_output", [])])
        as_expected = result["verdict"] == "fail" and bug.symptom in evidence
    else:
        as_expected = result["verdict"] == "pass"
    line = f"  {'ok' if as_expected else 'UNEXPECTED':10} {bug.library} {version}: {result['verdict']}"
    return as_expected, f"{line}  {result['reason']}".rstrip()


def main() -> int:
    words = sys.argv[1:] or [""]
    bugs = [bug for bug in BUGS if any(word in bug.report or word in bug.library for word in words)]
    if not bugs:
        sys.exit(__doc__)
    surprises = 0
    with ThreadPoolExecutor(max_workers=4) as pool:
        trials = [[pool.submit(try_release, bug, each) for each in (bug.broken, bug.fixed) if each] for bug in bugs]
        for bug, releases in zip(bugs, trials, strict=True):
            print(f"github.com/{bug.report}: {bug.scenario}")
            for release in releases:
                as_expected, line = release.result()
                print(line, flush=True)
                surprises += not as_expected
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
