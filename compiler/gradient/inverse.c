// Turns a store inside out: from where each value goes, to which values each element gets.
//
// Each axis of the target gives an equation between the store's counters and that axis. Divisions
// are removed first, which leaves linear equations. Each is then split into digits, or solved for
// one counter. What is left to sum over is nothing for a view, the repeats for a broadcast, and the
// taps that can reach an element for a window.
#include "compiler/gradient/stores.h"
#include "compiler/ir/bounds.h"
#include "compiler/ir/polynomial.h"

typedef struct {
    Expr *left;  // has the counters
    Expr *right; // has the target's axes
    Expr *count; // `right` lies in [0, count); NULL if that is not known
} Equation;

typedef struct {
    Store store;
    LIST(Equation) equations;
    Expr *inside; // whether the solved counters are in their ranges
} Solver;

static void solve_as(Solver *solver, Expr *counter, Expr *value) {
    remove_counter(&solver->store, counter);
    replace_in_store(&solver->store, counter, value);
    solver->inside = replace(solver->inside, counter, value);
    FOR_EACH (it, solver->equations)
        solver->equations.at[it_index].left = replace(it.left, counter, value);
}

static void demand(Solver *solver, Expr *condition) {
    solver->inside = both(solver->inside, condition);
}

static Exprs counters_in(const Solver *solver, Expr *e) {
    Exprs found = {0};
    FOR_EACH (counter, solver->store.counters)
        if (expr_contains(e, counter))
            PUSH(found, counter);
    return found;
}

static bool is_linear(const Solver *solver, Expr *e) {
    Exprs counters = counters_in(solver, e);
    FOR_EACH (counter, counters) {
        const Expr *stride = stride_of(e, counter);
        if (!stride || stride->flags & HAS_COUNTER)
            return false;
    }
    return !(e->flags & HAS_LOAD);
}

// ---- Making the equations linear

// Writes counter + offset as quotient * divisor + remainder.
static void split_counter(Solver *solver, Expr *counter, Expr *divisor, Expr *offset) {
    Expr *extent = counter_extent(counter);
    bool is_even = is_value(offset, 0) && is_value(modulo(extent, divisor), 0);
    Expr *quotient =
        add_counter(&solver->store,
                    is_even ? divide(extent, divisor) : ceil_divide(add(extent, offset), divisor));
    Expr *value = sub(add(mul(quotient, divisor), add_counter(&solver->store, divisor)), offset);
    if (!is_even)
        demand(solver, within(value, extent));
    solve_as(solver, counter, value);
}

static bool remove_division(Solver *solver, Expr *e, Op op) {
    Exprs divisions = parts_of(e, op);
    FOR_EACH (division, divisions) {
        Expr *divisor = division->args[1];
        Exprs counters = counters_in(solver, division->args[0]);
        if (counters.count != 1 || divisor->lo < 0 || divisor->flags & (HAS_COUNTER | HAS_DATA) ||
            division->args[0]->type != TYPE_I64)
            continue;
        Expr *offset = sub(division->args[0], counters.at[0]);
        if (offset->flags & (HAS_COUNTER | HAS_LOAD))
            continue;
        split_counter(solver, counters.at[0], divisor, modulo(offset, divisor));
        return true;
    }
    return false;
}

// An axis that is broadcast or not, as the run decides, is read at counter * (0 or 1). That is the
// sum of two counters, of which one has the extent 1.
static bool remove_open_broadcast(Solver *solver, Equation *equation) {
    Exprs counters = counters_in(solver, equation->left);
    Expr *stride = counters.count == 1 ? stride_of(equation->left, counters.at[0]) : NULL;
    if (!stride || stride->op != OP_CAST || stride->args[0]->type != TYPE_BOOL ||
        stride->flags & (HAS_COUNTER | HAS_LOAD) || equation->left != mul(stride, counters.at[0]))
        return false;
    Expr *extent = counter_extent(counters.at[0]);
    Expr *kept = add_counter(&solver->store, choose(stride->args[0], extent, integer(1)));
    Expr *summed = add_counter(&solver->store, choose(stride->args[0], integer(1), extent));
    equation->left = kept;
    solve_as(solver, counters.at[0], add(kept, summed));
    return true;
}

// A reshape's divisions cancel when the axes that it split are taken together.
static void state_equations(Solver *solver) {
    Dims shape = solver->store.target->shape;
    Dims index = solver->store.index;
    for (int from = 0, to = 1; from < shape.rank; from = to++) {
        for (int end = to; end <= shape.rank; end++) {
            if (is_linear(solver, flatten_index(dims_slice(index, from, end),
                                                dims_slice(shape, from, end)))) {
                to = end;
                break;
            }
        }
        Dims run = dims_slice(shape, from, to);
        Expr *left = flatten_index(dims_slice(index, from, to), run);
        if (!is_value(element_count(run), 1) || is_linear(solver, left))
            PUSH(solver->equations,
                 (Equation){left, flatten_index(dims_slice(index_over(shape), from, to), run),
                            element_count(run)});
    }
}

static bool make_linear(Solver *solver) {
    int splits_left = 2 * MAX_RANK;
    for (int i = 0; i < solver->equations.count; i++) {
        Equation *it = &solver->equations.at[i];
        remove_open_broadcast(solver, it);
        while (!is_linear(solver, it->left))
            if (it->left->flags & HAS_LOAD || !splits_left-- ||
                !(remove_division(solver, it->left, OP_DIV) ||
                  remove_division(solver, it->left, OP_MOD)))
                return false;
    }
    return true;
}

// ---- Solving them. `left` is a sum of counters, each times its stride.

// If the terms that `base` does not divide stay below it, they and the others are two digits.
static bool split_digits(Solver *solver, Equation it, Exprs counters, Expr *base) {
    if (is_value(base, 1) || base->lo < 0)
        return false;
    Expr *high = integer(0);
    Expr *low = integer(0);
    FOR_EACH (counter, counters) {
        Expr *stride = stride_of(it.left, counter);
        Expr *multiple = divide(stride, base);
        if (mul(multiple, base) == stride)
            high = add(high, mul(multiple, counter));
        else if (stride->lo < 0)
            return false;
        else
            low = add(low, mul(stride, counter));
    }
    if (is_value(high, 0) || !proves_less(bounds_of(low, HAS_COUNTER, NULL).hi, base))
        return false;
    Expr *count = it.count ? divide(it.count, base) : NULL;
    PUSH(solver->equations, (Equation){low, modulo(it.right, base), base});
    PUSH(solver->equations, (Equation){high, divide(it.right, base),
                                       count && mul(count, base) == it.count ? count : NULL});
    return true;
}

// Of a strided window's taps, only every stride-th can reach a given element.
static bool split_taps(Solver *solver, Equation it, Exprs counters, const Expr *base) {
    FOR_EACH (counter, counters) {
        const Expr *stride = stride_of(it.left, counter);
        if (!is_constant(base) || !is_constant(stride) || stride->lo >= base->lo ||
            base->lo % stride->lo || counter_extent(counter)->lo <= base->lo / stride->lo)
            continue;
        PUSH(solver->equations, it);
        split_counter(solver, counter, integer(base->lo / stride->lo), integer(0));
        return true;
    }
    return false;
}

// The longest counter is solved for, so that the sum is over the shorter ones.
static bool solve_for_longest(Solver *solver, Equation it, Exprs counters) {
    Expr *longest = counters.at[0];
    FOR_EACH (counter, counters)
        if (typical_value(counter_extent(counter)) > typical_value(counter_extent(longest)))
            longest = counter;
    Expr *stride = stride_of(it.left, longest);
    if (stride->lo <= 0)
        return false;
    if (split_taps(solver, it, counters, stride))
        return true;
    Expr *rest = sub(it.right, sub(it.left, mul(stride, longest)));
    Expr *value = divide(rest, stride);
    demand(solver, equal(modulo(rest, stride), integer(0)));
    if (it.left != longest || it.count != counter_extent(longest))
        demand(solver, within(value, counter_extent(longest)));
    solve_as(solver, longest, value);
    return true;
}

// Solves an equation, or replaces it with simpler ones.
static bool solve(Solver *solver, Equation it) {
    Exprs counters = counters_in(solver, it.left);
    if (!counters.count) {
        demand(solver, equal(it.left, it.right));
        return true;
    }
    if (!is_linear(solver, it.left))
        return false;
    Expr *known = it.left;
    FOR_EACH (counter, counters) {
        Expr *stride = stride_of(it.left, counter);
        known = sub(known, mul(stride, counter));
        if (stride->hi >= 0)
            continue;
        Expr *reversed = add_counter(&solver->store, counter_extent(counter));
        PUSH(solver->equations, it);
        solve_as(solver, counter, sub(counter->variable->most, reversed));
        return true;
    }
    if (!is_value(known, 0))
        it = (Equation){sub(it.left, known), sub(it.right, known)};
    FOR_EACH (counter, counters)
        if (split_digits(solver, it, counters, stride_of(it.left, counter)))
            return true;
    return solve_for_longest(solver, it, counters);
}

// A load that is in range anyway, such as a filter's, is better shared without a guard.
static Expr *guard_if_needed(Expr *part, void *inside) {
    if (part->op != OP_LOAD || is_true(index_within(load_index(part), part->tensor->shape)))
        return part;
    return load_if(both(load_guard(part), inside), part->tensor, load_index(part));
}

bool invert_store(Store *store) {
    Solver solver = {*store, .inside = boolean(true)};
    state_equations(&solver);
    solver.store.index = NO_DIMS;
    if (!make_linear(&solver))
        return false;
    while (solver.equations.count)
        if (!solve(&solver, solver.equations.at[--solver.equations.count]))
            return false;
    if (solver.store.counters.count > MAX_RANK)
        return false;
    *store = solver.store;
    if (!is_true(solver.inside))
        rewrite_store(store, &(Rewriter){guard_if_needed, solver.inside, HAS_LOAD});
    store->guard = both(solver.inside, store->guard);
    return true;
}
