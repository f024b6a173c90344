"""Where the `lowmark` binary is."""

import os
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from lowmark._errors import LowmarkError


def find_binary() -> Path:
    """The file that `LOWMARK_BIN` names, else the one that came in this wheel, else the one on the PATH."""
    if named := os.environ.get("LOWMARK_BIN"):
        if not (found := shutil.which(named)):
            raise LowmarkError(f"LOWMARK_BIN is {named!r}, which is not an executable file")
        return Path(found).absolute()
    for path in _installed():
        if path.is_file():
            return path
    if found := shutil.which("lowmark"):
        return Path(found).absolute()
    raise LowmarkError("the lowmark binary is missing: install the wheel again, or set LOWMARK_BIN")


def _installed() -> Iterator[Path]:
    try:
        files = metadata.files("lowmark") or []
    except metadata.PackageNotFoundError:
        return
    yield from (Path(file.locate()).resolve() for file in files if file.name == "lowmark")
    # `pip install --target` moves the scripts after it has recorded where they are.
    yield Path(__file__).parents[1] / "bin" / "lowmark"
