"""This module measures the coordinator under many scripted agents, which fetch weights and submit a masked update."""

import asyncio
import resource
import secrets
import time
from statistics import median

import grpc
import numpy as np
import uvloop

from benchmarks.speed import workload
from benchmarks.speed.resource_usage import cpu_s, peak_mb, show
from benchmarks.speed.rounds import untrained
from benchmarks.speed.untrained.main import run_settings
from tests.support.deployment import Deployment
from wattfed.contracts import wire
from wattfed.contracts.invitation import Invitation
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.contracts.v2.coordinator_pb2_grpc import CoordinatorStub
from wattfed.federation.aggregation import Contribution
from wattfed.federation.aggregation import grid as grids
from wattfed.federation.census import Census
from wattfed.federation.compression import Encoded
from wattfed.federation.masks import MaskingKey
from wattfed.policy import enrollment
from wattfed.store import runs
from wattfed.store.secrets import new_secret

ROUNDS = 8


async def _agent(invitation: Invitation, credential: str, delta: np.ndarray, made: dict[object, Encoded]) -> None:
    """Runs one scripted agent, which is not exempt, over its own TLS connection. It masks as a real one does."""
    trust, key = grpc.ssl_channel_credentials(invitation.authority.encode()), MaskingKey(secrets.token_bytes(32))
    options = [*wire.CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
    async with grpc.aio.secure_channel(invitation.coordinator, trust, options) as channel:
        stub, version = CoordinatorStub(channel), b""
        how = {"metadata": (("authorization", f"Bearer {credential}"),), "wait_for_ready": True}
        subscription = pb.SubscribeRequest(trainers={"disaggregate": pb.Trainer(key=bytes.fromhex(key.public))})
        async for instruction in stub.Subscribe(subscription, **how):
            where = {"run": instruction.run, "round": instruction.round}
            if instruction.round > ROUNDS:
                return
            if instruction.action == pb.ACTION_WAIT:
                continue
            if instruction.action == pb.ACTION_COUNT:
                payload, shape = Census(1, 128, 0, 1, {"kitchen": 1}).payload(["kitchen"]), Census.shape(["kitchen"])
            else:
                async for chunk in stub.Fetch(pb.FetchRequest(**where, version=version), **how):
                    version = chunk.version or version
                if (grid := wire.instruction_from(instruction).grid) not in made:  # All agents send the same update.
                    made[grid] = grids.encode(Contribution([delta], 128, 1, {}), grid, None)[0]
                payload, shape = made[grid], grids.shape_of(grid, len(delta), None)
            masked = key.masked(payload, shape, wire.members_from(instruction.group), wire.attempt_from(instruction))
            report = pb.Report(**where, attempt=instruction.attempt, update_bytes=len(masked))
            await stub.Submit(
                [pb.SubmitRequest(report=report), *(pb.SubmitRequest(chunk=c) for c in wire.chunks(masked))], **how
            )


def _run_agents(deployment: Deployment, weights: int, count: int) -> list[float]:
    """Runs `count` agents, and returns the seconds from each round's end to the next, which include the commit."""
    joined = []
    with deployment.database.write() as connection:
        for number in range(count):
            invitation, credential = (
                enrollment.invite(connection, enrollment.InvitationRequest(agent=str(number))),
                new_secret(),
            )
            enrollment.enroll(connection, invitation.secret, credential)
            joined.append((invitation, credential))
    delta, made = workload.with_noise([np.zeros(weights, np.float32)], 0)[0], {}
    run, ends = deployment.start_run(run_settings(weights, count)), []

    async def watch() -> None:
        while len(ends) < ROUNDS:
            with deployment.database.read() as connection:
                ends.extend([time.monotonic()] * (runs.get(connection, run).rounds - len(ends)))
            await asyncio.sleep(0.02)

    async def together() -> None:
        await asyncio.gather(watch(), *(_agent(*each, delta, made) for each in joined))

    uvloop.run(together())
    return np.diff(ends).tolist()


def main() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    for count in (250, 1000):
        with untrained() as deployment:
            pid = deployment.running["coordinator"].pid
            idle_mb, idle_s = peak_mb(pid), cpu_s([pid])
            seconds = _run_agents(deployment, 100_000, count)
            each_ms = 1000 * (cpu_s([pid]) - idle_s) / ROUNDS / count
            show(
                f"A masked round of {count:,} agents at 100,000 weights",
                f"{median(seconds):.2f} s, at most {max(seconds):.2f} s",
                f"the coordinator: {each_ms:.2f} CPU ms an agent, from {idle_mb:.0f} MB to {peak_mb(pid):.0f} MB",
            )
    peaks = []
    for count in (5, 50):
        with untrained() as deployment:
            _run_agents(deployment, 3_600_000, count)
            peaks.append(peak_mb(deployment.running["coordinator"].pid))
    few, many = peaks
    show(
        "The coordinator's peak at 3,600,000 weights",
        f"{many:.0f} MB with 50 agents",
        f"{few:.0f} MB with 5: {many / few - 1:+.0%}",
    )
