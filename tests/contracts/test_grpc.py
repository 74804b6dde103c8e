import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from wattfed.contracts.invitation import Invitation
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.errors import SettingsError

# All that gRPC may carry. Nothing may join this list that holds readings, their times, kWh or appliances.
ALLOWED = {
    "EnrollRequest": "secret credential",
    "EnrollResponse": "agent",
    "SubscribeRequest": "trainers attributes",
    "Trainer": "key samples cohort has_counted",
    "Member": "agent key previous",
    "RoundInstruction": "run round spec pull first_epoch epochs recompute_id cluster clusters action active_run "
    "vectors serial counted_serial grid group attempt cohort notice",
    "Grid": "norms fine reference_weight max_weight",
    "FetchRequest": "run round version",
    "Chunk": "weights version deltas",
    "SubmitRequest": "report chunk",
    "Report": "run round samples scores cluster update_bytes declined attempt refused next_serial",
    "Scores": "eacc nde relative_rmse coverage",
    "SubmitResponse": "",
}


def test_the_wire_carries_only_the_allowed_fields():
    assert {
        name: " ".join(kind.fields_by_name) for name, kind in pb.DESCRIPTOR.message_types_by_name.items()
    } == ALLOWED


def test_the_stubs_were_generated_from_the_present_proto(tmp_path):
    protos, compiled = Path(__file__).parents[2] / "proto", tmp_path / "set"
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{protos}", f"-o{compiled}", pb.DESCRIPTOR.name]
    subprocess.run(protoc, check=True)
    (source,) = FileDescriptorSet.FromString(compiled.read_bytes()).file
    for message in source.message_type:
        for field in [*message.field, *(field for nested in message.nested_type for field in nested.field)]:
            field.ClearField("json_name")
    assert source == FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb)


def test_an_invitation_survives_line_wrapping_but_not_being_cut():
    invitation = Invitation(coordinator="a:1", api_url="https://a:2", authority="pem", secret="s")
    text = invitation.encode()
    assert Invitation.decode(f"{text[:30]}\n {text[30:]}\n") == invitation
    with pytest.raises(SettingsError, match="whole invitation"):
        Invitation.decode(text[:-20])
