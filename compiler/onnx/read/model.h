// Reading ONNX files.
#pragma once

#include "compiler/tensorlib/strings.h"
#include "onnx.pb-c.h"

typedef struct {
    const Onnx__ModelProto *proto;
    const char *path; // external data lies beside it
    Bytes file;
    Table data_files;
    Strings fed_inputs;      // they stay inputs, even if they have a default
    bool has_kv_cache;       // its inputs mean what their usual names say
    bool keeps_state;        // in the context, so that a cache holds exactly the past
    int assumed_opset;       // stands in for an opset that is newer than dnnc knows; 0 refuses that
    int64_t lowerings_left;  // loops and forks lower a node again and again
    uint64_t unseeded_nodes; // the random ones, so far in this import
    const struct TrainingMode *training; // NULL unless it is being lowered for training
} Model;

enum { MOST_NODES = 1 << 21 }; // once all functions are inlined

Model *read_model(const char *path);
Model *decode_model(const char *path, Bytes file);

// Decodes one message into the session's memory. Fails if the bytes are not such a message.
void *unpack(const ProtobufCMessageDescriptor *descriptor, Bytes bytes);
void *unpack_field(const ProtobufCMessageDescriptor *descriptor, ProtobufCBinaryData field);

// Takes one field off the front of a message, and returns its contents.
Bytes take_field(Bytes *bytes, uint64_t *id);

// An absent string is an empty one.
const char *or_empty(const char *text);
const char *text_of(ProtobufCBinaryData bytes);

// These give literals. `model` may be NULL, and external data is then refused.
Tensor *read_tensor(Model *model, const Onnx__TensorProto *proto);
Tensor *read_sparse_tensor(Model *model, const Onnx__SparseTensorProto *proto);

enum { ONNX_STRING = 8 }; // as an element type

typedef struct {
    Texts texts;
    Dims shape;
} StringArray;

StringArray read_string_array(const Onnx__TensorProto *proto);

// Whether a tensor's data lie in another file, and those bytes.
bool is_external(const Onnx__TensorProto *proto);
const char *external_entry(const Onnx__TensorProto *proto, const char *key); // or NULL
Bytes external_bytes(Model *model, const Onnx__TensorProto *proto);
