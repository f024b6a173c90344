"""What the first release offered still works. The checks are kept beside the checkout, and run where they are."""

import os
import subprocess
import sys

import pytest

from harness import REPOSITORY, lowmark_binary, shared


@pytest.mark.parametrize("check", ["old_data", "old_python_api", "old_routes_and_flags"])
def test_the_release_check_holds(check):
    script = shared(f"released/{check}.py")
    environment = os.environ | {"LOWMARK_BIN": str(lowmark_binary()), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, script], cwd=REPOSITORY, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
