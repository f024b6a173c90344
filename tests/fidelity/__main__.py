"""Records the answers of the broker at the address given."""

import json
import sys

from fidelity.cases import ANSWERS_FILE, CASES, answer

(address,) = sys.argv[1:]
lines = [f"{json.dumps(name)}: {json.dumps(answer(name, address))}" for name in CASES]
ANSWERS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
