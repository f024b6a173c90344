"""Packs python/ and a binary that is built already into a wheel. maturin, which `pip wheel` uses, insists on building.

Usage: pack_wheel.py VERSION PLATFORM BINARY OUT
"""

import base64
import hashlib
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

import tomllib

SOURCE = Path(__file__).resolve().parents[1] / "python"
MACOS_TAGS = {"darwin-x64": "macosx_10_12_x86_64", "darwin-arm64": "macosx_11_0_arm64"}
LINUX_PROCESSORS = {"linux-x64": "x86_64", "linux-arm64": "aarch64"}


def platform_tag(platform: str, binary: bytes) -> str:
    if platform in MACOS_TAGS:
        return MACOS_TAGS[platform]
    # The binary names each version of glibc that it needs. One that names none is static, and runs anywhere.
    needed = [int(minor) for minor in re.findall(rb"\0GLIBC_2\.(\d+)", binary)]
    processor = LINUX_PROCESSORS[platform]
    if needed:
        return f"manylinux_2_{max(needed)}_{processor}"
    return f"manylinux_2_17_{processor}.musllinux_1_1_{processor}"


def metadata(project: dict[str, Any], version: str) -> str:
    lines = [
        "Metadata-Version: 2.4",
        f"Name: {project['name']}",
        f"Version: {version}",
        f"Summary: {project['description']}",
        f"Keywords: {','.join(project['keywords'])}",
        f"Requires-Python: {project['requires-python']}",
        f"License-Expression: {project['license']}",
        "License-File: LICENSE",
        *(f"Classifier: {classifier}" for classifier in project["classifiers"]),
        "Description-Content-Type: text/markdown",
    ]
    return "\n".join(lines) + "\n\n" + Path(SOURCE, project["readme"]).read_text()


def entry_points(project: dict[str, Any]) -> str:
    groups = project["entry-points"].items()
    return "".join(f"[{group}]\n{name} = {target}\n" for group, points in groups for name, target in points.items())


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(content)}\n"


def main(version: str, platform: str, binary_file: str, out: str) -> None:
    project = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]
    binary = Path(binary_file).read_bytes()
    tag = platform_tag(platform, binary)
    info, script = f"lowmark-{version}.dist-info", f"lowmark-{version}.data/scripts/lowmark"
    tags = "".join(f"Tag: py3-none-{one}\n" for one in tag.split("."))

    modules = sorted([*SOURCE.glob("lowmark/*.py"), SOURCE / "lowmark/py.typed"])
    files = {str(path.relative_to(SOURCE)): path.read_bytes() for path in modules}
    files[script] = binary
    files[f"{info}/METADATA"] = metadata(project, version).encode()
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: lowmark\nRoot-Is-Purelib: false\n{tags}".encode()
    files[f"{info}/entry_points.txt"] = entry_points(project).encode()
    files[f"{info}/licenses/LICENSE"] = (SOURCE / "LICENSE").read_bytes()
    record = "".join(record_line(name, content) for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    with zipfile.ZipFile(Path(out, f"lowmark-{version}-py3-none-{tag}.whl"), "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name == script else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main(*sys.argv[1:])
