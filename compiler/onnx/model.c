#include "onnx/model.h"

#include "support/text.h"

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

static bool has_text_at(Bytes file, size_t offset, const char *text) {
    return file.count >= offset + strlen(text) && !memcmp(file.at + offset, text, strlen(text));
}

// Names the files that people most often take for an ONNX model.
static const char *recognize_other_format(Bytes file) {
    static const struct {
        size_t offset;
        const char *signature, *advice;
    } formats[] = {
        {0, "version https://git-lfs",
         "a Git LFS pointer; fetch the real file with `git lfs pull`"},
        {0, "<!", "a web page; download the model again"},
        {0, "<html", "a web page; download the model again"},
        {0, "PK\3\4", "a ZIP archive, such as a PyTorch or Keras checkpoint; export it to ONNX"},
        {0, "\x80\2", "a Python pickle, such as a PyTorch checkpoint; export it to ONNX"},
        {0, "\x89HDF", "an HDF5 file, such as a Keras model; export it to ONNX"},
        {0, "GGUF", "a GGUF model; export the original to ONNX"},
        {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
        {8, "{\"", "a safetensors file, which holds only weights; export the model to ONNX"},
    };
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (has_text_at(file, formats[i].offset, formats[i].signature))
            return formats[i].advice;
    return NULL;
}

Model *read_model(const char *path) {
    Bytes file = read_file(path);
    if (!file.count)
        fail("%s: the file is empty", path);
    const Onnx__ModelProto *proto = try_unpack(&onnx__model_proto__descriptor, file);
    if (!proto || !proto->graph) {
        const char *other = recognize_other_format(file);
        if (other)
            fail("%s: this is not an ONNX model but %s", path, other);
        fail("%s: the file is truncated, damaged or not an ONNX model", path);
    }
    if (!proto->n_opset_import && proto->ir_version >= 3)
        fail("%s: the model names no operator set; the file may be truncated", path);
    evict_file(file);
    Model *model = NEW(Model);
    *model = (Model){.proto = proto, .folder = path_folder(path)};
    return model;
}
