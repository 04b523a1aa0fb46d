// What an ONNX name stands for. The graph knows only tensors, so other values are made of them.
#pragma once

#include "compiler/onnx/lower/sequence.h"
#include "compiler/onnx/read/model.h"

typedef struct {
    Tensor *tensor;     // either this
    Sequence *sequence; // or this
    Tensor *present;    // only for an optional: a bool scalar
    Strings labels;     // of a map, the keys along the last axis; of named classes, the table
    Slab *slab;         // of other strings, into which `tensor` holds spans
} Value;

typedef LIST(Value *) Values;

Value *tensor_value(Tensor *tensor);
Value *sequence_value(Sequence *sequence);

// Strings that are picked from one constant list, as a classifier's named classes are, stay int64
// indices into `labels`, and an output gives them so. All others are spans.
Value *string_value(StringTensor strings);
Value *read_string_initializer(const Onnx__TensorProto *proto);
bool holds_strings(const Value *value);
StringTensor strings_of(const Value *value);

// A value of the same kind, whose elements are moved from those of `source->tensor`.
Value *with_elements(const Value *source, Tensor *elements);

Value *optional_value(const Value *content, Tensor *present);
Value *empty_optional(Type type, bool is_sequence);
Expr *is_present(const Value *value);        // true unless it is an empty optional
Value *optional_content(const Value *value); // it is an error if there is none

// Appends one port for each tensor of the value, in the order that the generated API promises: an
// optional's flag, then a tensor, or a sequence's slab and its table of shapes, or the bytes and
// the ends of strings.
void append_ports(Ports *ports, const char *name, const Value *value);

// The types that dnnc has: a tensor, perhaps in a sequence, perhaps in an optional.
typedef struct {
    bool is_optional, is_sequence;
    const Onnx__TypeProto__Tensor *tensor;
} DeclaredType;

DeclaredType read_declared_type(const Onnx__TypeProto *type);

// How values are taken apart into tensors, to pass through a branch or a loop.
typedef struct {
    Type type;
    bool is_optional, is_sequence;
    Pattern pattern; // of the tensor, or of the sequence's elements
    Strings labels;
    bool is_strings; // they pass with their slab, unless they have labels
} Form;

Form form_of(const Value *value);
Form join_forms(Form a, Form b);
bool same_form(Form a, Form b); // a tensor's extents do not count

// No one form can hold tensors of two ranks.
bool mixes_ranks(Form form);

// `form` must cover the value's own.
void take_apart(const Value *value, Form form, Tensors *parts);

// Moves `*parts` past the tensors that it uses.
Value *put_together(Form form, Tensor ***parts);
