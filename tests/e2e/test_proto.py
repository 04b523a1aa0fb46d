"""dnnc declares only the ONNX fields that it reads. Each must agree with the onnx package."""

import onnx
import pytest
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorSet
from support import ROOT, run

# What dnnc declares in place of a type that has the same encoding.
STAND_INS = {
    FieldDescriptorProto.TYPE_MESSAGE: FieldDescriptorProto.TYPE_BYTES,
    FieldDescriptorProto.TYPE_ENUM: FieldDescriptorProto.TYPE_INT32,
}


def compare(message, official):
    described = DescriptorProto()
    official.CopyToProto(described)
    fields = {field.name: field for field in described.field}
    for field in message.field:
        other = fields[field.name]
        where = f"{message.name}.{field.name}"
        assert (field.number, field.label) == (other.number, other.label), where
        assert field.type in (other.type, STAND_INS.get(other.type)), where
        assert field.type_name in (other.type_name, ""), where
    for nested in message.nested_type:
        compare(nested, official.nested_types_by_name[nested.name])


@pytest.mark.quick
def test_fields_match_the_onnx_package(tmp_path):
    described = tmp_path / "descriptors"
    run(
        "protoc-c",
        f"--descriptor_set_out={described}",
        "onnx.proto",
        cwd=ROOT / "compiler/onnx/read",
    )
    messages = FileDescriptorSet.FromString(described.read_bytes()).file[0].message_type
    assert "ModelProto" in [message.name for message in messages]
    for message in messages:
        compare(message, getattr(onnx, message.name).DESCRIPTOR)
