#include "compiler/onnx/lower/value.h"

#include "compiler/tensorlib/views.h"

#include <string.h>

static Value *new_value(Value description) {
    Value *value = NEW(Value);
    *value = description;
    return value;
}

Value *tensor_value(Tensor *tensor) {
    return new_value((Value){.tensor = tensor});
}

Value *sequence_value(Sequence *sequence) {
    return new_value((Value){.sequence = sequence});
}

Value *string_value(StringTensor strings) {
    return new_value((Value){.tensor = strings.spans, .slab = strings.slab});
}

Value *read_string_initializer(const Onnx__TensorProto *proto) {
    StringArray strings = read_string_array(proto);
    Strings labels = {0};
    int64_t *indices = NEW_ARRAY(int64_t, strings.texts.count + 1);
    bool is_list = strings.shape.rank == 1 && strings.texts.count;
    FOR_EACH (text, strings.texts) {
        indices[text_index] = text_index;
        PUSH(labels, text_of(proto->string_data[text_index]));
        is_list = is_list && strlen(LAST(labels)) == text.count;
    }
    if (!is_list)
        return string_value(string_literal(strings.texts, strings.shape));
    return new_value(
        (Value){.tensor = literal(TYPE_I64, strings.shape, indices), .labels = labels});
}

bool holds_strings(const Value *value) {
    return value->slab || (value->labels.count && value->tensor->type == TYPE_I64);
}

StringTensor strings_of(const Value *value) {
    if (value->slab)
        return (StringTensor){value->tensor, value->slab};
    Texts texts = {0};
    FOR_EACH (label, value->labels)
        PUSH(texts, bytes_of(label));
    StringTensor table = string_literal(texts, DIMS(integer(texts.count)));
    table.spans = map(value->tensor->shape, load(table.spans, DIMS(element(value->tensor))));
    return table;
}

Value *with_elements(const Value *source, Tensor *elements) {
    return new_value((Value){.tensor = elements, .labels = source->labels, .slab = source->slab});
}

Value *optional_value(const Value *content, Tensor *present) {
    if (present && content->slab)
        unsupported("an optional of strings is not supported");
    return new_value(
        (Value){content->tensor, content->sequence, present, content->labels, content->slab});
}

// Stands in for the tensor of an empty optional.
static Tensor *placeholder(Type type, Pattern pattern) {
    for (int axis = 0; axis < pattern.rank; axis++)
        pattern.at[axis] = pattern.at[axis] ? pattern.at[axis] : integer(0);
    return map(pattern.rank < 0 ? DIMS(integer(0)) : pattern, number(type, 0));
}

Value *empty_optional(Type type, bool is_sequence) {
    Value *content = is_sequence ? sequence_value(listed_sequence(type, (Tensors){0}))
                                 : tensor_value(placeholder(type, (Pattern){.rank = NO_SHAPES}));
    return optional_value(content, scalar_tensor(boolean(false)));
}

Expr *is_present(const Value *value) {
    return value->present ? element_at(value->present, NO_DIMS) : boolean(true);
}

Value *optional_content(const Value *value) {
    require(is_present(value), "the optional is empty");
    return optional_value(value, NULL);
}

void append_ports(Ports *ports, const char *name, const Value *value) {
    if (value->present)
        PUSH(*ports, (Port){name, ROLE_PRESENT, value->present, {0}});
    if (value->slab) {
        PackedStrings packed = pack_strings(strings_of(value));
        PUSH(*ports, (Port){name, ROLE_BYTES, packed.bytes, {0}});
        PUSH(*ports, (Port){name, ROLE_ENDS, packed.ends, {0}});
        return;
    }
    if (value->tensor) {
        PUSH(*ports, (Port){name, ROLE_TENSOR, value->tensor, value->labels});
        return;
    }
    Tensors parts = sequence_parts(value->sequence, (Pattern){.rank = MIXED_RANKS});
    PUSH(*ports, (Port){name, ROLE_ELEMENTS, parts.at[0], {0}});
    PUSH(*ports, (Port){name, ROLE_SHAPES, parts.at[1], {0}});
}

DeclaredType read_declared_type(const Onnx__TypeProto *type) {
    if (!type)
        fail("the type is missing");
    bool is_optional = type->optional_type;
    if (is_optional)
        type = unpack_field(&onnx__type_proto__descriptor, type->optional_type->elem_type);
    bool is_sequence = type->sequence_type;
    if (is_sequence)
        type = unpack_field(&onnx__type_proto__descriptor, type->sequence_type->elem_type);
    if (!type->tensor_type)
        unsupported("only tensors, sequences of tensors and optionals of those are supported; pass "
                    "a map's values, or a sparse tensor, as a dense tensor");
    return (DeclaredType){is_optional, is_sequence, type->tensor_type};
}

Form form_of(const Value *value) {
    bool is_optional = value->present;
    if (value->sequence)
        return (Form){value->sequence->type, is_optional, true, sequence_pattern(value->sequence)};
    return (Form){value->tensor->type,
                  is_optional,
                  false,
                  is_false(is_present(value)) ? (Pattern){.rank = NO_SHAPES} : value->tensor->shape,
                  value->labels,
                  holds_strings(value)};
}

static bool has_slab(Form form) {
    return form.is_strings && !form.labels.count;
}

static bool same_labels(Strings a, Strings b) {
    for (int i = 0; i < MIN(a.count, b.count); i++)
        if (!same_text(a.at[i], b.at[i]))
            return false;
    return a.count == b.count;
}

static const char *form_text(Form form) {
    return format("a %s of %s", form.is_sequence ? "sequence" : "tensor",
                  form.is_strings ? "strings" : type_name(form.type));
}

Form join_forms(Form a, Form b) {
    if (a.type != b.type || a.is_sequence != b.is_sequence || a.is_strings != b.is_strings)
        fail("a value is both %s and %s", form_text(a), form_text(b));
    return (Form){a.type,
                  a.is_optional || b.is_optional,
                  a.is_sequence,
                  join_patterns(a.pattern, b.pattern),
                  same_labels(a.labels, b.labels) ? a.labels : (Strings){0},
                  a.is_strings};
}

bool same_form(Form a, Form b) {
    return a.is_optional == b.is_optional && has_slab(a) == has_slab(b) &&
           a.pattern.rank == b.pattern.rank && (!a.is_sequence || dims_equal(a.pattern, b.pattern));
}

bool mixes_ranks(Form form) {
    return !form.is_sequence && form.pattern.rank == MIXED_RANKS;
}

void take_apart(const Value *value, Form form, Tensors *parts) {
    if (form.is_optional)
        PUSH(*parts, scalar_tensor(is_present(value)));
    if (form.is_sequence) {
        Tensors own = sequence_parts(value->sequence, form.pattern);
        FOR_EACH (part, own)
            PUSH(*parts, part);
    } else if (has_slab(form)) {
        StringTensor strings = strings_of(value);
        PUSH(*parts, strings.spans);
        PUSH(*parts, strings.slab->bytes);
    } else if (form.pattern.rank != NO_SHAPES) {
        PUSH(*parts,
             is_false(is_present(value)) ? placeholder(form.type, form.pattern) : value->tensor);
    }
}

Value *put_together(Form form, Tensor ***parts) {
    Tensor *present = form.is_optional ? *(*parts)++ : NULL;
    if (!form.is_sequence && form.pattern.rank == NO_SHAPES)
        return empty_optional(form.type, false);
    if (!form.is_sequence) {
        Value content = {.tensor = *(*parts)++, .labels = form.labels};
        content.slab = has_slab(form) ? new_slab(*(*parts)++) : NULL;
        return optional_value(&content, present);
    }
    Sequence *sequence = sequence_from_parts(form.type, form.pattern, *parts);
    *parts += sequence_part_count(form.pattern);
    return optional_value(sequence_value(sequence), present);
}
