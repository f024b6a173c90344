"""The example services, and `lowmark check` run on them."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from harness.broker import lowmark_binary
from harness.java import JARS, compiled
from harness.paths import REPOSITORY, program

SERVICES = REPOSITORY / "examples/services"


@cache
def _build_spring():
    subprocess.run(
        [program("mvn"), "--quiet", "--batch-mode", "-f", SERVICES / "spring/pom.xml", "package"], check=True
    )


def environment(service="", **variables):
    """What the service's TOML file counts on: `python`, kafkajs, or its compiled classes."""
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables["NODE_PATH"] = str(REPOSITORY / "tests/clients/kafkajs/node_modules")
    if service == "click_counter":
        variables["CLASSPATH"] = f"{compiled([SERVICES / 'ClickCounter.java'])}:{JARS}"
    if service == "spring_invoicer":
        _build_spring()
    return {**os.environ, **variables}


def run_check(*arguments, service="", cwd=None, **variables):
    command = [lowmark_binary(), "check", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment(service, **variables))


def verdicts(done):
    """The lines of a check with `--json`, by trial."""
    lines = map(json.loads, done.stdout.splitlines())
    return {line["trial"]: line for line in lines if "verdict" in line}


def check_example(service, *arguments, **variables):
    done = run_check(SERVICES / f"{service}.toml", "--json", *arguments, service=service, **variables)
    assert done.returncode != 2, done.stderr
    return verdicts(done)
