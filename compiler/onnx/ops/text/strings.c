// Operators that make one string or one truth of each string.
#include "compiler/onnx/ops/common.h"
#include "compiler/tensorlib/matching.h"

static Tensor *build_string_concat(Call *call) {
    StringTensor parts[2];
    for (int i = 0; i < 2; i++)
        parts[i] = string_input(call, i);
    Dims shape = broadcast_shapes(parts[0].spans->shape, parts[1].spans->shape);
    Dims at[2];
    Expr *length = integer(0);
    for (int i = 0; i < 2; i++) {
        at[i] = broadcast_index(parts[i].spans->shape, shape, index_over(shape));
        length = add(length, span_length(load(parts[i].spans, at[i])));
    }
    Writer writer = begin_strings(shape, length);
    for (int i = 0; i < 2; i++)
        put_span(&writer, read_span(writer.code, parts[i], at[i]));
    return give_strings(call, end_strings(&writer));
}

static Tensor *build_regex_full_match(Call *call) {
    required_attribute(call, "pattern");
    return full_matches(string_input(call, 0), text_attribute(call, "pattern", ""));
}

const Operator string_operators[] = {
    {"RegexFullMatch", build_regex_full_match, .note = "no Unicode scripts"},
    {"StringConcat", build_string_concat},
    {0},
};
