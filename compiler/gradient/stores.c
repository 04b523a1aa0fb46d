// Stores, and the nodes that compute them: a map, a reduction, a contraction or a scatter.
#include "compiler/gradient/stores.h"

#include "compiler/tensorlib/views.h"

Expr *add_counter(Store *store, Expr *extent) {
    if (is_value(extent, 1))
        return integer(0);
    Expr *counter = new_variable((Variable){.kind = VARIABLE_FIXED,
                                            .type = TYPE_I64,
                                            .name = "counter",
                                            .hi = MAX(extent->hi, 2) - 1,
                                            .most = plus(extent, -1)});
    // Copies of a store share its list.
    store->counters.capacity = store->counters.count;
    PUSH(store->counters, counter);
    return counter;
}

Expr *counter_extent(const Expr *counter) {
    return plus(counter->variable->most, 1);
}

void remove_counter(Store *store, const Expr *counter) {
    Exprs others = {0};
    FOR_EACH (other, store->counters)
        if (other != counter)
            PUSH(others, other);
    store->counters = others;
}

Store store_through(const Expr *load, Dims shape, Dims extents, Expr *value, Expr *factor) {
    Store store = {load->tensor, .index = load_index(load)};
    AxisValues counters = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        counters.at[axis] = add_counter(&store, shape.at[axis]);
    for (int axis = 0; axis < extents.rank; axis++)
        counters.at[MAX_RANK + axis] = add_counter(&store, extents.at[axis]);
    for (int axis = 0; axis < store.index.rank; axis++)
        store.index.at[axis] = substitute(store.index.at[axis], &counters);
    store.guard = substitute(load_guard(load), &counters);
    store.value = substitute(value, &counters);
    store.factor = factor ? substitute(factor, &counters) : NULL;
    return store;
}

Exprs store_exprs(const Store *store) {
    Exprs found = {0};
    for (int axis = 0; axis < store->index.rank; axis++)
        PUSH(found, store->index.at[axis]);
    PUSH(found, store->guard);
    PUSH(found, store->value);
    if (store->factor)
        PUSH(found, store->factor);
    return found;
}

void rewrite_store(Store *store, Rewriter *rewriter) {
    for (int axis = 0; axis < store->index.rank; axis++)
        store->index.at[axis] = rewrite(rewriter, store->index.at[axis]);
    store->guard = rewrite(rewriter, store->guard);
    store->value = rewrite(rewriter, store->value);
    store->factor = store->factor ? rewrite(rewriter, store->factor) : NULL;
}

void replace_in_store(Store *store, Expr *old, Expr *replacement) {
    Rewriter rewriter = {.wanted = old->flags};
    table_set(&rewriter.done, old, replacement);
    rewrite_store(store, &rewriter);
}

Exprs index_counters(const Store *store) {
    Exprs used = {0};
    Table seen = {0};
    for (int axis = 0; axis < store->index.rank; axis++)
        FOR_EACH (counter, store->counters)
            if (expr_contains(store->index.at[axis], counter) && table_add(&seen, counter))
                PUSH(used, counter);
    return used;
}

// The sum of `term` over `extents`, which may be none.
static Tensor *shared_sum(Table *built, Dims shape, Dims extents, Expr *term) {
    if (!extents.rank && term->op == OP_LOAD && term == element(term->tensor) &&
        dims_equal(shape, term->tensor->shape))
        return term->tensor;
    Tensor *known = table_get(built, term);
    if (known && dims_equal(known->shape, shape) && dims_equal(known->producer->extents, extents))
        return known;
    Tensor *sum = extents.rank ? reduce(OP_ADD, shape, extents, term) : map(shape, term);
    table_set(built, term, sum);
    return sum;
}

Tensor *shared_map(Table *built, Dims shape, Expr *value) {
    return shared_sum(built, shape, NO_DIMS, value);
}

static bool is_summed(const Expr *e) {
    return e->axes >> MAX_RANK;
}

// Moves the factors that the sum does not change to `outside`, and returns the rest. A norm's
// scale, shift and statistics then all need the same two sums.
static Expr *without_invariants(Expr *term, Expr **outside) {
    if (term->op == OP_NEGATE) {
        *outside = negate(*outside);
        return without_invariants(term->args[0], outside);
    }
    if (term->op == OP_DIV && !is_summed(term->args[1])) {
        *outside = divide(*outside, term->args[1]);
        return without_invariants(term->args[0], outside);
    }
    if (!is_summed(term)) {
        *outside = mul(*outside, term);
        return like(term, 1);
    }
    if (term->op != OP_MUL || term->args[0] == term->args[1])
        return term;
    Expr *left = without_invariants(term->args[0], outside);
    return mul(left, without_invariants(term->args[1], outside));
}

// Axes of extent 1 are left out of the sum itself, so that equal sums of two ranks are one.
static Expr *squeezed_sum(Table *built, Dims shape, Dims extents, Expr *term) {
    Dims kept = {0};
    Dims place = {0};
    Dims index = index_over(shape);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (is_value(shape.at[axis], 1))
            continue;
        dims_push(&place, index.at[axis]);
        index.at[axis] = axis_variable(kept.rank, shape.at[axis]);
        dims_push(&kept, shape.at[axis]);
    }
    return load(shared_sum(built, kept, extents, substitute_index(term, index)), place);
}

static bool is_plain_load(const Expr *e) {
    return e && e->op == OP_LOAD && is_true(load_guard(e));
}

// A product of loads, one of which has the guard, is zero without a choice.
static Expr *only_if(Expr *guard, Expr *term) {
    bool is_product =
        term->op == OP_MUL && term->args[0]->op == OP_LOAD && term->args[1]->op == OP_LOAD;
    if (is_product && (load_guard(term->args[0]) == guard || load_guard(term->args[1]) == guard))
        return term;
    return choose(guard, term, like(term, 0));
}

// The (axis + constant) % stride that tells which taps of a strided window reach an element.
static Expr *phase_in(Expr *term, Expr **axis) {
    enum { LARGEST_STRIDE = 4 };
    Exprs remainders = parts_of(term, OP_MOD);
    FOR_EACH (phase, remainders) {
        Expr *place = phase->args[0];
        *axis = place->op == OP_ADD && is_constant(place->args[1]) ? place->args[0] : place;
        if (is_variable(*axis, VARIABLE_AXIS) && !is_summed(*axis) && is_constant(phase->args[1]) &&
            phase->args[1]->lo > 1 && phase->args[1]->lo <= LARGEST_STRIDE)
            return phase;
    }
    return NULL;
}

// A short sum written out for each phase, which leaves only the taps that exist. A tile then takes
// one element of each phase, and they share their loads.
static Expr *sum_by_phases(Expr *term, Dims extents, int most_axes) {
    Expr *axis;
    Expr *phase = most_axes ? phase_in(term, &axis) : NULL;
    Exprs options = {0};
    for (int64_t rest = 0; phase && rest < phase->args[1]->lo; rest++) {
        Expr *known = replace(term, phase, replace(phase, axis, integer(rest)));
        PUSH(options, sum_by_phases(known, extents, most_axes - 1));
    }
    if (phase)
        return pick(modulo(axis, phase->args[1]), options);
    Expr *total = like(term, 0);
    for (int64_t step = 0; step < element_count(extents)->lo; step++) {
        Dims tap = unflatten_index(integer(step), extents);
        AxisValues at = {0};
        for (int i = 0; i < tap.rank; i++)
            at.at[MAX_RANK + i] = tap.at[i];
        Expr *next = substitute(term, &at);
        total = is_value(total, 0) ? next : is_value(next, 0) ? total : add(total, next);
    }
    return total;
}

// The size of a group, if `operand` needs only the group of each place along the axis; or NULL.
static Expr *group_size(Expr *operand, Dims shape, int axis) {
    Exprs quotients = parts_of(operand, OP_DIV);
    FOR_EACH (group, quotients)
        if (group->args[0] == index_over(shape).at[axis] && is_constant(group->args[1]) &&
            is_value(modulo(shape.at[axis], group->args[1]), 0) &&
            !uses_axis(replace(operand, group, integer(0)), axis))
            return group->args[1];
    return NULL;
}

// A product needs an axis that only its factor uses, so a convolution's groups get their own.
static Tensor *product_by_groups(Dims shape, Dims extents, Expr *value, Expr *factor) {
    for (int axis = 0; axis < shape.rank && shape.rank < MAX_RANK; axis++) {
        Expr *size = uses_axis(factor, axis) ? group_size(value, shape, axis) : NULL;
        if (!size)
            continue;
        Dims split = dims_insert(dims_with(shape, axis, size), axis, divide(shape.at[axis], size));
        Dims i = index_over(split);
        i = dims_with(dims_remove(i, axis), axis, add(mul(i.at[axis], size), i.at[axis + 1]));
        return reshape(
            contract(split, extents, substitute_index(value, i), substitute_index(factor, i)),
            shape);
    }
    return contract(shape, extents, value, factor);
}

Tensor *sum_over_counters(Table *built, Store store, Dims shape) {
    enum { MOST_TAPS = 9, MOST_AXES = 2 }; // of a sum that is written out
    Dims extents = {0};
    Rewriter axes = {.wanted = HAS_COUNTER};
    FOR_EACH (counter, store.counters) {
        dims_push(&extents, counter_extent(counter));
        table_set(&axes.done, counter, reduction_over(extents).at[counter_index]);
    }
    store.index = NO_DIMS;
    rewrite_store(&store, &axes);
    if (extents.rank && is_true(store.guard) && is_plain_load(store.value) &&
        is_plain_load(store.factor))
        return product_by_groups(shape, extents, store.value, store.factor);
    Expr *term = store.factor ? mul(store.value, store.factor) : store.value;
    Expr *zero = like(term, 0);
    if (!extents.rank)
        return shared_map(built, shape, choose(store.guard, term, zero));
    Expr *outside = like(term, 1);
    term = is_true(store.guard) ? without_invariants(term, &outside) : only_if(store.guard, term);
    Expr *axis;
    if (dims_are_static(extents) && typical_count(extents) <= MOST_TAPS && phase_in(term, &axis))
        return shared_map(built, shape, mul(sum_by_phases(term, extents, MOST_AXES), outside));
    return shared_map(built, shape, mul(squeezed_sum(built, shape, extents, term), outside));
}

// Makes axes of the counters, and returns their extents.
static Dims turn_into_axes(Store *store, Exprs counters) {
    Dims shape = {0};
    Rewriter axes = {.wanted = HAS_COUNTER};
    FOR_EACH (counter, counters) {
        dims_push(&shape, counter_extent(counter));
        table_set(&axes.done, counter, index_over(shape).at[counter_index]);
        remove_counter(store, counter);
    }
    rewrite_store(store, &axes);
    return shape;
}

Tensor *sum_over_others(Table *built, Store store, Exprs kept) {
    Dims shape = turn_into_axes(&store, kept);
    return sum_over_counters(built, store, shape);
}

Tensor *scatter_store(Table *built, Store store, Tensor *initial) {
    Dims shape = turn_into_axes(&store, index_counters(&store));
    unsigned ordered = (1U << shape.rank) - 1;
    Expr *room = integer(1);
    for (int axis = 0; axis < store.index.rank; axis++) {
        Expr **at = &store.index.at[axis];
        Expr *extent = initial->shape.at[axis];
        // Where the guard is false, the index may be anything. Zero is then added to some element.
        if (!is_true(store.guard) && !is_true(within(*at, extent))) {
            *at = clamp(*at, integer(0), plus(extent, -1));
            room = minimum(room, extent);
        }
        if (is_variable(*at, VARIABLE_AXIS))
            ordered &= ~(*at)->axes;
    }
    // An empty target has no such element.
    if (!is_value(room, 1))
        dims_push(&shape, room);
    return scatter_updates(OP_ADD, initial, store.index, sum_over_counters(built, store, shape),
                           ordered);
}
