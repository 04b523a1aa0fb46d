// A mutator that changes one field of a model at a time. Changing bytes mostly breaks the encoding,
// and so rarely reaches an operator.
#include "compiler/onnx/lower/operator.h"
#include "fuzz.h"

#include <math.h>
#include <string.h>

typedef struct {
    uint64_t random;
    const ProtobufCMessageDescriptor *descriptor;
    Bytes bytes; // to begin with, and then the result
    LIST(ProtobufCMessage *) messages;
    Strings names;
} Mutation;

static size_t below(Mutation *mutation, size_t count) {
    mutation->random = hash_word(mutation->random, 1);
    return (size_t)(mutation->random >> 16) % count;
}

#define ANY_OF(list) ((list).at[below(mutation, (size_t)(list).count)])

static int64_t telling_integer(Mutation *mutation, int64_t old) {
    static const int64_t edges[] = {13,        64,        255,       257,           65537,
                                    1 << 24,   1 << 30,   INT32_MAX, 1LL << 31,     1LL << 32,
                                    1LL << 39, 1LL << 62, INT64_MAX, INT64_MAX - 1, -INT64_MAX,
                                    INT64_MIN, INT32_MIN, -65537};
    switch (below(mutation, 4)) {
    case 0: return edges[below(mutation, COUNT_OF(edges))];
    case 1: return (int64_t)((uint64_t)old + below(mutation, 5) - 2);
    default: return (int64_t)below(mutation, 8) - 2;
    }
}

static double telling_real(Mutation *mutation) {
    static const double edges[] = {0, -1, 0.5, 2, 1e-30, 1e9, 1e30, -1e30, INFINITY, NAN};
    return edges[below(mutation, COUNT_OF(edges))];
}

static size_t element_bytes(const ProtobufCFieldDescriptor *field) {
    return field->type == PROTOBUF_C_TYPE_BYTES ? sizeof(ProtobufCBinaryData)
           : field->type == PROTOBUF_C_TYPE_INT32 || field->type == PROTOBUF_C_TYPE_FLOAT ? 4
                                                                                          : 8;
}

// A field as an array, whether it repeats or not.
static char *elements_of(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                         size_t *count) {
    char *member = (char *)message + field->offset;
    bool repeats = field->label == PROTOBUF_C_LABEL_REPEATED;
    *count = repeats ? *(size_t *)((char *)message + field->quantifier_offset) : 1;
    return repeats ? *(char **)member : member;
}

static void gather(Mutation *mutation, ProtobufCMessage *message) {
    PUSH(mutation->messages, message);
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (field->type != PROTOBUF_C_TYPE_STRING && field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        size_t count;
        void **pointers = (void **)elements_of(message, field, &count);
        for (size_t k = 0; k < count; k++) {
            if (pointers[k] && field->type == PROTOBUF_C_TYPE_MESSAGE)
                gather(mutation, pointers[k]);
            else if (pointers[k] &&
                     (same_text(field->name, "input") || same_text(field->name, "output") ||
                      same_text(field->name, "dim_param")))
                PUSH(mutation->names, pointers[k]);
        }
    }
}

static ProtobufCBinaryData scrambled(ProtobufCBinaryData old) {
    enum { GROWTH = 16 };
    uint8_t *bytes = allocate(old.len + GROWTH + 1, 1);
    if (old.len)
        memcpy(bytes, old.data, old.len);
    return (ProtobufCBinaryData){LLVMFuzzerMutate(bytes, old.len, old.len + GROWTH), bytes};
}

static const char *other_text(Mutation *mutation, const char *field, const char *old) {
    if (same_text(field, "op_type")) {
        Operators all = all_operators();
        const char *name = ANY_OF(all)->name;
        return strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
    }
    if (below(mutation, 4))
        return ANY_OF(mutation->names);
    return text_of(scrambled((ProtobufCBinaryData){strlen(old), (uint8_t *)old}));
}

static void mutate(void *context);

static ProtobufCBinaryData other_subgraph(Mutation *mutation, ProtobufCBinaryData old) {
    Mutation inner = {mutation->random, &onnx__graph_proto__descriptor, {old.data, old.len}};
    mutate(&inner);
    return (ProtobufCBinaryData){inner.bytes.count, (uint8_t *)inner.bytes.at};
}

static void *other_message(Mutation *mutation, const ProtobufCMessageDescriptor *descriptor) {
    for (int tries = 0; tries < 8; tries++) {
        ProtobufCMessage *other = ANY_OF(mutation->messages);
        if (other->descriptor == descriptor)
            return other;
    }
    void *empty = allocate(descriptor->sizeof_message, 1);
    protobuf_c_message_init(descriptor, empty);
    return empty;
}

static void change(Mutation *mutation, const ProtobufCFieldDescriptor *field, void *element) {
    enum { OPSETS = 26 };
    ProtobufCBinaryData *bytes = element;
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32: *(int32_t *)element = (int32_t)below(mutation, TYPE_COUNT); break;
    case PROTOBUF_C_TYPE_FLOAT: *(float *)element = (float)telling_real(mutation); break;
    case PROTOBUF_C_TYPE_DOUBLE: *(double *)element = telling_real(mutation); break;
    case PROTOBUF_C_TYPE_MESSAGE:
        *(void **)element = other_message(mutation, field->descriptor);
        break;
    case PROTOBUF_C_TYPE_STRING:
        *(const char **)element = other_text(mutation, field->name, or_empty(*(char **)element));
        break;
    case PROTOBUF_C_TYPE_BYTES:
        *bytes = same_text(field->name, "g") ? other_subgraph(mutation, *bytes) : scrambled(*bytes);
        break;
    default:
        *(int64_t *)element = same_text(field->name, "version")
                                  ? (int64_t)below(mutation, OPSETS)
                                  : telling_integer(mutation, *(int64_t *)element);
    }
}

static bool is_set(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
    const char *quantifier = (char *)message + field->quantifier_offset;
    return field->label == PROTOBUF_C_LABEL_REPEATED ? *(const size_t *)quantifier > 0
           : field->quantifier_offset                ? *(const protobuf_c_boolean *)quantifier
                                      : *(void **)((char *)message + field->offset) != NULL;
}

static void mutate_list(Mutation *mutation, ProtobufCMessage *message,
                        const ProtobufCFieldDescriptor *field) {
    size_t count;
    size_t size = element_bytes(field);
    const char *old = elements_of(message, field, &count);
    char *elements = allocate(count + 1, size);
    if (count)
        memcpy(elements, old, count * size);
    size_t action = count ? below(mutation, 4) : 0;
    size_t at = below(mutation, count + (action == 0));
    if (action == 0)
        memmove(elements + (at + 1) * size, elements + at * size, (count++ - at) * size);
    if (action == 1)
        memmove(elements + at * size, elements + (at + 1) * size, (--count - at) * size);
    else
        change(mutation, field, elements + at * size);
    *(char **)((char *)message + field->offset) = elements;
    *(size_t *)((char *)message + field->quantifier_offset) = count;
}

static void mutate_field(Mutation *mutation, ProtobufCMessage *message) {
    const ProtobufCMessageDescriptor *descriptor = message->descriptor;
    const ProtobufCFieldDescriptor *field;
    do
        field = &descriptor->fields[below(mutation, descriptor->n_fields)];
    while (!is_set(message, field) && below(mutation, 12));
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        mutate_list(mutation, message, field);
        return;
    }
    bool stays = below(mutation, 10);
    if (field->quantifier_offset)
        *(protobuf_c_boolean *)((char *)message + field->quantifier_offset) = stays;
    if (stays)
        change(mutation, field, (char *)message + field->offset);
    else
        memset((char *)message + field->offset, 0, element_bytes(field));
}

// Gives a tensor the data that its type and shape call for, with one element changed.
static void refill(Mutation *mutation, Onnx__TensorProto *tensor) {
    enum { MOST_ELEMENTS = 512 };
    int64_t count = 1;
    for (size_t axis = 0; axis < tensor->n_dims; axis++)
        count = checked_mul(count, tensor->dims[axis]);
    if (count < 0 || count > MOST_ELEMENTS || !tensor->has_raw_data)
        return;
    Type type = type_from_number(tensor->data_type);
    uint8_t *data = allocate((size_t)count, (size_t)type_bytes(type));
    size_t bytes = (size_t)ceil_quotient(count * type_bits(type), 8);
    if (tensor->raw_data.len)
        memcpy(data, tensor->raw_data.data, MIN(bytes, tensor->raw_data.len));
    tensor->raw_data = (ProtobufCBinaryData){bytes, data};
    if (!count)
        return;
    int64_t at = (int64_t)below(mutation, (size_t)count);
    Scalar value = scalar_read(type, data, at);
    if (is_float(type))
        value.real = telling_real(mutation);
    else
        value.whole = telling_integer(mutation, value.whole);
    scalar_write(type, data, at, value);
}

static void mutate(void *context) {
    Mutation *mutation = context;
    ProtobufCMessage *root = unpack(mutation->descriptor, mutation->bytes);
    PUSH(mutation->names, "");
    gather(mutation, root);
    ProtobufCMessage *message = ANY_OF(mutation->messages);
    bool is_tensor = message->descriptor == &onnx__tensor_proto__descriptor;
    if (!is_tensor || below(mutation, 2))
        mutate_field(mutation, message);
    if (is_tensor && below(mutation, 8))
        refill(mutation, (Onnx__TensorProto *)message);
    uint8_t *bytes = allocate(protobuf_c_message_get_packed_size(root), 1);
    mutation->bytes = (Bytes){bytes, protobuf_c_message_pack(root, bytes)};
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    Mutation mutation = {seed, &onnx__model_proto__descriptor, {data, size}};
    session_begin();
    bool is_done =
        below(&mutation, 16) && !attempt(mutate, &mutation) && mutation.bytes.count <= most;
    if (is_done)
        memcpy(data, mutation.bytes.at, mutation.bytes.count);
    session_end();
    return is_done ? mutation.bytes.count : LLVMFuzzerMutate(data, size, most);
}
