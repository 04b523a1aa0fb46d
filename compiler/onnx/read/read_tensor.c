// Tensors as ONNX stores them: raw, in typed fields, sparse, or in a file beside the model.
#include "compiler/onnx/read/file_kinds.h"
#include "compiler/onnx/read/model.h"
#include "compiler/support/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *external_entry(const Onnx__TensorProto *proto, const char *key) {
    for (size_t i = 0; i < proto->n_external_data; i++)
        if (same_text(or_empty(proto->external_data[i]->key), key))
            return or_empty(proto->external_data[i]->value);
    return NULL;
}

static size_t external_number(const Onnx__TensorProto *proto, const char *key, size_t fallback) {
    const char *text = external_entry(proto, key);
    if (!text)
        return fallback;
    char *rest;
    errno = 0;
    long long value = strtoll(text, &rest, 10);
    if (errno || *rest || rest == text || value < 0)
        fail("its external %s, '%s', is not a number of bytes", key, text);
    return (size_t)value;
}

static bool lies_within(const char *path, const char *folder) {
    return starts_with(path, path_join(folder, ""));
}

// A Hugging Face cache keeps the contents in folders named blobs, higher up, and links to them.
static bool shares_cache(const char *data, const char *model) {
    for (const char *folder = data; folder[1]; folder = path_folder(folder))
        if (same_text(path_name(folder), "blobs") && lies_within(model, path_folder(folder)))
            return true;
    return false;
}

static bool may_link_to(const Model *model, const char *data) {
    const char *folders[] = {resolve_path(path_folder(model->path)),
                             path_folder(resolve_path(model->path))};
    for (int i = 0; i < COUNT_OF(folders); i++)
        if (lies_within(data, folders[i]) || shares_cache(data, folders[i]))
            return true;
    return false;
}

static void expect_beside_model(const Model *model, const char *location, const char *path) {
    if (location[0] == '/' || strstr(format("/%s/", location), "/../"))
        fail("its external data, '%s', lies outside the model's folder", location);
    if (!path_exists(path))
        fail("its external data file '%s' is missing; keep it beside the model", path);
    if (!may_link_to(model, resolve_path(path)))
        fail("its external data, '%s', is a link to '%s', outside the model's folder; copy that "
             "file beside the model",
             location, resolve_path(path));
}

static const Bytes *open_data_file(Model *model, const char *location, const char *path) {
    Bytes *file = table_get_named(&model->data_files, location);
    if (file)
        return file;
    expect_beside_model(model, location, path);
    file = NEW(Bytes);
    *file = read_file(path);
    if (describe_failed_download(*file))
        fail("its external data file '%s' is %s", path, describe_failed_download(*file));
    table_set_named(&model->data_files, location, file);
    return file;
}

static Dims read_shape(const int64_t *extents, size_t rank) {
    Dims shape = {0};
    for (size_t axis = 0; axis < rank; axis++)
        dims_push(&shape, integer(extents[axis]));
    return shape;
}

bool is_external(const Onnx__TensorProto *proto) {
    enum { EXTERNAL = 1 };
    return proto->data_location == EXTERNAL;
}

Bytes external_bytes(Model *model, const Onnx__TensorProto *proto) {
    Tensor *tensor =
        new_tensor(type_from_number(proto->data_type), read_shape(proto->dims, proto->n_dims));
    size_t needed = (size_t)ceil_quotient(static_count(tensor) * type_bits(tensor->type), 8);
    const char *location = external_entry(proto, "location");
    if (!model || !location)
        fail("its data is in another file, which cannot be found from here");
    const char *path = path_join(path_folder(model->path), location);
    const Bytes *file = open_data_file(model, location, path);
    size_t offset = external_number(proto, "offset", 0);
    size_t length = external_number(proto, "length", needed);
    if (offset > file->count || length > file->count - offset)
        fail("'%s' is truncated: it has %zu bytes, and %zu are needed", path, file->count,
             offset + length);
    return (Bytes){file->at + offset, length};
}

// Narrows each number of a typed field to the `width` bytes that count.
static Bytes low_bytes(const void *numbers, size_t count, size_t size, size_t width) {
    uint8_t *bytes = allocate(count, width);
    for (size_t i = 0; i < count; i++)
        memcpy(bytes + i * width, (const char *)numbers + i * size, MIN(size, width));
    return (Bytes){bytes, count * width};
}

static Bytes typed_bytes(const Onnx__TensorProto *proto, Type type) {
    size_t width = (size_t)type_bytes(type);
    switch (type) {
    case TYPE_F32: return (Bytes){(const uint8_t *)proto->float_data, proto->n_float_data * width};
    case TYPE_F64:
        return (Bytes){(const uint8_t *)proto->double_data, proto->n_double_data * width};
    case TYPE_I64: return (Bytes){(const uint8_t *)proto->int64_data, proto->n_int64_data * width};
    case TYPE_U32:
    case TYPE_U64:
        return low_bytes(proto->uint64_data, proto->n_uint64_data, sizeof(uint64_t), width);
    default: return low_bytes(proto->int32_data, proto->n_int32_data, sizeof(int32_t), width);
    }
}

// An element of six bits may straddle two bytes.
static const void *one_byte_each(Type type, Bytes packed, int64_t count, int bits) {
    void *elements = allocate((size_t)count, 1);
    for (int64_t i = 0; i < count; i++) {
        unsigned pair = packed.at[i * bits / 8];
        if (i * bits % 8 + bits > 8)
            pair |= (unsigned)packed.at[i * bits / 8 + 1] << 8;
        scalar_write(type, elements, i, scalar_from_bits(type, pair >> (i * bits % 8)));
    }
    return elements;
}

Tensor *read_tensor(Model *model, const Onnx__TensorProto *proto) {
    Type type = type_from_number(proto->data_type);
    Tensor *tensor = literal(type, read_shape(proto->dims, proto->n_dims), NULL);
    int64_t count = static_count(tensor);
    // Elements of six bits are packed only as raw data.
    bool is_raw = is_external(proto) || proto->has_raw_data;
    int bits = type_bits(type) == 6 && !is_raw ? 8 : type_bits(type);
    size_t needed = (size_t)ceil_quotient(count * bits, 8);
    Bytes bytes = is_external(proto)    ? external_bytes(model, proto)
                  : proto->has_raw_data ? (Bytes){proto->raw_data.data, proto->raw_data.len}
                                        : typed_bytes(proto, type);
    if (bytes.count != needed)
        fail("%s%s needs %zu bytes of data, but has %zu", type_name(type), dims_text(tensor->shape),
             needed, bytes.count);
    // Generated code takes a bool for 0 or 1, whatever byte the file has.
    if (type_bits(type) < 8 || type == TYPE_BOOL || !count)
        tensor->data = one_byte_each(type, bytes, count, bits);
    else if ((uintptr_t)bytes.at % (uintptr_t)type_bytes(type))
        tensor->data = memcpy(allocate(needed, 1), bytes.at, needed);
    else
        tensor->data = bytes.at;
    return tensor;
}

StringArray read_string_array(const Onnx__TensorProto *proto) {
    StringArray strings = {.shape = read_shape(proto->dims, proto->n_dims)};
    if (proto->data_type != ONNX_STRING)
        fail("it must hold strings, not %s", type_name(type_from_number(proto->data_type)));
    if (static_count(new_tensor(TYPE_I64, strings.shape)) != (int64_t)proto->n_string_data)
        fail("string%s cannot hold %zu strings", dims_text(strings.shape), proto->n_string_data);
    for (size_t i = 0; i < proto->n_string_data; i++)
        PUSH(strings.texts, (Bytes){proto->string_data[i].data, proto->string_data[i].len});
    return strings;
}

Tensor *read_sparse_tensor(Model *model, const Onnx__SparseTensorProto *proto) {
    if (!proto->values || !proto->indices)
        fail("a sparse tensor lacks its values or its indices");
    Tensor *values = read_tensor(model, proto->values);
    Tensor *indices = read_tensor(model, proto->indices);
    Tensor *dense = literal(values->type, read_shape(proto->dims, proto->n_dims), NULL);
    // An index is either a row-major position or one coordinate per axis.
    Dims extents = indices->shape.rank == 1 ? DIMS(element_count(dense->shape)) : dense->shape;
    int64_t count = static_count(values);
    if (!is_integer(indices->type) || static_count(indices) != count * extents.rank)
        fail("a sparse tensor's indices do not match its %" PRId64 " values", count);
    void *data = allocate((size_t)static_count(dense), (size_t)type_bytes(dense->type));
    for (int64_t i = 0; i < count; i++) {
        int64_t position = 0;
        for (int axis = 0; axis < extents.rank; axis++) {
            int64_t at = scalar_read(indices->type, indices->data, i * extents.rank + axis).whole;
            if (at < 0 || at >= extents.at[axis]->lo)
                fail("a sparse tensor's index %" PRId64 " is out of range", at);
            position = position * extents.at[axis]->lo + at;
        }
        scalar_write(dense->type, data, position, scalar_read(values->type, values->data, i));
    }
    dense->data = data;
    return dense;
}
