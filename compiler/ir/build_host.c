// The primitives that bring values to the host: sizes, conditions and checks.
#include "compiler/ir/build.h"
#include "compiler/ir/evaluate.h"
#include "compiler/ir/polynomial.h"
#include "compiler/support/text.h"

#include <stdarg.h>
#include <stdio.h>

typedef struct {
    Rewriter rewriter;
    int open_depth; // of all the expressions that are being looked through, since that recurses
} Lookout;

static Expr *look_through_load(Expr *part, void *context) {
    Lookout *lookout = context;
    enum { SMALL = 64, DEEPEST = 200, MOST_OPEN_DEPTH = 4000 };
    if (part->op != OP_LOAD)
        return part;
    Tensor *tensor = part->tensor;
    bool is_small = element_count(tensor->shape)->hi <= SMALL;
    const Node *producer = tensor->producer;
    if (producer && producer->kind == NODE_MAP && !tensor->data && !tensor->derivative &&
        (is_small || !is_float(tensor->type) || tensor->is_constant) &&
        lookout->open_depth < MOST_OPEN_DEPTH) {
        Expr *inlined = inline_load(part);
        lookout->open_depth += inlined->depth;
        Expr *value = rewrite(&lookout->rewriter, inlined);
        lookout->open_depth -= inlined->depth;
        if (value->depth < DEEPEST)
            return value;
    }
    if (dims_are_static(load_index(part)) && is_quick_to_evaluate(tensor)) {
        tensor_data(tensor);
        return load_if(load_guard(part), tensor, load_index(part));
    }
    return part;
}

static Expr *look_through(Expr *e) {
    static const char keys[2];
    Lookout *lookout = session_singleton(&keys[weights_are_hidden()], sizeof(Lookout));
    *lookout = (Lookout){
        {look_through_load, lookout, HAS_LOAD, lookout->rewriter.done, .makes_sizes = true}, 0};
    return rewrite(&lookout->rewriter, e);
}

Expr *element_at(Tensor *tensor, Dims index) {
    return look_through(load(tensor, index));
}

Expr *as_structure(Expr *e) {
    bool was_hidden = hide_weights(false);
    Expr *known = look_through(e);
    hide_weights(was_hidden);
    return was_hidden && known->flags & HAS_LOAD ? look_through(e) : known;
}

static Expr *recall(const Expr *key) {
    for (const Region *region = cursor()->region; region; region = region->outer)
        if (table_get(&region->host_values, key))
            return table_get(&region->host_values, key);
    return NULL;
}

static Expr *bind(Expr *symbol, Expr *value) {
    Node *node = append_node(NODE_DIM);
    node->dim.symbol = symbol;
    node->dim.value = value;
    return symbol;
}

static Expr *bind_value(Expr *source) {
    Variable description = {.kind = VARIABLE_SYMBOL,
                            .type = source->type,
                            .name = "value",
                            .is_data = true,
                            .typical = 1};
    return bind(new_variable(description), source);
}

Expr *read_on_host(Tensor *scalar) {
    return bind_value(load(scalar, NO_DIMS));
}

static Expr *bind_load(Expr *part, void *context) {
    (void)context;
    if (part->op != OP_LOAD)
        return part;
    Expr *symbol = recall(part);
    if (!symbol) {
        // The host can only copy an element; anything more is a job for a kernel.
        bool is_plain =
            is_true(load_guard(part)) && !is_narrow(part->type) && part->type != TYPE_BOOL;
        Type type = part->type == TYPE_BOOL ? TYPE_U8 : type_carrier(part->type);
        Expr *source = is_plain ? part : load(fresh_copy(map(NO_DIMS, cast(type, part))), NO_DIMS);
        symbol = cast(part->type, bind_value(source));
        table_set(&cursor()->region->host_values, part, symbol);
    }
    return symbol;
}

Expr *on_host(Expr *value) {
    ASSERT(!(value->flags & HAS_COUNTER));
    return rewrite(&(Rewriter){bind_load, NULL, HAS_LOAD, {0}}, as_structure(value));
}

Expr *new_extent(Expr *most) {
    int64_t hi = most ? MIN(MAX(most->hi, 1), MAX_EXTENT) : MAX_EXTENT;
    return new_variable((Variable){
        .kind = VARIABLE_SYMBOL, .type = TYPE_I64, .name = "size", .hi = hi, .most = most});
}

Expr *named_size(Expr *value, Expr *most) {
    Variable size = {.kind = VARIABLE_SYMBOL,
                     .type = TYPE_I64,
                     .name = "size",
                     .lo = MAX(value->lo, 0),
                     .hi = MAX(value->hi, 1),
                     .most = most,
                     .meaning = value,
                     .typical = MAX(typical_value(value), 1)};
    return bind(new_variable(size), value);
}

Expr *as_extent(Expr *value, Expr *most) {
    value = on_host(cast(TYPE_I64, value));
    require(at_most(integer(0), value), "a size is negative");
    if (!(value->flags & HAS_DATA))
        return value;
    if (most)
        require(at_most(value, most), "a size is larger than its operands allow");
    require(at_most(value, integer(MAX_EXTENT)), "a size is larger than %d", MAX_EXTENT);
    Expr *extent = recall(value);
    if (!extent) {
        bool is_bounded = value->hi < MAX_EXTENT / 1024;
        extent = bind(new_extent(most ? most : is_bounded ? integer(value->hi) : NULL), value);
        table_set(&cursor()->region->host_values, value, extent);
    }
    return extent;
}

Expr *as_selector(Expr *value, int64_t count) {
    value = on_host(cast(TYPE_I64, value));
    require(within(value, integer(count)), "a position is out of range");
    if (count == 1)
        return integer(0);
    Variable selector = {.kind = VARIABLE_SYMBOL,
                         .type = TYPE_I64,
                         .name = "selected",
                         .hi = count - 1,
                         .is_selector = true};
    return bind(new_variable(selector), value);
}

void require(Expr *condition, const char *format, ...) {
    condition = on_host(condition);
    if (is_true(condition) || recall(condition))
        return;
    enum { LONGEST = 512 };
    char *message = allocate(LONGEST, 1);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, LONGEST, format, arguments);
    va_end(arguments);
    if (is_false(condition))
        fail("%s", message);
    Node *node = append_node(NODE_CHECK);
    node->check.condition = condition;
    node->check.message = message;
    table_set(&cursor()->region->host_values, condition, condition);
}

void require_all(Dims extents, Expr *condition, const char *message) {
    if (is_value(element_count(extents), 0) || is_true(look_through(condition)))
        return;
    const char *label = cursor()->label;
    cursor()->label = "check";
    Tensor *holds = reduce(OP_MIN, NO_DIMS, extents, cast(TYPE_U8, condition));
    require(cast(TYPE_BOOL, load(holds, NO_DIMS)), "%s", message);
    cursor()->label = label;
}

static Node *add_check_of_data(Expr *condition, const char *message) {
    Node *node = append_node(NODE_CHECK);
    node->check.condition = condition;
    node->check.message = message;
    node->check.blames_data = true;
    return node;
}

static bool reads_run_time_data(Expr *e) {
    Exprs loads = parts_of(look_through(e), OP_LOAD);
    FOR_EACH (part, loads)
        if (!part->tensor->is_constant)
            return true;
    return false;
}

void require_all_eventually(Dims extents, Expr *condition, Expr *is_safe, const char *message) {
    if (is_value(element_count(extents), 0) || !reads_run_time_data(condition)) {
        require_all(extents, condition, message);
        return;
    }
    const char *label = cursor()->label;
    cursor()->label = "check";
    Tensor *holds = fresh_copy(reduce(OP_MIN, NO_DIMS, extents, cast(TYPE_U8, condition)));
    add_check_of_data(cast(TYPE_BOOL, read_on_host(holds)), message)->check.may_wait = is_safe;
    cursor()->label = label;
}

// The least and the largest value over the extents, if the value is constant or moves by even
// steps, as a range does.
static bool find_extremes(Dims extents, Expr *value, Expr *extremes[2]) {
    if (value->flags & HAS_LOAD) {
        if (reads_run_time_data(value) || value->flags & (HAS_INPUT_DIM | HAS_SYMBOL) ||
            !dims_are_static(extents))
            return false;
        for (int i = 0; i < 2; i++)
            extremes[i] =
                as_structure(load(reduce(i ? OP_MAX : OP_MIN, NO_DIMS, extents, value), NO_DIMS));
        return is_constant(extremes[0]) && is_constant(extremes[1]);
    }
    Dims k = reduction_over(extents);
    AxisValues corners[2] = {0};
    for (int axis = 0; axis < k.rank; axis++) {
        const Expr *stride = is_constant(k.at[axis]) ? integer(0) : stride_of(value, k.at[axis]);
        if (!stride || stride->axes || (stride->lo < 0 && stride->hi > 0))
            return false;
        corners[stride->lo < 0].at[MAX_RANK + axis] = integer(0);
        corners[stride->lo >= 0].at[MAX_RANK + axis] = plus(extents.at[axis], -1);
    }
    for (int i = 0; i < 2; i++)
        extremes[i] = substitute(value, &corners[i]);
    return !(value->flags & HAS_WRAP);
}

bool require_range_on_host(Dims extents, Expr *value, Expr *least, Expr *stop,
                           const char *message) {
    Expr *count = element_count(extents);
    Expr *condition = both(at_most(least, value), less(value, stop));
    if (is_value(count, 0) || is_true(look_through(condition)))
        return true;
    if (is_constant(count) && count->lo <= MAX_RANK) {
        if (reads_run_time_data(value))
            return false;
        require_all(extents, condition, message); // which unrolls so few
        return true;
    }
    Expr *extremes[2];
    if (!find_extremes(extents, look_through(value), extremes))
        return false;
    condition = either(at_most(count, integer(0)),
                       both(at_most(least, extremes[0]), less(extremes[1], stop)));
    if (is_false(condition))
        fail("%s", message);
    if (!is_true(condition))
        add_check_of_data(condition, message);
    return true;
}

bool is_at_least_a_margin(Expr *size) {
    enum { MOST_TRIED = 256 }; // of the latest, so that the time stays linear
    for (const Region *region = cursor()->region; region; region = region->outer)
        for (int i = MAX(region->margins.count - MOST_TRIED, 0); i < region->margins.count; i++)
            if (sub(size, region->margins.at[i])->lo >= 0)
                return true;
    return false;
}

void note_margin(Expr *margin) {
    if (margin->lo < 0 && !is_at_least_a_margin(margin))
        PUSH(cursor()->region->margins, margin);
}

static int complexity(const Expr *extent) {
    return is_constant(extent) ? 0 : 1 + extent->depth + (extent->flags & HAS_SYMBOL ? 100 : 0);
}

Expr *same_extent(Expr *a, Expr *b, const char *what) {
    if (a != b)
        require(equal(a, b), "%s must agree, but are %s and %s", what, expr_text(a), expr_text(b));
    return complexity(b) < complexity(a) ? b : a;
}
