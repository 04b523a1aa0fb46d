#include "targets/cpu/padding.h"

static void collect_conjuncts(Expr *condition, Exprs *found) {
    if (condition->op == OP_AND) {
        collect_conjuncts(condition->args[0], found);
        collect_conjuncts(condition->args[1], found);
    } else if (!is_constant(condition)) {
        PUSH(*found, condition);
    }
}

bool changes_nothing(const Job *job, const Expr *term) {
    bool is_zero_product =
        term->op == OP_MUL && (is_value(term->args[0], 0) || is_value(term->args[1], 0));
    return term == identity_of(job->node->combine, term->type) ||
           (job->node->combine == OP_ADD && is_zero_product);
}

static Exprs guards_of(Expr *term) {
    Exprs conditions = {0};
    Exprs loads = parts_of(term, OP_LOAD);
    FOR_EACH (part, loads)
        collect_conjuncts(load_guard(part), &conditions);
    return conditions;
}

Expr *factor_out_padding(const Job *job, Expr **term, unsigned unrolled_axes) {
    Exprs conditions = guards_of(*term);
    Expr *shared = boolean(true);
    FOR_EACH (condition, conditions) {
        if (!(condition->axes & unrolled_axes) &&
            changes_nothing(job, replace(*term, condition, boolean(false)))) {
            shared = both(shared, condition);
            *term = replace(*term, condition, boolean(true));
        }
    }
    return shared;
}

int begin_taps(const Job *job, int count, AxisValues *at, Expr *is_needed) {
    Exprs conditions = {0};
    collect_conjuncts(is_needed, &conditions);
    Dims limits = job->node->extents;
    Dims k = reduction_over(limits);
    for (int axis = 0; axis < count; axis++) {
        FOR_EACH (condition, conditions) {
            if (condition->op != OP_LESS || condition->args[0] != k.at[axis] ||
                condition->args[1]->axes >> MAX_RANK)
                continue;
            Expr *bound = substitute(condition->args[1], at);
            limits.at[axis] = let(job->code, "taps", minimum(limits.at[axis], bound));
            is_needed = replace(is_needed, condition, boolean(true));
        }
    }
    for (int axis = 0; axis < count; axis++)
        at->at[MAX_RANK + axis] = begin_for(job->code, "k", integer(0), limits.at[axis]);
    begin_when(job->code, substitute(is_needed, at));
    return count + 1;
}

// Neighbouring steps add to different sums, so that none waits for the last, and read the same
// data. Each sum still gets its `taps` terms in order.
static void add_by_diagonals(const Job *job, Expr *const *sums, Exprs terms, int taps) {
    int count = terms.count / taps;
    for (int diagonal = 0; diagonal < count + taps - 1; diagonal++)
        for (int i = MAX(diagonal - taps + 1, 0); i < MIN(diagonal + 1, count); i++)
            if (!changes_nothing(job, terms.at[i * taps + diagonal - i]))
                accumulate(job, sums[i], terms.at[i * taps + diagonal - i]);
}

static bool is_tighter_bound(const Expr *a, const Expr *b) {
    if (a->op != b->op || (a->op != OP_LESS && a->op != OP_AT_MOST) ||
        a->args[0]->type != TYPE_I64 || b->args[0]->type != TYPE_I64 ||
        (a->flags | b->flags) & HAS_DATA)
        return false;
    const Expr *margin = sub(sub(a->args[0], a->args[1]), sub(b->args[0], b->args[1]));
    return is_constant(margin) && margin->lo > 0;
}

void add_terms(const Job *job, Expr *const *sums, Exprs terms, int taps) {
    enum { FEW_GUARDS = 4 };
    Exprs loads = {0}, guards = {0};
    Table seen = {0};
    FOR_EACH (term, terms)
        collect(term, OP_LOAD, &seen, &loads);
    FOR_EACH (part, loads)
        collect_conjuncts(load_guard(part), &guards);
    Expr *is_inside = boolean(true);
    FOR_EACH (guard, guards) {
        bool is_implied = false;
        FOR_EACH (other, guards)
            is_implied = is_implied || is_tighter_bound(other, guard);
        is_inside = is_implied ? is_inside : both(is_inside, guard);
    }
    bool branches = taps > 1 && guards.count > FEW_GUARDS && !job->machine->group_size &&
                    terms.count > taps && !is_constant(is_inside) &&
                    !(is_inside->flags & IS_VECTOR);
    if (branches) {
        Exprs unguarded = {0};
        FOR_EACH (term, terms) {
            FOR_EACH (guard, guards)
                term = replace(term, guard, boolean(true));
            PUSH(unguarded, term);
        }
        begin_if(job->code, is_inside);
        add_by_diagonals(job, sums, unguarded, taps);
        begin_else(job->code);
    }
    add_by_diagonals(job, sums, terms, taps);
    end_loops(job, branches);
}
