"""`python -m lowmark` is the `lowmark` command, for when the environment's scripts are not on the PATH."""

import os
import sys

from lowmark import find_binary

if __name__ == "__main__":
    os.execv(find_binary(), ["lowmark", *sys.argv[1:]])
