"""This module has an enrolled agent whose messages the test writes itself."""

import secrets
import threading
from contextlib import suppress
from queue import SimpleQueue

import grpc
import numpy as np

from wattfed.config.spec import TrainingSpec
from wattfed.contracts import wire
from wattfed.contracts.invitation import Invitation
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.federation.aggregation import Contribution
from wattfed.federation.aggregation.grid import shape_of
from wattfed.federation.census import Census
from wattfed.federation.masks import MaskingKey
from wattfed.store.secrets import new_secret


class ScriptedAgent:
    def __init__(self, deployment, invitation):
        self.stub, self.channel = deployment.stub(invitation)
        self.credential, self.key = new_secret(), MaskingKey(secrets.token_bytes(32))
        self.metadata = (("authorization", f"Bearer {self.credential}"),)
        self.headers = dict(self.metadata)
        request = pb.EnrollRequest(secret=Invitation.decode(invitation).secret, credential=self.credential)
        self.name, self.cohort, self._sent = self.stub.Enroll(request).agent, [], None

    def connect(self, samples=100):
        """Connects as an exempt agent or, with no samples, as one that needs a cohort."""
        trainer = pb.Trainer(key=bytes.fromhex(self.key.public), samples=samples, cohort=self.cohort)
        subscription = pb.SubscribeRequest(trainers={"disaggregate": trainer})
        self._stream = self.stub.Subscribe(subscription, metadata=self.metadata, timeout=300)
        self._stream.initial_metadata()
        self._inbox = SimpleQueue()
        threading.Thread(target=self._listen, args=(self._stream, self._inbox), daemon=True).start()
        return self

    def _listen(self, stream, inbox):
        """Answers each count at once, and each retry of the update that `send` last sent."""
        try:
            for instruction in stream:
                with suppress(grpc.RpcError):
                    if instruction.action == pb.ACTION_COUNT:
                        self._count(instruction)
                    elif self._is_retry(instruction):
                        self.submit(instruction, self.masked(instruction, *self._sent[1:]))
                    elif instruction.action != pb.ACTION_WAIT:
                        inbox.put(instruction)
        except grpc.RpcError as error:
            inbox.put(error)

    def _is_retry(self, instruction):
        first = self._sent and self._sent[0]
        return (
            first
            and all(getattr(first, name) == getattr(instruction, name) for name in ("run", "serial", "action"))
            and first.attempt != instruction.attempt
        )

    def _count(self, instruction):
        names, self.cohort = TrainingSpec.model_validate_json(instruction.spec).appliances, list(instruction.cohort)
        payload = Census(1, 128, 0, 1, dict.fromkeys(names, 1)).payload(names)
        self.submit(instruction, self.masked(instruction, payload, Census.shape(names)))

    @property
    def has_instruction(self):
        return not self._inbox.empty()

    def instruction(self, run):
        """Returns the next instruction for this run."""
        while True:
            if isinstance(each := self._inbox.get(timeout=120), grpc.RpcError):
                raise each
            if each.run == run:
                return each

    def weights(self, instruction):
        chunks = self.stub.Fetch(pb.FetchRequest(run=instruction.run, round=instruction.round), metadata=self.metadata)
        return np.frombuffer(b"".join(chunk.weights for chunk in chunks), np.float32)

    def masked(self, instruction, payload, shape):
        if shape is None:
            return payload.tobytes()
        group, attempt = wire.members_from(instruction.group), wire.attempt_from(instruction)
        return self.key.masked(payload, shape, group, attempt).tobytes()

    def encoded(self, instruction, change):
        """Returns the payload for a change to the weights, before masks, and its shape if the run is masked."""
        grid, spec = wire.instruction_from(instruction).grid, TrainingSpec.model_validate_json(instruction.spec)
        weight = spec.federation().algorithm.weight(100)
        payload, _ = spec.federation().aggregation.encode(Contribution([change], 100, weight, {}), grid, None)
        return payload, grid and shape_of(grid, len(change), spec.privacy)

    def send(self, instruction, change, **report):
        self.send_payload(instruction, *self.encoded(instruction, change), **report)

    def send_payload(self, instruction, payload, shape, **report):
        self._sent = instruction, payload, shape
        self.submit(instruction, self.masked(instruction, payload, shape), **report)

    def submit(self, instruction, *chunks, samples=100, **more):
        fields = {"samples": samples, "update_bytes": sum(map(len, chunks)), "attempt": instruction.attempt} | more
        report = pb.SubmitRequest(report=pb.Report(run=instruction.run, round=instruction.round, **fields))
        parts = [report, *(pb.SubmitRequest(chunk=pb.Chunk(weights=chunk)) for chunk in chunks)]
        self.stub.Submit(iter(parts), metadata=self.metadata)
