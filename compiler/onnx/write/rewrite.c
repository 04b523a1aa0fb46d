// dnnc decodes only the fields that it needs, so this works on the file's own bytes. It copies
// every field, and opens only the messages on the way to a tensor, whose lengths may change.
#include "compiler/onnx/write/rewrite.h"

#include "compiler/support/text.h"

typedef enum {
    OTHER,
    MODEL,
    MAIN_GRAPH,
    GRAPH,
    FUNCTION,
    NODE,
    ATTRIBUTE,
    SPARSE,
    OUTPUT,
    OUTPUT_NAME,
    TENSOR,
    INITIALIZER
} Kind;

static const struct {
    Kind outer;
    unsigned field;
    Kind inner;
} nesting[] = {
    {MODEL, 7, MAIN_GRAPH},       {MODEL, 25, FUNCTION},      {MAIN_GRAPH, 1, NODE},
    {MAIN_GRAPH, 5, INITIALIZER}, {MAIN_GRAPH, 15, SPARSE},   {GRAPH, 1, NODE},
    {GRAPH, 5, TENSOR},           {GRAPH, 15, SPARSE},        {FUNCTION, 7, NODE},
    {FUNCTION, 11, ATTRIBUTE},    {NODE, 5, ATTRIBUTE},       {ATTRIBUTE, 5, TENSOR},
    {ATTRIBUTE, 6, GRAPH},        {ATTRIBUTE, 10, TENSOR},    {ATTRIBUTE, 11, GRAPH},
    {ATTRIBUTE, 22, SPARSE},      {ATTRIBUTE, 23, SPARSE},    {SPARSE, 1, TENSOR},
    {SPARSE, 2, TENSOR},          {MAIN_GRAPH, 12, OUTPUT},   {GRAPH, 12, OUTPUT},
    {OUTPUT, 1, OUTPUT_NAME},     {FUNCTION, 5, OUTPUT_NAME},
};

// Of a TensorProto.
enum { FLOAT_DATA = 4, INT32_DATA = 5, RAW_DATA = 9, DOUBLE_DATA = 10, EXTERNAL_DATA = 13 };

typedef struct {
    Model *model;
    ModelChanges changes;
    Pieces data;
    size_t data_bytes;
    Table read_values; // by name, in any scope
    Strings dropped_values;
} Writer;

static void put_number(Pieces *out, uint64_t number) {
    enum { LONGEST = 10 };
    uint8_t *bytes = allocate(LONGEST, 1);
    size_t count = 0;
    for (; number >= 128; number >>= 7)
        bytes[count++] = (uint8_t)(number | 128);
    bytes[count++] = (uint8_t)number;
    PUSH(*out, (Bytes){bytes, count});
}

static void put_field(Pieces *out, uint64_t id, Pieces contents) {
    size_t length = 0;
    FOR_EACH (piece, contents)
        length += piece.count;
    put_number(out, id << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    put_number(out, length);
    FOR_EACH (piece, contents)
        PUSH(*out, piece);
}

static void put_bytes(Pieces *out, uint64_t id, Bytes bytes) {
    put_field(out, id, (Pieces){&bytes, 1, 1});
}

// Neighbouring fields stay one piece.
static void copy_bytes(Pieces *out, const uint8_t *from, const uint8_t *to) {
    if (out->count && LAST(*out).at + LAST(*out).count == from)
        LAST(*out).count += (size_t)(to - from);
    else
        PUSH(*out, (Bytes){from, (size_t)(to - from)});
}

static void put_entry(Pieces *out, const char *key, const char *value) {
    Pieces entry = {0};
    put_bytes(&entry, 1, bytes_of(key));
    put_bytes(&entry, 2, bytes_of(value));
    put_field(out, EXTERNAL_DATA, entry);
}

// A large tensor starts on a page, so that a runtime can map it.
static void put_external(Writer *writer, Pieces *out, Bytes bytes) {
    enum { PAGE = 4096, LINE = 64, LARGE = 1 << 20 };
    static const uint8_t zeros[PAGE];
    size_t start = (size_t)round_up((int64_t)writer->data_bytes, bytes.count < LARGE ? LINE : PAGE);
    PUSH(writer->data, (Bytes){zeros, start - writer->data_bytes});
    PUSH(writer->data, bytes);
    writer->data_bytes = start + bytes.count;
    put_entry(out, "location", writer->changes.data_name);
    put_entry(out, "offset", format("%zu", start));
    put_entry(out, "length", format("%zu", bytes.count));
}

// Returns no pieces if the tensor stays as it is.
static Pieces rewrite_tensor(Writer *writer, Bytes message, Kind kind) {
    const Onnx__TensorProto *proto = unpack(&onnx__tensor_proto__descriptor, message);
    const Bytes *values = kind == INITIALIZER
                              ? table_get_named(&writer->changes.values, or_empty(proto->name))
                              : NULL;
    Pieces out = {0};
    if (!values && !is_external(proto))
        return out;
    bool is_written = false;
    while (message.count) {
        const uint8_t *start = message.at;
        uint64_t id;
        take_field(&message, &id);
        if (id != FLOAT_DATA && id != INT32_DATA && id != RAW_DATA && id != DOUBLE_DATA &&
            id != EXTERNAL_DATA) {
            copy_bytes(&out, start, message.at);
            continue;
        }
        if (!is_written && is_external(proto))
            put_external(writer, &out, values ? *values : external_bytes(writer->model, proto));
        else if (!is_written) // packed floats are their own bytes, but 16-bit ones are not
            put_bytes(&out,
                      proto->n_float_data    ? FLOAT_DATA
                      : proto->n_double_data ? DOUBLE_DATA
                                             : RAW_DATA,
                      *values);
        is_written = true;
    }
    return out;
}

static const char *field_text(Bytes field) {
    return format("%.*s", (int)field.count, (const char *)field.at);
}

static void note_read(Writer *writer, const char *name) {
    table_set_named(&writer->read_values, name, name);
}

static bool is_standard(const char *domain) {
    return !*or_empty(domain) || same_text(domain, "ai.onnx");
}

// Whether a field of a node serves only its training mode. `position` counts the fields of its id.
static bool is_for_training(Writer *writer, const Onnx__NodeProto *node, uint64_t id,
                            int position) {
    enum { INPUT = 1, RESULT = 2, SETTING = 5, DROPOUT_MODE = 2 };
    const char *type = is_standard(node->domain) ? or_empty(node->op_type) : "";
    if (id == INPUT) {
        note_read(writer, node->input[position]);
        return same_text(type, "Dropout") && position == DROPOUT_MODE;
    }
    if (!same_text(type, "BatchNormalization"))
        return false;
    if (id == RESULT && position)
        PUSH(writer->dropped_values, node->output[position]);
    return id == SETTING ? same_text(or_empty(node->attribute[position]->name), "training_mode")
                         : id == RESULT && position;
}

static Kind inner_kind(Kind outer, uint64_t id) {
    for (int i = 0; i < COUNT_OF(nesting); i++)
        if (nesting[i].outer == outer && nesting[i].field == id)
            return nesting[i].inner;
    return OTHER;
}

// Returns no pieces if the message stays as it is.
static Pieces rewrite_message(Writer *writer, Bytes message, Kind kind, int depth) {
    enum { DEEPEST = 256, NODE_FIELDS = 6 };
    if (kind == TENSOR || kind == INITIALIZER)
        return rewrite_tensor(writer, message, kind);
    if (kind == OUTPUT_NAME) {
        note_read(writer, field_text(message));
        return (Pieces){0};
    }
    if (depth > DEEPEST)
        unsupported("the model's subgraphs are nested too deep");
    Pieces out = {0};
    bool has_changed = kind == MODEL;
    const Onnx__NodeProto *node = kind == NODE && writer->changes.ends_training
                                      ? unpack(&onnx__node_proto__descriptor, message)
                                      : NULL;
    int positions[NODE_FIELDS] = {0};
    while (message.count) {
        const uint8_t *start = message.at;
        uint64_t id;
        Bytes field = take_field(&message, &id);
        if (node && id < NODE_FIELDS && is_for_training(writer, node, id, positions[id]++)) {
            has_changed = true;
            continue;
        }
        Kind inner = inner_kind(kind, id);
        Pieces changed = inner ? rewrite_message(writer, field, inner, depth + 1) : (Pieces){0};
        if (changed.count)
            put_field(&out, id, changed);
        else
            copy_bytes(&out, start, message.at);
        has_changed = has_changed || changed.count;
    }
    return has_changed ? out : (Pieces){0};
}

RewrittenModel rewrite_model(Model *model, ModelChanges changes) {
    enum { FIRST_WITHOUT_IS_TEST = 7 };
    for (size_t i = 0; changes.ends_training && i < model->proto->n_opset_import; i++)
        if (is_standard(model->proto->opset_import[i]->domain) &&
            model->proto->opset_import[i]->version < FIRST_WITHOUT_IS_TEST)
            unsupported("--for-inference needs a model of opset %d or later",
                        FIRST_WITHOUT_IS_TEST);
    Writer writer = {model, changes};
    Pieces pieces = rewrite_message(&writer, model->file, MODEL, 0);
    FOR_EACH (name, writer.dropped_values)
        if (*name && table_get_named(&writer.read_values, name))
            unsupported("--for-inference: the model reads '%s', which BatchNormalization computes "
                        "only in training mode",
                        name);
    return (RewrittenModel){pieces, writer.data};
}
