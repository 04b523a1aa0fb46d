// Finds quantised and 16-bit operands, however the model spells them, and hands each product to the
// rewrite that suits it. It runs before constants are folded, which would widen them for good.
#include "compiler/passes/quant/narrow_operands.h"

#include "compiler/ir/polynomial.h"

#include <string.h>

static const Node *map_behind(const Expr *e) {
    const Node *producer = e->op == OP_LOAD ? e->tensor->producer : NULL;
    return producer && producer->kind == NODE_MAP && !e->tensor->whole &&
                   e->tensor->storage == STORAGE_WORKSPACE
               ? producer
               : NULL;
}

static bool is_always_in_range(const Expr *access) {
    Dims shape = access->tensor->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (!is_true(within(access->args[axis], shape.at[axis])))
            return false;
    return true;
}

// Padding guards the loads of parameters along with those of the codes, though few need it. And a
// parameter for each channel often has one value for all, as the zero points of weights do.
static Expr *simplify_parameter(Expr *part, void *inside) {
    if (part->op != OP_LOAD)
        return part;
    const Tensor *tensor = part->tensor;
    if (load_guard(part) == inside && is_always_in_range(part))
        part = load(part->tensor, load_index(part));
    if (part->op != OP_LOAD || !has_visible_values(tensor) || !is_true(load_guard(part)))
        return part;
    size_t size = (size_t)type_bytes(tensor->type);
    const char *data = tensor->data;
    return memcmp(data, data + size, (size_t)(static_count(tensor) - 1) * size)
               ? part
               : constant(tensor->type, scalar_read(tensor->type, data, 0));
}

static Expr *parameter(Expr *e, Expr *inside) {
    return rewrite(&(Rewriter){simplify_parameter, inside, HAS_LOAD, {0}}, e);
}

static bool varies_less(const Expr *a, const Expr *b) {
    return a->axes != b->axes && !(a->axes & ~b->axes);
}

static bool peel(Expr *e, Coded *coded, int depth) {
    enum { DEEPEST = 16 };
    Coded inner = *coded;
    Expr *next = NULL;
    if (is_integer(e->type) && type_bits(e->type) <= 16) {
        coded->code = e;
        return true;
    }
    if (map_behind(e) && (!inner.zero || is_true(load_guard(e)))) {
        inner.inside = both(inner.inside, load_guard(e));
        next = substitute_index(map_behind(e)->value, load_index(e));
    } else if (e->op == OP_CAST && (is_float(e->type) || e->type == TYPE_I32) &&
               (is_float(e->type) || !is_float(e->args[0]->type)) && type_bits(e->type) >= 16 &&
               type_bits(e->type) <= 32) {
        next = e->args[0];
    } else if (e->op == OP_SELECT && is_value(e->args[2], 0) && !(e->args[0]->flags & HAS_LOAD) &&
               !inner.zero) {
        inner.inside = both(inner.inside, e->args[0]);
        next = e->args[1];
    } else if (e->op == OP_MUL && e->type == TYPE_F32 && !inner.zero &&
               (!inner.scale || reads_only_weights(inner.scale))) {
        bool is_scale_first = varies_less(e->args[0], e->args[1]);
        Expr *scale = parameter(e->args[!is_scale_first], inner.inside);
        inner.scale = inner.scale ? mul(scale, inner.scale) : scale;
        next = e->args[is_scale_first];
    } else if (e->op == OP_SUB && !is_narrow(e->type) && !inner.zero) {
        inner.zero = parameter(e->args[1], inner.inside);
        next = e->args[0];
    }
    // A 16-bit float's rounding is skipped only where it stands for quantised values.
    if (next && depth < DEEPEST && peel(next, &inner, depth + 1) &&
        (is_integer(inner.code->type) || !is_narrow(e->type))) {
        *coded = inner;
        return true;
    }
    coded->code = e;
    return (e->type == TYPE_F16 || e->type == TYPE_BF16) && !coded->zero && !coded->scale;
}

bool find_codes(Expr *e, Coded *coded) {
    *coded = (Coded){.inside = boolean(true)};
    if ((e->type != TYPE_F32 && e->type != TYPE_I32) || !peel(e, coded, 0))
        return false;
    if (coded->zero && is_value(coded->zero, 0))
        coded->zero = NULL;
    return true;
}

Coded substitute_codes(Coded coded, const AxisValues *values) {
    Expr **parts[] = {&coded.code, &coded.zero, &coded.scale, &coded.inside};
    for (int i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = *parts[i] ? substitute(*parts[i], values) : NULL;
    return coded;
}

Expr *centred_code(Coded coded, Type type) {
    if (!coded.zero)
        return cast(type, coded.code);
    return cast(type, sub(cast(coded.zero->type, coded.code), coded.zero));
}

bool uses_reduction(const Expr *e) {
    return e && e->axes >> MAX_RANK;
}

Expr *stored(const Node *node, Expr *e, int last) {
    if (is_constant(e) || (e->op == OP_LOAD && is_true(load_guard(e)) && last < 0))
        return e;
    Dims shape = {0};
    Dims index = {0};
    AxisValues source = {0};
    Expr *selector = reads_only_weights(e) ? selector_of(e) : NULL;
    if (selector) {
        dims_push(&shape, integer(selector->hi + 1));
        dims_push(&index, selector);
    }
    for (int turn = 0; turn <= 2 * MAX_RANK; turn++) {
        int position = turn < 2 * MAX_RANK ? turn : MAX_RANK + last;
        bool is_last = last >= 0 && position == MAX_RANK + last;
        if (is_last != (turn == 2 * MAX_RANK) || !uses_axis(e, position))
            continue;
        Expr *extent = position < MAX_RANK ? result_of(node)->shape.at[position]
                                           : node->extents.at[position - MAX_RANK];
        source.at[position] = axis_variable(shape.rank, extent);
        dims_push(&shape, extent);
        dims_push(&index, axis_variable(position, extent));
    }
    e = substitute(e, &source);
    Tensor *tensor = map(shape, selector ? replace(e, selector, index_over(shape).at[0]) : e);
    tensor->producer->is_operand_copy = true;
    if (tensor->is_constant)
        make_weight(tensor);
    return load(tensor, index);
}

// The axis of the source along which a reduction axis runs by single steps, if there is just one.
static int axis_behind(const Node *node, const Expr *source, int axis) {
    Expr *k = reduction_over(node->extents).at[axis];
    int found = -1;
    for (int i = 0; i < source->tensor->shape.rank; i++) {
        if (!uses_axis(source->args[i], MAX_RANK + axis))
            continue;
        if (found >= 0 || uses_reduction(sub(source->args[i], k)))
            return -1;
        found = i;
    }
    return found;
}

// Keeps the source's shape, so that a convolution's windows still overlap.
static bool regroup_in_place(Node *node, const Expr *source, Expr *value, Regrouped *regrouped,
                             int group) {
    int axis = regrouped->axis;
    int own = axis_behind(node, source, axis);
    Expr *extent = node->extents.at[axis];
    Expr *padded = times(ceil_divide(extent, integer(group)), group);
    Dims shape = source->tensor->shape;
    // A weight is always laid out row by row.
    if (source->tensor->is_constant)
        return false;
    bool is_whole =
        own >= 0 && shape.at[own] == extent && is_variable(source->args[own], VARIABLE_AXIS);
    if (own < 0 || (padded != extent && !is_whole))
        return false;
    if (padded != extent) {
        shape.at[own] = padded;
        Expr *place = index_over(shape).at[own];
        value =
            choose_guarded(less(place, extent), substitute_axis(value, own, place), like(value, 0));
        node->extents.at[axis] = padded;
        regrouped->old_axes.at[MAX_RANK + axis] = reduction_over(node->extents).at[axis];
        regrouped->exists = less(regrouped->old_axes.at[MAX_RANK + axis], extent);
    }
    Tensor *copy = map(shape, value);
    for (int i = own; i < shape.rank; i++)
        copy->layout.order[i] = i + 1 < shape.rank ? i + 1 : own;
    Dims index = load_index(source);
    index.at[own] = substitute(index.at[own], &regrouped->old_axes);
    regrouped->load = load(copy, index);
    return true;
}

// Writes out each row's whole reduction.
static void regroup_by_rows(Node *node, Expr *value, Regrouped *regrouped, int group) {
    Dims extents = node->extents;
    int first = regrouped->axis < 0 ? 0 : regrouped->axis;
    int stop = regrouped->axis < 0 ? extents.rank : first + 1;
    Dims joined = dims_slice(extents, first, stop);
    Expr *padded = times(ceil_divide(element_count(joined), integer(group)), group);
    node->extents = dims_with(regrouped->axis < 0 ? DIMS(padded) : extents, first, padded);
    Expr *k = reduction_over(node->extents).at[first];
    Dims digits = unflatten_index(k, joined);
    for (int i = 0; i < digits.rank; i++)
        regrouped->old_axes.at[MAX_RANK + first + i] = digits.at[i];
    regrouped->axis = first;
    regrouped->exists = less(k, element_count(joined));
    value =
        choose_guarded(regrouped->exists, substitute(value, &regrouped->old_axes), like(value, 0));
    regrouped->load = stored(node, value, first);
}

Regrouped regroup_data(Node *node, const Expr *source, Expr *value, int axis, int group) {
    Regrouped regrouped = {.exists = boolean(true)};
    for (int i = 0; i < node->extents.rank && !regrouped.load; i++) {
        regrouped.axis = i;
        if (axis < 0 || axis == i)
            regroup_in_place(node, source, value, &regrouped, group);
    }
    if (!regrouped.load) {
        regrouped.axis = axis;
        regroup_by_rows(node, substitute_index(value, load_index(source)), &regrouped, group);
    }
    Tensor *copy = regrouped.load->op == OP_LOAD ? regrouped.load->tensor : NULL;
    if (copy && !copy->is_constant) {
        copy->layout.is_fixed = true;
        copy->producer->is_operand_copy = copy->producer->value->op != OP_LOAD;
    }
    return regrouped;
}

static Expr *read_codes(Expr *part, void *context) {
    (void)context;
    return map_behind(part) && is_operand_copy(part->tensor) ? inline_load(part) : part;
}

static bool narrow_node(Node *node, void *machine) {
    if (!is_compute(node) || !is_kernel(node) || result_of(node)->is_constant)
        return true;
    Coded coded;
    if (node->kind == NODE_MAP) {
        // Each reader of quantised values widens them itself, so that only the codes are stored.
        node->value = rewrite(&(Rewriter){read_codes, NULL, HAS_LOAD, {0}}, node->value);
        if (node->value->op != OP_LOAD && node->value->op != OP_SELECT &&
            node->value->work_depth <= 12 && find_codes(node->value, &coded) &&
            is_integer(coded.code->type) && coded.code->op == OP_LOAD)
            node->is_operand_copy = true;
    } else if (node->kind == NODE_REDUCE) {
        reduce_window_of_codes(node, machine);
    } else {
        choose_factor(node);
        if (!contract_integers(node, machine) && reads_only_weights(node->factor) &&
            node->factor->type == TYPE_F32 && find_codes(node->factor, &coded))
            widen_in_kernel(node, coded);
    }
    return true;
}

void keep_narrow_operands(Graph *graph, const PassSettings *settings) {
    keep_narrow_tables(graph);
    visit_nodes(graph->body, narrow_node, (void *)settings->machine);
    prune(graph);
}
