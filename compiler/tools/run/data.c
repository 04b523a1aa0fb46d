// The .pb files of ONNX test data: tensors, sequences of them, and optionals of either.
#include "compiler/tools/run/data.h"

#include "compiler/onnx/lower/value.h"
#include "compiler/onnx/read/file_kinds.h"
#include "compiler/onnx/read/model.h"
#include "compiler/support/text.h"
#include "compiler/tools/run/string_data.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    HOLDS_TENSOR = 1,
    HOLDS_SEQUENCE = 3
}; // what a sequence or an optional says of its elements

int value_width(Ports ports, int first) {
    int flag = ports.at[first].role == ROLE_PRESENT;
    Role role = ports.at[first + flag].role;
    return flag + (role == ROLE_ELEMENTS || role == ROLE_BYTES ? 2 : 1);
}

static void read_sequence(const Onnx__SequenceProto *proto, const Port *ports, Tensor **tensors) {
    size_t count = proto ? proto->n_tensor_values : 0;
    Type type = ports[0].tensor->type;
    int64_t *rows = NEW_ARRAY(int64_t, count * SHAPE_ROW);
    Text elements = {0};
    for (size_t i = 0; i < count; i++) {
        const Tensor *item = read_tensor(NULL, proto->tensor_values[i]);
        if (item->type != type)
            fail("the sequence must hold %s, not %s", type_name(type), type_name(item->type));
        rows[i * SHAPE_ROW] = item->shape.rank;
        for (int axis = 0; axis < MAX_RANK; axis++)
            rows[i * SHAPE_ROW + 1 + (size_t)axis] =
                axis < item->shape.rank ? item->shape.at[axis]->lo : 1;
        text_append(&elements, item->data, (size_t)tensor_bytes(item)->lo);
    }
    tensors[0] = literal(type, DIMS(integer((int64_t)elements.length / type_bytes(type))),
                         text_string(&elements));
    tensors[1] = literal(TYPE_I64, DIMS(integer((int64_t)count), integer(SHAPE_ROW)), rows);
}

// What stands in for an absent tensor: zeros, with every open extent at its least.
static Tensor *placeholder(const Tensor *declared) {
    Dims shape = declared->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = integer(MAX(shape.at[axis]->lo, 0));
    return literal(declared->type, shape,
                   allocate((size_t)element_count(shape)->lo, (size_t)type_bytes(declared->type)));
}

void decode_value(Bytes file, const Port *ports, int width, Tensor **tensors) {
    static const uint8_t flags[] = {0, 1};
    if (ports[0].role == ROLE_TENSOR) {
        const Onnx__TensorProto *proto = unpack(&onnx__tensor_proto__descriptor, file);
        tensors[0] = ports[0].labels.count && proto->data_type == ONNX_STRING
                         ? label_indices(read_string_array(proto), ports[0].labels)
                         : read_tensor(NULL, proto);
    } else if (ports[0].role == ROLE_BYTES) {
        fill_string_ports(read_string_array(unpack(&onnx__tensor_proto__descriptor, file)),
                          tensors);
    } else if (ports[0].role == ROLE_ELEMENTS) {
        read_sequence(unpack(&onnx__sequence_proto__descriptor, file), ports, tensors);
    } else {
        const Onnx__OptionalProto *optional = unpack(&onnx__optional_proto__descriptor, file);
        tensors[0] =
            literal(TYPE_BOOL, NO_DIMS, &flags[optional->tensor_value || optional->sequence_value]);
        if (width == 3)
            read_sequence(optional->sequence_value, ports + 1, tensors + 1);
        else
            tensors[1] = optional->tensor_value ? read_tensor(NULL, optional->tensor_value)
                                                : placeholder(ports[1].tensor);
    }
}

typedef struct {
    const char *path;
    Bytes file;
    const Port *ports;
    int width;
    Tensor **tensors;
} Reading;

static void decode_either_format(void *context) {
    const Reading *it = context;
    if (!it->file.count && it->width == 1)
        fail("the file is empty");
    bool is_strings = it->ports[0].role == ROLE_BYTES;
    bool is_numpy = is_npy(it->file) || ends_with(lower_case(it->path), ".npy");
    if (is_strings && !is_numpy && is_text_path(it->path))
        fill_string_ports(decode_text_file(it->path, it->file, it->ports[1].tensor->shape),
                          it->tensors);
    else if (!is_numpy)
        decode_value(it->file, it->ports, it->width, it->tensors);
    else if (is_strings)
        fill_string_ports(decode_npy_strings(it->file), it->tensors);
    else if (it->width == 1)
        it->tensors[0] = decode_npy(it->file);
    else
        fail("'%s' is a sequence or an optional, which needs a .pb file", it->ports[0].name);
}

static const char *kind_in(const Port *port, const Tensor *tensor) {
    return port->role == ROLE_ENDS ? "string" : type_name(tensor->type);
}

static void expect_fitting(const char *path, const Port *port, const Tensor *given) {
    const Tensor *declared = port->tensor;
    bool fits = given->type == declared->type && given->shape.rank == declared->shape.rank;
    for (int axis = 0; fits && axis < declared->shape.rank; axis++)
        fits = !is_constant(declared->shape.at[axis]) ||
               declared->shape.at[axis] == given->shape.at[axis];
    if (!fits)
        fail("%s: input '%s' must be %s%s, but is %s%s", path, port->name, kind_in(port, declared),
             dims_text(declared->shape), kind_in(port, given), dims_text(given->shape));
}

void read_value(const char *path, const Port *ports, int width, Tensor **tensors) {
    Reading reading = {path, read_file(path), ports, width, tensors};
    const Failure *failure = attempt(decode_either_format, &reading);
    bool is_strings = ports[0].role == ROLE_BYTES;
    if (failure && !(is_strings && is_text_path(path)) && describe_foreign_tensor(reading.file))
        fail("%s: this is not a %s file but %s", path,
             is_strings ? ".txt, .csv, .tsv, .json, .npy or .pb" : ".npy or .pb",
             describe_foreign_tensor(reading.file));
    if (failure)
        fail_as(failure->kind, "%s: %s", path, failure->message);
    for (int i = 0; i < width; i++)
        if (ports[i].tensor->storage == STORAGE_INPUT ||
            (is_state(ports[i]) && !ports[i].tensor->producer))
            expect_fitting(path, &ports[i], tensors[i]);
}

static void replace_path_by_name(void *context) {
    const char **text = context;
    const Onnx__TensorProto *proto = unpack(&onnx__tensor_proto__descriptor, read_file(*text));
    *text = or_empty(proto->name);
}

const char *stored_name(const char *path) {
    return attempt(replace_path_by_name, &path) ? "" : path;
}

const char *numbered_path(const char *folder, const char *prefix, int64_t number) {
    return path_join(folder, format("%s_%" PRId64 ".pb", prefix, number));
}

Integers file_numbers(const char *folder, const char *prefix) {
    Integers numbers = {0};
    Strings names = list_folder(folder);
    FOR_EACH (name, names) {
        const char *underscore = strrchr(name, '_');
        int64_t number = underscore ? strtoll(underscore + 1, NULL, 10) : -1;
        if (number >= 0 && same_text(name, path_name(numbered_path(folder, prefix, number))))
            PUSH(numbers, number);
    }
    return numbers;
}

int read_numbered_values(const char *folder, const char *prefix, Ports ports, Tensor **tensors) {
    int count = 0;
    for (int first = 0; first < ports.count; first += value_width(ports, first))
        read_value(numbered_path(folder, prefix, count++), ports.at + first,
                   value_width(ports, first), tensors + first);
    return count;
}

static Onnx__TensorProto *tensor_message(const Tensor *tensor, const char *name) {
    Onnx__TensorProto *proto = NEW(Onnx__TensorProto);
    onnx__tensor_proto__init(proto);
    proto->name = (char *)name;
    proto->has_data_type = proto->has_raw_data = true;
    proto->data_type = (int32_t)tensor->type;
    proto->n_dims = (size_t)tensor->shape.rank;
    proto->dims = NEW_ARRAY(int64_t, proto->n_dims);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        proto->dims[axis] = tensor->shape.at[axis]->lo;
    int bits = type_bits(tensor->type);
    int64_t count = static_count(tensor);
    proto->raw_data.len = (size_t)ceil_quotient(count * bits, 8);
    proto->raw_data.data = bits < 8 ? allocate(proto->raw_data.len, 1) : (uint8_t *)tensor->data;
    for (int64_t i = 0; bits < 8 && i < count; i++)
        proto->raw_data.data[i * bits / 8] |=
            (uint8_t)((((const uint8_t *)tensor->data)[i] & ((1 << bits) - 1)) << (i * bits % 8));
    return proto;
}

static Onnx__TensorProto *strings_message(Tensor *const *tensors, const char *name) {
    Texts texts = strings_in_ports(tensors).texts;
    Onnx__TensorProto *proto = tensor_message(tensors[1], name);
    proto->data_type = ONNX_STRING;
    proto->has_raw_data = false;
    proto->n_string_data = (size_t)texts.count;
    proto->string_data = NEW_ARRAY(ProtobufCBinaryData, texts.count);
    FOR_EACH (text, texts)
        proto->string_data[text_index] = (ProtobufCBinaryData){text.count, (uint8_t *)text.at};
    return proto;
}

static Onnx__SequenceProto *sequence_message(const Tensor *elements, const Tensor *shapes) {
    Onnx__SequenceProto *proto = NEW(Onnx__SequenceProto);
    onnx__sequence_proto__init(proto);
    proto->has_elem_type = true;
    proto->elem_type = HOLDS_TENSOR;
    proto->n_tensor_values = (size_t)shapes->shape.at[0]->lo;
    proto->tensor_values = NEW_ARRAY(Onnx__TensorProto *, proto->n_tensor_values);
    const char *data = elements->data;
    for (size_t i = 0; i < proto->n_tensor_values; i++) {
        const int64_t *row = (const int64_t *)shapes->data + i * SHAPE_ROW;
        Dims shape = {0};
        while (shape.rank < row[0])
            dims_push(&shape, integer(row[1 + shape.rank]));
        const Tensor *item = literal(elements->type, shape, data);
        proto->tensor_values[i] = tensor_message(item, NULL);
        data += tensor_bytes(item)->lo;
    }
    return proto;
}

void write_value(const char *path, const Port *ports, int width, Tensor *const *tensors) {
    bool is_optional = ports[0].role == ROLE_PRESENT;
    bool is_sequence = ports[width - 1].role == ROLE_SHAPES;
    Onnx__OptionalProto optional = ONNX__OPTIONAL_PROTO__INIT;
    optional.has_elem_type = true;
    optional.elem_type = is_sequence ? HOLDS_SEQUENCE : HOLDS_TENSOR;
    bool is_present = !is_optional || *(const uint8_t *)tensors[0]->data;
    if (is_present && is_sequence)
        optional.sequence_value = sequence_message(tensors[width - 2], tensors[width - 1]);
    else if (ports[0].role == ROLE_BYTES)
        optional.tensor_value = strings_message(tensors, ports[0].name);
    else if (is_present)
        optional.tensor_value = tensor_message(tensors[width - 1], ports[0].name);
    const ProtobufCMessage *message = is_optional   ? &optional.base
                                      : is_sequence ? &optional.sequence_value->base
                                                    : &optional.tensor_value->base;
    uint8_t *bytes = allocate(protobuf_c_message_get_packed_size(message), 1);
    write_bytes(path, (Bytes){bytes, protobuf_c_message_pack(message, bytes)});
}
