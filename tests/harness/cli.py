"""The command line's client commands, aimed at one broker."""

import json
import os
import subprocess

from harness.broker import lowmark_binary, run_lowmark

UNNAMED = {
    name: value for name, value in os.environ.items() if name not in ("KAFKA_BOOTSTRAP_SERVERS", "LOWMARK_ADMIN")
}


class Cli:
    """Runs commands with the variables that `lowmark run` sets."""

    def __init__(self, broker):
        self.env = UNNAMED | {"KAFKA_BOOTSTRAP_SERVERS": broker.kafka, "LOWMARK_ADMIN": broker.admin}

    def __call__(self, line, *more, **options):
        return run_lowmark(*line.split(), *more, env=self.env, **options).stdout

    def json(self, line, *more, **options):
        return [json.loads(row) for row in self(line, *more, "--json", **options).split("\n")[:-1]]

    def error(self, line, *more, **options):
        done = run_lowmark(*line.split(), *more, env=self.env, check=False, **options)
        assert done.returncode == 1, done
        return done.stderr

    def popen(self, line, **options):
        return subprocess.Popen([lowmark_binary(), *line.split()], env=self.env, **options)
