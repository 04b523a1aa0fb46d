// An operator is a table row and a builder that makes primitives from index expressions. It never
// prints, and never sees a target.
#pragma once

#include "compiler/onnx/lower/lower.h"
#include "compiler/onnx/lower/signature.h"
#include "compiler/support/text.h"
#include "compiler/tensorlib/views.h"

// Returns the first output, or NULL if it has set that itself.
typedef Tensor *Builder(Call *call);

// One element of an elementwise operator, from the elements of its inputs (NULL where absent).
typedef Expr *Formula(const Call *call, Expr **x);

typedef struct {
    const char *name; // with its domain, unless that is the standard one
    Builder *build;
    int variant;      // for a builder that serves several rows
    Formula *formula; // for `elementwise`
    const char *note; // a limit, for the manual's table
} Operator;

// One node being lowered.
struct Call {
    Scope *scope;
    const Onnx__NodeProto *node;
    const Operator *row;
    const Signature *signature;          // NULL if the operator has none
    const Onnx__FunctionProto *function; // instead of a row
    int opset;                           // of the operator's domain
    Values inputs, outputs;              // NULL where absent
};

typedef LIST(const Operator *) Operators;

const Operator *find_operator(const char *name);
Operators all_operators(void);

// Each family's table ends with an empty row.
// clang-format off
#define OPERATOR_FAMILIES(X)                                                                       \
    X(attention) X(cast) X(control) X(convolution) X(detection) X(einsum) X(elementwise)           \
    X(feature) X(gather) X(generate) X(linear) X(loss) X(ml) X(ngram) X(normalize) X(pad) X(pool)  \
    X(qlinear) X(quantize) X(quantized_product) X(random) X(rearrange) X(recurrent) X(reduction)   \
    X(resize) X(sample) X(scatter) X(sequence) X(shape) X(signal) X(slice) X(sort) X(svm)          \
    X(training) X(tree) X(linear_attention) X(experimental) X(gguf) X(pack) X(gradient)            \
    X(activation) X(block_quantized) X(delta_net) X(expert) X(fused_norm) X(fused_product)         \
    X(group_query) X(multi_head) X(rotary) X(synonym) X(crop) X(sparse_attention) X(encoder)       \
    X(string) X(string_normalizer) X(token) X(murmur)
// clang-format on

#define X(family) extern const Operator family##_operators[];
OPERATOR_FAMILIES(X)
#undef X

// An operator without a signature is refused if its builder leaves an attribute or an input unread.
// These accept those that have no effect, always or on this node. `names` are separated by spaces.
void ignore_attributes(const Call *call, const char *names);
void ignore_input(const Call *call, int position);

// ---- Inputs and outputs

Value *input_value(const Call *call, int position);
Tensor *input(const Call *call, int position);
Tensor *optional_input(const Call *call, int position); // NULL if absent
Tensor *input_of_rank(const Call *call, int position, int least, int most);
StringTensor string_input(const Call *call, int position);
const Sequence *sequence_input(const Call *call, int position);

// The one element of an input, or `fallback` if that is not NULL and the input is absent.
Expr *scalar_input(const Call *call, int position, Expr *fallback);

// The elements of a short tensor, on the host, whether they are known now or at run time. If its
// length is open, the node is lowered for each length up to 6.
Exprs host_elements(Tensor *tensor);

// For an input that is a list of open length, where the builder knows more: the one length that
// fits, or the longest. They leave any other input alone.
void fix_length(Call *call, int position, int length);
void fork_on_length(Call *call, int position, int most);

// An input that lists sizes, as a shape.
Dims extents_input(const Call *call, int position);

// Requires a shape. `what` is a plural, for the message.
void expect_shape(const Tensor *tensor, Dims shape, const char *what);

// Integers that were an attribute before opset `since` and are an input from then on. Returns
// whether they are given.
bool integer_list(const Call *call, const char *attribute, int position, int since, Exprs *list);

bool wants_output(const Call *call, int position);
void set_output(Call *call, int position, Tensor *tensor);
Tensor *give_strings(Call *call, StringTensor strings); // as output 0, and returns NULL
void set_output_value(Call *call, int position, Value *value);

// ---- Attributes. Lists are empty and pointers NULL when absent.

typedef LIST(double) Reals;

const Onnx__AttributeProto *find_attribute(const Call *call, const char *name);
const Onnx__AttributeProto *required_attribute(const Call *call, const char *name);
int64_t int_attribute(const Call *call, const char *name, int64_t fallback);
int64_t required_int(const Call *call, const char *name);
bool flag_attribute(const Call *call, const char *name, bool fallback); // only 0 or 1
double float_attribute(const Call *call, const char *name, double fallback);
const char *string_attribute(const Call *call, const char *name, const char *fallback);
Integers ints_attribute(const Call *call, const char *name);
Reals floats_attribute(const Call *call, const char *name);
Strings strings_attribute(const Call *call, const char *name);
Bytes text_attribute(const Call *call, const char *name, const char *fallback); // with any bytes
Texts texts_attribute(const Call *call, const char *name);
const Onnx__TensorProto *string_tensor_attribute(const Call *call, const char *name); // or NULL
Tensor *tensor_attribute(const Call *call, const char *name);
Type type_attribute(const Call *call, const char *name, Type fallback);
Expr *size_attribute(const Call *call, const char *name); // required, and positive

// A string attribute's position among `choices`, which end with NULL; by default the first.
int choice_attribute(const Call *call, const char *name, const char *const *choices);

int axis_attribute(const Call *call, const char *name, int64_t fallback, int rank);
