#include "compiler/onnx/read/model.h"

#include "compiler/onnx/read/file_kinds.h"
#include "compiler/support/text.h"

#include <string.h>

static void *allocate_for_protobuf(void *context, size_t size) {
    (void)context;
    return allocate(size, 1);
}

static void leave_to_session(void *context, void *memory) {
    (void)context;
    (void)memory;
}

static void *try_unpack(const ProtobufCMessageDescriptor *descriptor, Bytes bytes) {
    ProtobufCAllocator allocator = {allocate_for_protobuf, leave_to_session, NULL};
    return protobuf_c_message_unpack(descriptor, &allocator, bytes.count, bytes.at);
}

void *unpack(const ProtobufCMessageDescriptor *descriptor, Bytes bytes) {
    void *message = try_unpack(descriptor, bytes);
    if (!message)
        fail("the data is truncated or damaged: it is not an ONNX %s", descriptor->short_name);
    return message;
}

void *unpack_field(const ProtobufCMessageDescriptor *descriptor, ProtobufCBinaryData field) {
    return unpack(descriptor, (Bytes){field.data, field.len});
}

const char *text_of(ProtobufCBinaryData bytes) {
    return bytes.len ? memcpy(allocate(bytes.len + 1, 1), bytes.data, bytes.len) : "";
}

const char *or_empty(const char *text) {
    return text ? text : "";
}

// These take what they return off the front of `bytes`, and all that is left if it is malformed.
static uint64_t take_number(Bytes *bytes) {
    uint64_t number = 0;
    for (unsigned shift = 0, byte = 128; bytes->count && byte >= 128; shift += 7) {
        byte = *bytes->at++;
        bytes->count--;
        number |= (uint64_t)(byte & 127) << (shift % 64);
    }
    return number;
}

Bytes take_field(Bytes *bytes, uint64_t *id) {
    uint64_t key = take_number(bytes);
    uint64_t length = bytes->count;
    switch (key & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        take_number(bytes);
        length = 0;
        break;
    case PROTOBUF_C_WIRE_TYPE_32BIT: length = 4; break;
    case PROTOBUF_C_WIRE_TYPE_64BIT: length = 8; break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED: length = take_number(bytes); break;
    default: break;
    }
    Bytes field = {bytes->at, MIN(length, bytes->count)};
    *bytes = (Bytes){bytes->at + field.count, bytes->count - field.count};
    *id = key >> 3;
    return field;
}

// Decoding takes hundreds of bytes for each node, so far too many of them are refused before it.
static int64_t count_nodes(Bytes file) {
    enum { MODEL_GRAPH = 7, GRAPH_NODE = 1 };
    int64_t count = 0;
    for (uint64_t id = 1; file.count && id;) {
        Bytes graph = take_field(&file, &id);
        for (uint64_t inner = 1; id == MODEL_GRAPH && graph.count && inner;) {
            take_field(&graph, &inner);
            count += inner == GRAPH_NODE;
        }
    }
    return count;
}

Model *decode_model(const char *path, Bytes file) {
    if (!file.count)
        fail("%s: the file is empty", path);
    if (count_nodes(file) > MOST_NODES)
        unsupported("%s: the model has more than %d nodes", path, MOST_NODES);
    const Onnx__ModelProto *proto = try_unpack(&onnx__model_proto__descriptor, file);
    if (!proto || !proto->graph) {
        const char *other = describe_foreign_model(file);
        if (other)
            fail("%s: this is not an ONNX model but %s", path, other);
        fail("%s: the file is truncated, damaged or not an ONNX model", path);
    }
    if (!proto->n_opset_import && proto->ir_version >= 3)
        fail("%s: the model names no operator set; the file may be truncated", path);
    Model *model = NEW(Model);
    *model = (Model){.proto = proto, .path = path, .file = file};
    return model;
}

Model *read_model(const char *path) {
    Bytes file = read_file(path);
    Model *model = decode_model(path, file);
    evict_file(file);
    return model;
}
