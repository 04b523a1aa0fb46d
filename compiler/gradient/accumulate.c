// Adds up the gradient of each tensor from its readers' stores.
//
// A store is computed at once and added to a running sum, so that what it reads can be freed. The
// exception is a store to a slice, which would cost as much as the whole tensor. Those wait as
// patches, and the ones that turn out to be neighbours are joined into one.
#include "compiler/gradient/sweep.h"

// `values` has the axes of `size` that are not 1.
typedef struct {
    Dims origin, size;
    Tensor *values;
} Patch;

typedef LIST(Patch) Patches;

typedef struct {
    Tensor *total;
    Patches patches;
    bool is_dense; // some reader is known to have used every element
} Sum;

static Sum *sum_for(Sweep *sweep, Tensor *target) {
    if (!table_get(&sweep->sums, target)) {
        table_set(&sweep->sums, target, NEW(Sum));
        PUSH(sweep->reached, target);
    }
    return table_get(&sweep->sums, target);
}

static Tensor *added(Sweep *sweep, Tensor *a, Tensor *b) {
    return a ? shared_map(&sweep->built, a->shape, add(element(a), element(b))) : b;
}

static void compute_store(Sweep *sweep, Store store) {
    if (store.target->id < sweep->mark) {
        PUSH(sweep->deferred, store);
        return;
    }
    Tensor *target = store.target;
    Sum *sum = sum_for(sweep, target);
    if (invert_store(&store)) {
        sum->is_dense |= !store.is_masked;
        sum->total =
            added(sweep, sum->total, sum_over_counters(&sweep->built, store, target->shape));
    } else {
        sum->total =
            scatter_store(&sweep->built, store, sum->total ? sum->total : zero_gradient(target));
    }
}

// Whether each axis of the index is an offset, plus at most one counter of its own.
static bool find_patch(const Store *store, Patch *patch) {
    Exprs counters = index_counters(store);
    int used = 0;
    for (int axis = 0; axis < store->index.rank; axis++) {
        Expr *at = store->index.at[axis];
        Expr *counter =
            at->flags & HAS_COUNTER && used < counters.count ? counters.at[used++] : NULL;
        dims_push(&patch->origin, counter ? sub(at, counter) : at);
        dims_push(&patch->size, counter ? counter_extent(counter) : integer(1));
        if (patch->origin.at[axis]->flags & (HAS_COUNTER | HAS_LOAD))
            return false;
    }
    return is_true(store->guard) && !dims_equal(patch->size, store->target->shape);
}

void add_store(Sweep *sweep, Store store) {
    FOR_EACH (counter, store.counters)
        if (is_value(counter_extent(counter), 0))
            return;
    Patch patch = {0};
    if (!is_active(sweep, store.target))
        return;
    if (!find_patch(&store, &patch)) {
        compute_store(sweep, store);
        return;
    }
    patch.values = sum_over_others(&sweep->built, store, index_counters(&store));
    Patches *patches = &sum_for(sweep, store.target)->patches;
    FOR_EACH (other, *patches) {
        if (dims_equal(other.origin, patch.origin) && dims_equal(other.size, patch.size)) {
            patches->at[other_index].values = added(sweep, other.values, patch.values);
            return;
        }
    }
    PUSH(*patches, patch);
}

void add_gradient(Sweep *sweep, Tensor *target, Tensor *gradient) {
    Dims i = index_over(target->shape);
    if (!tensor_is_empty(target))
        add_store(sweep, store_through(load(target, i), target->shape, NO_DIMS,
                                       cast(type_carrier(target->type), load(gradient, i)), NULL));
}

static Dims without_ones(Dims dims, Dims size) {
    Dims kept = {0};
    for (int axis = 0; axis < size.rank; axis++)
        if (!is_value(size.at[axis], 1))
            dims_push(&kept, dims.at[axis]);
    return kept;
}

static bool follows(const Patch *first, const Patch *second, int axis) {
    return second->origin.at[axis] == add(first->origin.at[axis], first->size.at[axis]) &&
           dims_equal(dims_remove(first->origin, axis), dims_remove(second->origin, axis)) &&
           dims_equal(dims_remove(first->size, axis), dims_remove(second->size, axis));
}

// A recurrent cell adds two tensors gate by gate. Their gradients are then one.
static Tensor *shared_concat(Sweep *sweep, Tensors parts, int axis) {
    Exprs key = {0};
    FOR_EACH (part, parts)
        PUSH(key, element(part));
    PUSH(key, integer(axis));
    const Expr *name = intrinsic("concat", parts.at[0]->type, key);
    if (!table_get(&sweep->built, name))
        table_set(&sweep->built, name, concat(parts, axis));
    return table_get(&sweep->built, name);
}

static Patch join_run(Sweep *sweep, Patches run, int axis) {
    Patch joined = run.at[0];
    joined.size.at[axis] =
        sub(add(LAST(run).origin.at[axis], LAST(run).size.at[axis]), joined.origin.at[axis]);
    Dims long_axes = dims_with(joined.size, axis, integer(2));
    Tensors parts = {0};
    FOR_EACH (patch, run)
        PUSH(parts, reshape(patch.values, without_ones(patch.size, long_axes)));
    Dims before = dims_slice(joined.size, 0, axis);
    joined.values = reshape(shared_concat(sweep, parts, without_ones(before, before).rank),
                            without_ones(joined.size, joined.size));
    return joined;
}

// Takes out of `patches` one that lies just before or after `patch`.
static bool take_neighbour(Patches *patches, Patch *patch, int axis, bool is_after) {
    for (int i = patches->count - 1; i >= 0; i--) {
        if (is_after ? follows(patch, &patches->at[i], axis)
                     : follows(&patches->at[i], patch, axis)) {
            *patch = patches->at[i];
            patches->at[i] = patches->at[--patches->count];
            return true;
        }
    }
    return false;
}

static Patches join_neighbours(Sweep *sweep, Patches patches, int axis) {
    Patches joined = {0};
    while (patches.count) {
        Patch start = patches.at[--patches.count];
        Patches before = {0};
        Patches run = {0};
        for (Patch patch = start; take_neighbour(&patches, &patch, axis, false);)
            PUSH(before, patch);
        while (before.count)
            PUSH(run, before.at[--before.count]);
        do
            PUSH(run, start);
        while (take_neighbour(&patches, &start, axis, true));
        PUSH(joined, run.count > 1 ? join_run(sweep, run, axis) : run.at[0]);
    }
    return joined;
}

static void compute_patches(Sweep *sweep, Tensor *target, Sum *sum) {
    Patches patches = sum->patches;
    sum->patches = (Patches){0};
    for (int axis = target->shape.rank - 1; axis >= 0 && patches.count > 1; axis--)
        patches = join_neighbours(sweep, patches, axis);
    FOR_EACH (patch, patches) {
        Dims i = index_over(patch.size);
        Expr *value = load(patch.values, without_ones(i, patch.size));
        for (int axis = 0; axis < i.rank; axis++)
            i.at[axis] = add(i.at[axis], patch.origin.at[axis]);
        Store store = store_through(load(target, i), patch.size, NO_DIMS, value, NULL);
        store.is_masked = !dims_equal(patch.size, target->shape);
        compute_store(sweep, store);
    }
}

Tensor *gradient_of(Sweep *sweep, Tensor *tensor) {
    Sum *sum = table_get(&sweep->sums, tensor);
    if (sum)
        compute_patches(sweep, tensor, sum);
    return sum ? sum->total : NULL;
}

bool has_masked_gradient(const Sweep *sweep, const Tensor *tensor) {
    return !((const Sum *)table_get(&sweep->sums, tensor))->is_dense;
}

void finish_deferred(Sweep *sweep) {
    FOR_EACH (tensor, sweep->reached)
        if (tensor->id < sweep->mark)
            gradient_of(sweep, tensor);
}
