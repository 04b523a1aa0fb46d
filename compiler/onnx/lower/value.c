#include "compiler/onnx/lower/value.h"

#include "compiler/tensorlib/views.h"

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

Value *read_strings(const Onnx__TensorProto *proto) {
    Strings labels = {0};
    int64_t *indices = NEW_ARRAY(int64_t, proto->n_string_data + 1);
    for (size_t i = 0; i < proto->n_string_data; i++) {
        indices[i] = (int64_t)i;
        PUSH(labels, text_of(proto->string_data[i]));
    }
    if (proto->n_dims != 1 || proto->dims[0] != labels.count || !labels.count)
        unsupported("strings are supported only as a list of class labels; keep other text in the "
                    "calling program, and give the model numbers");
    Value *value = tensor_value(literal(TYPE_I64, DIMS(integer(labels.count)), indices));
    value->labels = labels;
    return value;
}

bool holds_strings(const Value *value) {
    return value->labels.count && value->tensor->type == TYPE_I64;
}

Value *optional_value(const Value *content, Tensor *present) {
    return new_value((Value){content->tensor, content->sequence, present, content->labels});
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
    return (Form){value->tensor->type, is_optional, false,
                  is_false(is_present(value)) ? (Pattern){.rank = NO_SHAPES}
                                              : value->tensor->shape};
}

static const char *form_text(Form form) {
    return format("a %s of %s", form.is_sequence ? "sequence" : "tensor", type_name(form.type));
}

Form join_forms(Form a, Form b) {
    if (a.type != b.type || a.is_sequence != b.is_sequence)
        fail("a value is both %s and %s", form_text(a), form_text(b));
    return (Form){a.type, a.is_optional || b.is_optional, a.is_sequence,
                  join_patterns(a.pattern, b.pattern)};
}

bool same_form(Form a, Form b) {
    return a.is_optional == b.is_optional && a.pattern.rank == b.pattern.rank &&
           (!a.is_sequence || dims_equal(a.pattern, b.pattern));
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
    } else if (form.pattern.rank != NO_SHAPES) {
        PUSH(*parts,
             is_false(is_present(value)) ? placeholder(form.type, form.pattern) : value->tensor);
    }
}

Value *put_together(Form form, Tensor ***parts) {
    Tensor *present = form.is_optional ? *(*parts)++ : NULL;
    if (!form.is_sequence)
        return form.pattern.rank == NO_SHAPES ? empty_optional(form.type, false)
                                              : optional_value(tensor_value(*(*parts)++), present);
    Sequence *sequence = sequence_from_parts(form.type, form.pattern, *parts);
    *parts += sequence_part_count(form.pattern);
    return optional_value(sequence_value(sequence), present);
}
