"""A consume-transform-produce loop, with its worker and the broker killed at random."""

import os
import random
import sys

import pytest

from harness import Process, kafka, wait_until
from harness.clients import PROGRAMS

# The seed picks the victims and the steps at which they die. LOWMARK_SEEDS=1,2,3 tries others.
SEEDS = [int(seed) for seed in os.environ.get("LOWMARK_SEEDS", "1,2").split(",")]
PARTITIONS = 3
VICTIMS = [("worker",), ("broker",), ("worker", "broker")] * 4
# For each partition: enough for more steps than a round waits for.
INPUTS_PER_ROUND = 15


class Worker:
    """Starts the worker again whenever it has died, as a supervisor would."""

    def __init__(self, broker):
        self._command = [sys.executable, PROGRAMS / "transform_worker.py", broker.kafka]
        self._runs = [Process(self._command)]

    def keep_alive(self):
        if not self._runs[-1].running:
            self._runs.append(Process(self._command))

    def steps(self):
        return sum(len(run.stdout) for run in self._runs)

    def wait_until(self, condition, what):
        wait_until(lambda: self.keep_alive() or condition(), lambda: f"{what}\n{self._runs[-1].describe()}")

    def kill(self):
        self._runs[-1].kill()


@pytest.mark.parametrize("seed", SEEDS)
def test_each_input_comes_out_exactly_once(start_broker, request, seed):
    chance = random.Random(seed)
    broker = start_broker(durable=True, topics=[f"in:{PARTITIONS}", f"out:{PARTITIONS}"])
    worker = Worker(broker)
    request.addfinalizer(worker.kill)
    inputs = [[] for _ in range(PARTITIONS)]

    def feed():
        for partition, sent in enumerate(inputs):
            values = [f"p{partition}-{len(sent) + index}" for index in range(INPUTS_PER_ROUND)]
            kafka.produce(broker, "in", values, partition)
            sent += values

    def all_consumed():
        return kafka.committed(broker, "workers", "in", PARTITIONS) == [len(sent) for sent in inputs]

    for victims in chance.sample(VICTIMS, len(VICTIMS)):
        target = worker.steps() + chance.randint(1, 9)
        feed()
        worker.wait_until(lambda target=target: worker.steps() >= target, "the worker's next steps")
        if "worker" in victims:
            worker.kill()
        if "broker" in victims:
            broker.crash_and_restart()
    worker.wait_until(all_consumed, "the last input")

    def outputs(partition):
        return [message.value().decode() for message in kafka.read_to_end(broker, "out", partition)]

    for partition, sent in enumerate(inputs):
        # The last transaction's markers may reach the offsets before they reach the output.
        wait_until(lambda partition=partition, last=sent[-1]: last.upper() in outputs(partition), "the last output")
        assert outputs(partition) == [value.upper() for value in sent]
