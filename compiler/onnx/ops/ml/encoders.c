// Operators that look each element up among constant keys, which are numbers or strings.
#include "compiler/onnx/ops/ml/ml.h"
#include "compiler/tensorlib/lookup.h"

// A constant list of either kind.
typedef struct {
    Tensor *numbers; // NULL for strings
    Texts strings;
} Entries;

static int64_t count_of(Entries entries) {
    return entries.numbers ? static_count(entries.numbers) : entries.strings.count;
}

static Entries integer_entries(Integers values) {
    return (Entries){integer_table(TYPE_I64, values)};
}

// The position of the last key that each element of the input matches, or -1.
static Tensor *find_keys(const Call *call, Entries keys) {
    if (!keys.numbers)
        return find_strings(string_input(call, 0), keys.strings);
    Tensor *x = input(call, 0);
    Lookup lookup = make_lookup(keys.numbers);
    return map(x->shape, look_up(&lookup, element(x)));
}

static Tensor *build_one_hot_encoder(Call *call) {
    Entries categories = holds_strings(input_value(call, 0))
                             ? (Entries){.strings = texts_attribute(call, "cats_strings")}
                             : integer_entries(ints_attribute(call, "cats_int64s"));
    if (!count_of(categories))
        fail("the categories are missing, or are not of the input's type");
    Tensor *found = find_keys(call, categories);
    Dims rows = found->shape;
    if (!flag_attribute(call, "zeros", true))
        require_all_eventually(rows, at_most(integer(0), load(found, reduction_over(rows))),
                               boolean(true), "a value is in none of the known categories");
    Dims shape = dims_insert(rows, rows.rank, integer(count_of(categories)));
    Dims i = index_over(shape);
    Expr *category = load(found, dims_slice(i, 0, rows.rank));
    return map(shape, cast(TYPE_F32, equal(category, i.at[rows.rank])));
}

// The keys or the values, in whichever form they are given.
static Entries entries_attribute(const Call *call, const char *side) {
    const char *name = format("%s_tensor", side);
    if (string_tensor_attribute(call, name))
        return (Entries){.strings = read_string_array(string_tensor_attribute(call, name)).texts};
    Tensor *tensor = tensor_attribute(call, name);
    if (tensor)
        return (Entries){literal(tensor->type, DIMS(element_count(tensor->shape)), tensor->data)};
    Integers integers = ints_attribute(call, format("%s_int64s", side));
    Reals reals = floats_attribute(call, format("%s_floats", side));
    Texts strings = texts_attribute(call, format("%s_strings", side));
    if (!integers.count && !reals.count && !strings.count)
        fail("the %s are missing", side);
    return integers.count ? integer_entries(integers)
           : reals.count  ? (Entries){real_table(TYPE_F32, reals)}
                          : (Entries){.strings = strings};
}

// These tables have the default before the values, so that no branch depends on the data.
static Tensor *numbers_after_default(const Call *call, Tensor *values) {
    Type type = values->type;
    Tensor *given = tensor_attribute(call, "default_tensor");
    Expr *fallback = given            ? element_at(reshape(given, NO_DIMS), NO_DIMS)
                     : is_float(type) ? number(type, float_attribute(call, "default_float", -0.0))
                                      : integer(int_attribute(call, "default_int64", -1));
    Dims entries = DIMS(plus(values->shape.at[0], 1));
    Expr *key = plus(index_over(entries).at[0], -1);
    return precomputed(map(entries, choose_guarded(less(key, integer(0)), cast(type, fallback),
                                                   load(values, DIMS(key)))));
}

static StringTensor strings_after_default(const Call *call, Texts values) {
    Texts texts = {0};
    if (find_attribute(call, "default_tensor")) {
        const Onnx__TensorProto *given = string_tensor_attribute(call, "default_tensor");
        texts = given ? read_string_array(given).texts : texts;
        if (texts.count != 1)
            fail("'default_tensor' must hold one string");
    } else {
        PUSH(texts, text_attribute(call, "default_string", "_Unused"));
    }
    FOR_EACH (value, values)
        PUSH(texts, value);
    return string_literal(texts, DIMS(integer(texts.count)));
}

static Tensor *translate(Call *call, Entries keys, Entries values) {
    same_extent(integer(count_of(keys)), integer(count_of(values)),
                "the numbers of keys and of values");
    Tensor *found = find_keys(call, keys);
    Dims entry = DIMS(plus(element(found), 1));
    if (values.numbers)
        return map(found->shape, load(numbers_after_default(call, values.numbers), entry));
    StringTensor table = strings_after_default(call, values.strings);
    table.spans = map(found->shape, load(table.spans, entry));
    return give_strings(call, table);
}

// The input's type tells the direction.
static Tensor *translate_either_way(Call *call, Texts strings, Integers numbers) {
    Entries sides[] = {integer_entries(numbers), {.strings = strings}};
    bool from_strings = holds_strings(input_value(call, 0));
    return translate(call, sides[from_strings], sides[!from_strings]);
}

static Tensor *build_category_mapper(Call *call) {
    return translate_either_way(call, texts_attribute(call, "cats_strings"),
                                ints_attribute(call, "cats_int64s"));
}

static Tensor *build_label_encoder(Call *call) {
    if (call->opset >= 2) {
        Entries keys = entries_attribute(call, "keys");
        return translate(call, keys, entries_attribute(call, "values"));
    }
    Texts classes = texts_attribute(call, "classes_strings");
    Integers positions = {0};
    while (positions.count < classes.count)
        PUSH(positions, positions.count);
    return translate_either_way(call, classes, positions);
}

const Operator encoder_operators[] = {
    {"ai.onnx.ml.CategoryMapper", build_category_mapper},
    {"ai.onnx.ml.LabelEncoder", build_label_encoder},
    {"ai.onnx.ml.OneHotEncoder", build_one_hot_encoder},
    {0},
};
