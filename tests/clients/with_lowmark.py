"""`lowmark produce` and `lowmark consume` as a client program for `lowmark lab`. The argument is the binary."""

import json
import os
import subprocess
import sys

LOWMARK, TOPIC = sys.argv[1], os.environ["LAB_TOPIC"]
SKIP = 77


def produce():
    values = "".join(f"{value}\n" for value in range(int(os.environ["LAB_COUNT"])))
    command = [LOWMARK, "produce", TOPIC, "--batch-records", "3"]
    subprocess.run(command, input=values, text=True, stdout=sys.stderr, check=True)
    print(values, end="", flush=True)


def consume():
    # With no group there is no committed offset, so a policy of `latest` also says where to begin.
    reset = os.environ["LAB_RESET"]
    start = "latest" if reset == "latest" else "earliest"
    command = [LOWMARK, "consume", TOPIC, "--follow", "--read-committed", "--json", "--reset", reset, "--offset", start]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as consumer:
        for record in map(json.loads, consumer.stdout):
            print(record["partition"], record["offset"], flush=True)
        error = consumer.stderr.read()
    if "offset_out_of_range" in error:
        print("ERROR offset_out_of_range", flush=True)
    sys.exit(error)


if os.environ["LAB_ROLE"] == "consume":
    consume()
elif "LAB_TRANSACTIONAL_ID" in os.environ:
    sys.exit(SKIP)
else:
    produce()
