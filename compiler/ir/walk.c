// Memoised walks over expressions.
#include "compiler/ir/profiles.h"
#include "compiler/ir/wrapping.h"

Expr *rewrite(Rewriter *rewriter, Expr *e) {
    if (!(e->flags & rewriter->wanted))
        return e;
    Expr *result = table_get(&rewriter->done, e);
    if (result)
        return result;
    Expr *few[MAX_RANK + 1];
    Expr **args = e->count <= COUNT_OF(few) ? few : NEW_ARRAY(Expr *, e->count);
    bool changed = false;
    for (int i = 0; i < e->count; i++) {
        args[i] = rewrite(rewriter, e->args[i]);
        changed = changed || args[i] != e->args[i];
        // Once a choice is decided, the other arms need no work.
        if (i == 0 && is_constant(args[0]) && (e->op == OP_SELECT || e->op == OP_PICK)) {
            int64_t arm =
                e->op == OP_SELECT ? !args[0]->lo : MIN(MAX(args[0]->lo, 0), e->count - 2);
            result = rewrite(rewriter, e->args[1 + arm]);
            break;
        }
    }
    if (!result) {
        result =
            changed ? expr_rebuild_for(rewriter->makes_sizes ? FOR_SIZES : FOR_VALUES, e, args) : e;
        // If simplification left something of another kind, that has had its turn already.
        if (rewriter->change && result->op == e->op &&
            (e->op != OP_LOAD || result->tensor == e->tensor))
            result = rewriter->change(result, rewriter->context);
    }
    table_set(&rewriter->done, e, result);
    return result;
}

Expr *replace(Expr *e, Expr *old, Expr *replacement) {
    Rewriter rewriter = {.wanted = old->flags};
    table_set(&rewriter.done, old, replacement);
    return rewrite(&rewriter, e);
}

static Expr *substitute_one(Expr *part, void *context) {
    const AxisValues *values = context;
    Expr *value = is_variable(part, VARIABLE_AXIS) ? values->at[part->variable->position] : NULL;
    return value ? value : part;
}

Expr *substitute(Expr *e, const AxisValues *values) {
    return rewrite(&(Rewriter){substitute_one, (void *)values, HAS_COUNTER, {0}}, e);
}

Expr *substitute_axis(Expr *e, int position, Expr *value) {
    AxisValues values = {0};
    values.at[position] = value;
    return uses_axis(e, position) ? substitute(e, &values) : e;
}

Expr *substitute_index(Expr *e, Dims index) {
    AxisValues values = {0};
    for (int axis = 0; axis < index.rank; axis++)
        values.at[axis] = index.at[axis];
    return substitute(e, &values);
}

static Expr *guard_one(Expr *part, void *guard) {
    return part->op == OP_LOAD
               ? load_if(both(load_guard(part), guard), part->tensor, load_index(part))
               : part;
}

Expr *guard_loads(Expr *guard, Expr *e) {
    return is_true(guard) ? e : rewrite(&(Rewriter){guard_one, guard, HAS_LOAD, {0}}, e);
}

void collect(Expr *e, Op op, Table *seen, Exprs *found) {
    if (is_constant(e) || (op == OP_LOAD && !(e->flags & HAS_LOAD)) || !table_add(seen, e))
        return;
    for (int i = 0; i < e->count; i++)
        collect(e->args[i], op, seen, found);
    if (e->op == op)
        PUSH(*found, e);
}

Exprs parts_of(Expr *e, Op op) {
    Exprs found = {0};
    collect(e, op, &(Table){0}, &found);
    return found;
}

static bool search(Expr *e, const Expr *part, Table *seen) {
    unsigned needed = part->flags & ~(unsigned)IS_VECTOR;
    if (e == part)
        return true;
    if (e->depth <= part->depth || (e->flags & needed) != needed ||
        (e->axes & part->axes) != part->axes)
        return false;
    if (e->depth > 3 && !table_add(seen, e))
        return false;
    for (int i = 0; i < e->count; i++)
        if (search(e->args[i], part, seen))
            return true;
    return false;
}

bool expr_contains(Expr *e, const Expr *part) {
    return search(e, part, &(Table){0});
}

static Expr *assume_typical(Expr *part, void *context) {
    const SizeProfile *profile = context;
    enum { TYPICAL_EXTENT = 128 };
    if (part->op == OP_LOAD)
        return like(part, 1);
    if (part->op != OP_VARIABLE)
        return part;
    if (is_float(part->type))
        return like(part, 1);
    int64_t guess = part->variable->typical ? part->variable->typical : TYPICAL_EXTENT;
    const Expr *assumed = profile ? table_get(&profile->sizes, part) : NULL;
    if (assumed)
        guess = assumed->lo;
    else if (profile && part->variable->meaning)
        guess = typical_value(part->variable->meaning);
    return constant(part->type, (Scalar){.whole = MIN(MAX(guess, part->lo), part->hi)});
}

static Rewriter *typical_values(void) {
    static const char key;
    Rewriter *rewriter = session_singleton(&key, sizeof(Rewriter));
    rewriter->change = assume_typical;
    rewriter->wanted = ~0U;
    return rewriter;
}

int64_t typical_value(Expr *e) {
    return rewrite(typical_values(), e)->lo;
}

void set_typical_value(Expr *variable, int64_t value) {
    variable->variable->typical = value;
    typical_values()->done = (Table){0};
}

const SizeProfile *assumed_profile(void) {
    return typical_values()->context;
}

const SizeProfile *assume_profile(const SizeProfile *profile) {
    const SizeProfile *before = assumed_profile();
    if (profile != before)
        *typical_values() = (Rewriter){.context = (void *)profile};
    return before;
}
