// A node's attributes, each checked against the type that its builder asks for.
#include "compiler/onnx/lower/strict.h"

#include <inttypes.h>

// As AttributeProto numbers them.
typedef enum {
    UNTYPED,
    FLOAT,
    INT,
    STRING,
    TENSOR,
    GRAPH,
    FLOATS,
    INTS,
    STRINGS,
    SPARSE_TENSOR = 11,
    TYPE = 13,
    KINDS
} Kind;

static const char *kind_name(int kind) {
    static const char *const names[KINDS] = {[FLOAT] = "a float",
                                             [INT] = "an integer",
                                             [STRING] = "a string",
                                             [TENSOR] = "a tensor",
                                             [GRAPH] = "a graph",
                                             [FLOATS] = "a list of floats",
                                             [INTS] = "a list of integers",
                                             [STRINGS] = "a list of strings",
                                             [SPARSE_TENSOR] = "a sparse tensor",
                                             [TYPE] = "a type"};
    return kind >= 0 && kind < KINDS && names[kind] ? names[kind] : "of another type";
}

// The field that holds the value decides, since the oldest files state no type. A writer may leave
// out a field whose value is zero or empty.
static int kind_of(const Onnx__AttributeProto *it) {
    const bool is_given[KINDS] = {
        [FLOAT] = it->has_f, [INT] = it->has_i,         [STRING] = it->has_s,
        [TENSOR] = it->t,    [GRAPH] = it->has_g,       [FLOATS] = it->n_floats,
        [INTS] = it->n_ints, [STRINGS] = it->n_strings, [SPARSE_TENSOR] = it->sparse_tensor,
        [TYPE] = it->tp};
    if (it->type > UNTYPED && it->type < KINDS && is_given[it->type])
        return it->type;
    for (int kind = 0; kind < KINDS; kind++)
        if (is_given[kind])
            return kind;
    return it->type >= FLOATS && it->type <= STRINGS ? UNTYPED : it->type;
}

static const Onnx__AttributeProto *search(Onnx__AttributeProto **attributes, size_t count,
                                          const char *name) {
    for (size_t i = 0; i < count; i++)
        if (same_text(or_empty(attributes[i]->name), name))
            return attributes[i];
    return NULL;
}

const Onnx__AttributeProto *find_attribute(const Call *call, const char *name) {
    const Onnx__AttributeProto *found =
        search(call->node->attribute, call->node->n_attribute, name);
    if (found)
        note_attribute_read(call, found);
    if (found && *or_empty(found->ref_attr_name))
        found =
            call->scope->caller ? find_attribute(call->scope->caller, found->ref_attr_name) : NULL;
    if (!found && call->function)
        found = search(call->function->attribute_proto, call->function->n_attribute_proto, name);
    return found;
}

void ignore_attributes(const Call *call, const char *names) {
    Strings each = split(names, " ");
    FOR_EACH (name, each)
        find_attribute(call, name);
}

const Onnx__AttributeProto *required_attribute(const Call *call, const char *name) {
    const Onnx__AttributeProto *found = find_attribute(call, name);
    if (!found)
        fail("the attribute '%s' is missing", name);
    return found;
}

// An empty list may stand for one of any type, since Python cannot tell which is meant.
static const Onnx__AttributeProto *typed_attribute(const Call *call, const char *name, Kind kind) {
    const Onnx__AttributeProto *found = find_attribute(call, name);
    if (!found || kind_of(found) == (int)kind)
        return found;
    if (kind_of(found) == UNTYPED && (kind >= FLOATS || found->type == UNTYPED) && kind != TENSOR)
        return found;
    unsupported("the attribute '%s' must be %s, but is %s", name, kind_name((int)kind),
                kind_name(kind_of(found) ? kind_of(found) : found->type));
}

int64_t int_attribute(const Call *call, const char *name, int64_t fallback) {
    const Onnx__AttributeProto *found = typed_attribute(call, name, INT);
    return found ? found->i : fallback;
}

int64_t required_int(const Call *call, const char *name) {
    required_attribute(call, name);
    return int_attribute(call, name, 0);
}

bool flag_attribute(const Call *call, const char *name, bool fallback) {
    int64_t value = int_attribute(call, name, fallback);
    if (value != 0 && value != 1)
        unsupported("the attribute '%s' must be 0 or 1, not %" PRId64, name, value);
    return value;
}

double float_attribute(const Call *call, const char *name, double fallback) {
    const Onnx__AttributeProto *found = find_attribute(call, name);
    if (found && kind_of(found) == INT)
        return (double)found->i;
    return found ? typed_attribute(call, name, FLOAT)->f : fallback;
}

const char *string_attribute(const Call *call, const char *name, const char *fallback) {
    const Onnx__AttributeProto *found = typed_attribute(call, name, STRING);
    return found ? text_of(found->s) : fallback;
}

Integers ints_attribute(const Call *call, const char *name) {
    const Onnx__AttributeProto *found = typed_attribute(call, name, INTS);
    Integers values = {0};
    for (size_t i = 0; found && i < found->n_ints; i++)
        PUSH(values, found->ints[i]);
    return values;
}

Reals floats_attribute(const Call *call, const char *name) {
    const Onnx__AttributeProto *found = typed_attribute(call, name, FLOATS);
    Reals values = {0};
    for (size_t i = 0; found && i < found->n_floats; i++)
        PUSH(values, found->floats[i]);
    return values;
}

Strings strings_attribute(const Call *call, const char *name) {
    const Onnx__AttributeProto *found = typed_attribute(call, name, STRINGS);
    Strings values = {0};
    for (size_t i = 0; found && i < found->n_strings; i++)
        PUSH(values, text_of(found->strings[i]));
    return values;
}

Bytes text_attribute(const Call *call, const char *name, const char *fallback) {
    const Onnx__AttributeProto *found = typed_attribute(call, name, STRING);
    return found ? (Bytes){found->s.data, found->s.len} : bytes_of(fallback);
}

Texts texts_attribute(const Call *call, const char *name) {
    const Onnx__AttributeProto *found = typed_attribute(call, name, STRINGS);
    Texts values = {0};
    for (size_t i = 0; found && i < found->n_strings; i++)
        PUSH(values, (Bytes){found->strings[i].data, found->strings[i].len});
    return values;
}

const Onnx__TensorProto *string_tensor_attribute(const Call *call, const char *name) {
    const Onnx__AttributeProto *found = find_attribute(call, name);
    return found && found->t && found->t->data_type == ONNX_STRING ? found->t : NULL;
}

Tensor *tensor_attribute(const Call *call, const char *name) {
    const Onnx__AttributeProto *found = find_attribute(call, name);
    if (found && found->sparse_tensor)
        return read_sparse_tensor(call->scope->model, found->sparse_tensor);
    if (found && !typed_attribute(call, name, TENSOR)->t)
        fail("the attribute '%s' holds no tensor", name);
    return found ? read_tensor(call->scope->model, found->t) : NULL;
}

Type type_attribute(const Call *call, const char *name, Type fallback) {
    int64_t code = int_attribute(call, name, 0);
    return type_from_number(code ? code : fallback);
}

int choice_attribute(const Call *call, const char *name, const char *const *choices) {
    const char *value = string_attribute(call, name, choices[0]);
    Strings known = {0};
    for (int i = 0; choices[i]; i++) {
        if (same_text(choices[i], value))
            return i;
        PUSH(known, choices[i]);
    }
    unsupported("'%s' is not a known value of the attribute '%s', which may be: %s", value, name,
                join(known, ", "));
}

Expr *size_attribute(const Call *call, const char *name) {
    int64_t size = required_int(call, name);
    if (size < 1 || size > MAX_EXTENT)
        fail("'%s' must be between 1 and %d", name, MAX_EXTENT);
    return integer(size);
}

int axis_attribute(const Call *call, const char *name, int64_t fallback, int rank) {
    return normalize_axis(int_attribute(call, name, fallback), rank);
}
