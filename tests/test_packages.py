"""The packages as users get them: built by scripts/package, and installed outside the checkout, without Rust."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import REPOSITORY, lowmark_binary
from harness.java import JVM_FLAGS
from harness.tour import server_routes, tour

PROJECTS = REPOSITORY / "tests/kit"
NODE_TOOLS = REPOSITORY / "node/node_modules"
# Apart from the user's own, which would keep serving an earlier build of the same version.
MAVEN_CACHE = REPOSITORY / "target/maven-cache"
FINDINGS = re.compile(r'open_transaction: .*"billing": Empty, 0 members, lag 2', re.DOTALL)


def run(*command, cwd, status=0, **variables):
    """Runs a user's command, and returns all that it printed."""
    path = [folder for folder in os.get_exec_path() if not re.search("cargo|rustup", folder)]
    env = {name: value for name, value in os.environ.items() if not name.startswith(("LOWMARK_", "PYTEST_", "PYTHON"))}
    env |= {"PATH": os.pathsep.join(path), "MAVEN_OPTS": " ".join(JVM_FLAGS), **variables}
    done = subprocess.run(command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == status, f"{command} exited with {done.returncode}:\n{done.stdout}"
    return done.stdout


def install(kind, project, tmp_path):
    """Packs the binary under test into `tmp_path/dist`, and returns a copy of the project beside it."""
    # Its symbols would only make the packing slow.
    run("strip", "-o", "lowmark", lowmark_binary(), cwd=tmp_path)
    run(REPOSITORY / "scripts/package", "--binary", "lowmark", "--out", "dist", kind, cwd=tmp_path)
    return Path(shutil.copytree(PROJECTS / project, tmp_path / "project"))


def examples(page, language):
    """The code blocks of a page that are whole files."""
    blocks = re.findall(rf"```{language}\n(import .*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    return blocks


def test_the_wheel(tmp_path, start_broker):
    project = install("wheel", "python", tmp_path)
    (wheel,) = tmp_path.glob("dist/*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-index", "--prefix", "env", wheel, cwd=project)
    (installed,) = project.glob("env/**/site-packages")
    pytest_command = [sys.executable, "-m", "pytest", "--tb=short"]

    output = run(*pytest_command, "install.py", cwd=project, status=1, PYTHONPATH=str(installed))
    assert "1 failed, 1 passed" in output
    assert FINDINGS.search(output)
    with tour(start_broker) as variables:
        run(*pytest_command, "tour.py", cwd=project, PYTHONPATH=str(installed), **variables)


def test_the_npm_packages(tmp_path, start_broker):
    project = install("npm", "node", tmp_path)
    (project / "package.json").write_text("{}")
    run("npm", "install", "--offline", "--ignore-scripts", *tmp_path.glob("dist/*.tgz"), cwd=project)
    (project / "node_modules/kafkajs").symlink_to(REPOSITORY / "tests/clients/kafkajs/node_modules/kafkajs")
    (project / "node_modules/@types").symlink_to(NODE_TOOLS / "@types")
    for number, example in enumerate(examples("node.md", "ts")):
        (project / f"manual{number}.test.mts").write_text(example)

    run(NODE_TOOLS / ".bin/tsc", cwd=project)
    with tour(start_broker) as variables:
        run("node", "--test", *project.glob("*.test.mjs"), cwd=project, **variables)


@pytest.mark.timeout(900)
def test_the_maven_artifacts(tmp_path, start_broker):
    project = install("maven", "maven", tmp_path)
    for example in examples("java.md", "java"):
        module = "spring" if "springframework" in example else "junit"
        name = re.search(r"class (\w+)", example)[1]
        (project / module / f"src/test/java/shop/{name}.java").write_text(f"package shop;\n\n{example}")
    shutil.rmtree(MAVEN_CACHE / "lowmark", ignore_errors=True)

    maven = ["mvn", "--batch-mode", "--no-transfer-progress", f"-Dmaven.repo.local={MAVEN_CACHE}"]
    with tour(start_broker) as variables:
        output = run(*maven, f"-Ddist={tmp_path}/dist", "-Dmaven.test.failure.ignore", "test", cwd=project, **variables)
        print(output)

    failures = {}
    for module in ("junit", "spring", "spring3", "misordered"):
        reports = project.glob(f"{module}/target/surefire-reports/*.xml")
        cases = [case for report in reports for case in ElementTree.parse(report).iter("testcase")]
        assert cases, f"{module} ran no test"
        for case in cases:
            for failure in [*case.iter("failure"), *case.iter("error")]:
                failures[module, case.get("name").partition("(")[0]] = failure.text
    assert FINDINGS.search(failures.pop(("junit", "meantToFailWithFindings")))
    assert "never fired" in failures.pop(("junit", "meantToFailForAnIdleRule"))
    assert failures.keys() == {(module, "meantToFailUnderEmbeddedKafka") for module in ("spring", "spring3")}
    assert output.count("held_watermark: The high watermark of stuck/0") == 2
    assert output.count("lowmark: auto.offset.reset is no broker config") == 2
    assert output.count("lowmark-embedded-kafka has NO EFFECT") == 1


def test_the_manual_gives_a_rust_method_for_each_route():
    """The crate calls the broker without HTTP, so no tour can be watched."""
    manual = (REPOSITORY / "docs/admin-api.md").read_text()
    source = "".join(path.read_text() for path in (REPOSITORY / "src").glob("verbs/*.rs"))
    documented = set()
    for routes, methods in re.findall(r"^\| (`(?:GET|POST|PUT|DELETE) [^|]*)\|.*\|([^|]*)\|$", manual, re.MULTILINE):
        documented |= set(re.findall("`(.*?)`", routes.replace(" LOG", " /v1/topics/TOPIC/partitions/PARTITION")))
        for method in re.findall(r"`(\w+)`", methods):
            assert re.search(rf"pub fn {method}\b", source), f"lowmark::Broker has no {method}"
        assert methods.strip(), f"{routes} names no Rust method, nor says why there is none"
    assert {re.sub("/[A-Z]+", "/*", route) for route in documented} == {
        re.sub(r"\{\w+\}", "*", route) for route in server_routes()
    }
