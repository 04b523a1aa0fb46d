#include "compiler/passes/access.h"

#include "compiler/ir/polynomial.h"
#include "compiler/ir/profiles.h"

#include <math.h>

bool reads_only_constants(Expr *e) {
    Exprs loads = parts_of(e, OP_LOAD);
    FOR_EACH (part, loads)
        if (!part->tensor->is_constant)
            return false;
    return !(e->flags & (HAS_ACCUMULATOR | HAS_SYMBOL | HAS_INPUT_DIM));
}

Expr *selector_of(Expr *e) {
    Exprs variables = e->flags & HAS_SYMBOL ? parts_of(e, OP_VARIABLE) : (Exprs){0};
    FOR_EACH (variable, variables)
        if (variable->variable->is_selector)
            return variable;
    return NULL;
}

bool reads_only_weights(Expr *e) {
    Expr *selector = selector_of(e);
    return reads_only_constants(selector ? replace(e, selector, integer(0)) : e);
}

Exprs loads_besides_numbers(Expr *e) {
    Exprs all = parts_of(e, OP_LOAD);
    Exprs loads = {0};
    FOR_EACH (part, all)
        if (!weights_are_hidden() || !part->tensor->is_constant || static_count(part->tensor) != 1)
            PUSH(loads, part);
    return loads;
}

bool widens_factor(const Node *node) {
    Exprs loads = parts_of(node->factor, OP_LOAD);
    FOR_EACH (part, loads)
        if (type_bits(part->type) < 32)
            return true;
    return false;
}

bool has_packed_factor(const Node *node) {
    Exprs loads = node->kind == NODE_CONTRACT ? parts_of(node->factor, OP_LOAD) : (Exprs){0};
    FOR_EACH (part, loads)
        if (part->tensor->layout.is_packed)
            return true;
    return false;
}

Expr *widened_load(const Expr *operand, Type type) {
    Expr *source = operand->op == OP_CAST ? operand->args[0] : NULL;
    return source && source->op == OP_LOAD && source->type == type ? source : NULL;
}

int64_t planned_extent(Expr *extent) {
    enum { SMALL_BATCH = 8 }; // a batch that is left open is not always 1
    int64_t typical = MAX(typical_value(extent), 1);
    return typical > 1 || assumed_profile() ? typical : MAX(1, MIN(extent->hi, SMALL_BATCH));
}

bool has_vectors(Type type) {
    return type_carrier(type) == TYPE_F32 || fits_int32(type);
}

static Expr *variable_of(Expr *e, int axis) {
    Expr *found = NULL;
    Exprs variables = uses_axis(e, axis) ? parts_of(e, OP_VARIABLE) : (Exprs){0};
    FOR_EACH (variable, variables) {
        if (uses_axis(variable, axis) && found)
            return NULL;
        found = uses_axis(variable, axis) ? variable : found;
    }
    return found;
}

Expr *step_along(Expr *index, int axis) {
    Expr *variable = variable_of(index, axis);
    return variable ? stride_of(index, variable) : uses_axis(index, axis) ? NULL : integer(0);
}

double typical_stride(const Expr *load, int position, Expr *extent) {
    int64_t last = MAX(typical_value(extent), 2) - 1;
    if (!uses_axis(load, position))
        return 0;
    AxisValues at;
    for (int i = 0; i < COUNT_OF(at.at); i++)
        at.at[i] = integer(0);
    Expr *offset = tensor_offset(load->tensor, load_index(load));
    double first = (double)typical_value(substitute(offset, &at));
    at.at[position] = integer(last);
    return fabs((double)typical_value(substitute(offset, &at)) - first) / (double)last;
}

double least_stride(Expr *e, int position, Expr *extent) {
    double least = INFINITY;
    Exprs loads = parts_of(e, OP_LOAD);
    FOR_EACH (part, loads)
        if (uses_axis(part, position))
            least = fmin(least, typical_stride(part, position, extent));
    return least;
}

bool loads_vectors_along(Expr *e, int position, Expr *extent, int lanes) {
    if (!has_vectors(e->type) || !is_value(modulo(extent, integer(lanes)), 0))
        return false;
    Exprs loads = parts_of(e, OP_LOAD);
    FOR_EACH (part, loads) {
        if (!uses_axis(part, position))
            continue;
        Expr *offset = tensor_offset(part->tensor, load_index(part));
        Exprs variables = parts_of(offset, OP_VARIABLE);
        FOR_EACH (variable, variables)
            if (uses_axis(variable, position) && stride_of(offset, variable) != integer(1))
                return false;
        if (uses_axis(load_guard(part), position))
            return false;
    }
    return true;
}

Expr *main_load(const Node *node) {
    if (node->kind == NODE_CONTRACT && node->term->op == OP_LOAD)
        return node->term;
    Exprs loads = parts_of(node->term ? node->term : node->value, OP_LOAD);
    Expr *best = NULL;
    double best_score = 0;
    FOR_EACH (part, loads) {
        // Between equals, follow a layout that was chosen, not one that was imposed.
        double score = 2 * __builtin_popcount(part->axes) + !part->tensor->layout.is_fixed;
        if (score > best_score) {
            best = part;
            best_score = score;
        }
    }
    return best;
}

Tensor *copied_by(const Expr *e, Dims shape) {
    bool is_copy = e->op == OP_LOAD && dims_equal(e->tensor->shape, shape) &&
                   e == load(e->tensor, index_over(shape));
    return is_copy ? e->tensor : NULL;
}

Tensor *source_of_copy(const Tensor *copy) {
    const Node *node = copy->producer;
    return node && node->kind == NODE_MAP ? copied_by(node->value, copy->shape) : NULL;
}

int column_axis(const Node *node) {
    for (int axis = result_of(node)->shape.rank - 1; axis >= 0; axis--)
        if (uses_axis(node->factor, axis) && !uses_axis(node->term, axis))
            return axis;
    return -1;
}

bool broadcasts_data(const Node *node, int result_axis) {
    const Expr *source = main_load(node);
    return node->kind == NODE_REDUCE && source && result_axis >= 0 &&
           !uses_axis(source, result_axis) &&
           least_stride(node->term, result_axis, result_of(node)->shape.at[result_axis]) == 1;
}

int contiguous_reduction_axis(const Node *node, int result_axis) {
    enum { SHORTEST = 8 };
    const Expr *source = main_load(node);
    if (!source || broadcasts_data(node, result_axis) ||
        (result_axis >= 0 &&
         typical_stride(source, result_axis, result_of(node)->shape.at[result_axis]) == 1))
        return -1;
    for (int axis = node->extents.rank - 1; axis >= 0; axis--)
        if (planned_extent(node->extents.at[axis]) >= SHORTEST &&
            typical_stride(source, MAX_RANK + axis, node->extents.at[axis]) == 1)
            return MAX_RANK + axis;
    return -1;
}
