// Reading ONNX files.
#pragma once

#include "ir/tensor.h"
#include "onnx.pb-c.h"
#include "support/files.h"

typedef struct {
    const Onnx__ModelProto *proto;
    const char *folder; // where external data lies
    Table data_files;
} Model;

Model *read_model(const char *path);

// Decodes one message into the session's memory. Fails if the bytes are not such a message.
void *unpack(const ProtobufCMessageDescriptor *descriptor, Bytes bytes);
void *unpack_field(const ProtobufCMessageDescriptor *descriptor, ProtobufCBinaryData field);

// An absent string is an empty one.
const char *or_empty(const char *text);
const char *text_of(ProtobufCBinaryData bytes);

// These give literals. `model` may be NULL, and external data is then refused.
Tensor *read_tensor(Model *model, const Onnx__TensorProto *proto);
Tensor *read_sparse_tensor(Model *model, const Onnx__SparseTensorProto *proto);
