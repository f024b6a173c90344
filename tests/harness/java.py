"""Java programs in tests/java, compiled once and run against Apache Kafka's own jars."""

import hashlib
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from harness.paths import REPOSITORY, program

SOURCES = REPOSITORY / "tests/java"
KAFKA = REPOSITORY / "target/kafka"
JARS = f"{KAFKA}/libs/*"
# These runs are short, so the quick compiler and the small collector finish first.
JVM_FLAGS = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def java_command(name, *arguments):
    """The command that runs `tests/java/NAME.java`, or the `Main` of the package in the folder `tests/java/NAME`."""
    folder = SOURCES / name
    if folder.is_dir():
        return command_from_sources(f"{name}.Main", sorted(folder.glob("*.java")), *arguments)
    return command_from_sources(name, [SOURCES / f"{name}.java"], *arguments)


def command_from_sources(main, sources, *arguments):
    return [program("java"), *JVM_FLAGS, "-cp", f"{compiled(sources)}:{JARS}", main, *map(str, arguments)]


def run_java(name, *arguments, timeout_s=200):
    """Runs a program to its end, which must be a success, and returns what it printed."""
    done = subprocess.run(java_command(name, *arguments), capture_output=True, text=True, timeout=timeout_s)
    assert done.returncode == 0, f"{name} exited with {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return done.stdout


def compiled(sources):
    if not KAFKA.is_dir():
        pytest.fail(f"{KAFKA} does not exist; scripts/fetch-kafka makes it")
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    classes = KAFKA / "classes" / digest
    if not classes.is_dir():
        classes.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=classes.parent) as scratch:
            draft = Path(scratch, "classes")
            # The manifests of some jars name others that are not there, which is all that "path" would report.
            javac = [program("javac"), *(f"-J{flag}" for flag in JVM_FLAGS), "-Xlint:all,-path", "-Werror"]
            subprocess.run([*javac, "-proc:none", "-encoding", "UTF-8", "-cp", JARS, "-d", draft, *sources], check=True)
            # Another worker may have compiled the same sources meanwhile.
            with suppress(OSError):
                draft.rename(classes)
    return classes
