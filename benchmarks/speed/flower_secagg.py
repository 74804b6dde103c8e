"""This script prints the CPU seconds and megabytes of one round of Flower's SecAgg+, without training.

Run it with a Python that has `flwr`, and the arguments `WEIGHTS ROUNDS`. Flower offers SecAgg+ only on its slower
runtime, so messages are handed over within one process here. That leaves out all of Flower's cost for the network.
"""

import logging
import sys
import time
from types import SimpleNamespace

import numpy as np
from flwr import clientapp, common, server
from flwr.client.mod import secaggplus_mod
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.supercore.task_identity import TaskIdentity

from benchmarks.speed import workload
from benchmarks.speed.flower import Noise


def _context(node: int) -> common.Context:
    return common.Context(run_id=1, node_id=node, node_config={}, state=common.RecordDict(), run_config={})


def _bytes_in(value: object) -> int:
    if isinstance(value, list):
        return sum(map(_bytes_in, value))
    content = getattr(value, "data", value)
    return len(content) if isinstance(content, bytes) else 0


class InProcessGrid:
    run = SimpleNamespace(run_id=1)

    def __init__(self) -> None:
        self._client = clientapp.ClientApp(client_fn=lambda context: Noise().to_client(), mods=[secaggplus_mod])
        self._nodes = {node: _context(node) for node in range(10, 10 + workload.AGENTS)}
        self.bytes_moved = 0

    def get_node_ids(self) -> list[int]:
        return list(self._nodes)

    def send_and_receive(self, messages: list[common.Message], timeout: float | None = None) -> list[common.Message]:
        return [self._counted(self._deliver(self._counted(message))) for message in messages]

    def _deliver(self, message: common.Message) -> common.Message:
        # Each client needs records of its own, since it empties them.
        message.content = common.RecordDict({name: record.copy() for name, record in message.content.items()})
        return self._client(message, self._nodes[message.metadata.dst_node_id])

    def _counted(self, message: common.Message) -> common.Message:
        self.bytes_moved += sum(_bytes_in(list(record.values())) for record in message.content.values())
        return message


if __name__ == "__main__":
    weights, rounds = map(int, sys.argv[1:])
    logging.getLogger("flwr").setLevel(logging.ERROR)
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    first = common.ndarrays_to_parameters(np.array_split(workload.initial(weights), workload.TENSORS))
    strategy = server.strategy.FedAvg(
        fraction_evaluate=0, min_available_clients=workload.AGENTS, initial_parameters=first
    )
    context, grid = server.LegacyContext(_context(1), server.ServerConfig(num_rounds=rounds), strategy), InProcessGrid()
    started = time.process_time()
    DefaultWorkflow(SecAggPlusWorkflow(num_shares=1.0, reconstruction_threshold=0.6))(grid, context)
    cpu_s = time.process_time() - started
    last = context.state.array_records["parameters"].to_numpy_ndarrays()
    assert not np.array_equal(last[0], common.parameters_to_ndarrays(first)[0]), "no round was aggregated"
    print(cpu_s / rounds, grid.bytes_moved / 1e6 / rounds)
