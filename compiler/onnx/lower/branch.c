// Lowering the two sides of a condition, and joining what they give.
#include "compiler/onnx/lower/flow.h"
#include "compiler/tensorlib/views.h"

void open_branches(Expr *condition, Branch branches[2]) {
    for (int side = 0; side < 2; side++) {
        branches[side] = (Branch){.condition = side ? invert(condition) : condition,
                                  .region = enter_region(),
                                  .mark = session_next_id()};
        assume(branches[side].condition);
        leave_region();
    }
}

void attempt_in_branch(Branch *branch, void (*work)(void *), void *argument) {
    Cursor outside = *cursor();
    cursor()->region = branch->region;
    const Failure *failure = attempt(work, argument);
    *cursor() = outside;
    if (failure && failure->kind != FAILURE_INVALID)
        fail_as(failure->kind, "%s", failure->message);
    if (failure)
        branch->failure = format("%s", failure->message);
}

Branch *sole_survivor(Branch branches[2]) {
    if (!branches[0].failure && !branches[1].failure)
        return NULL;
    if (branches[0].failure && branches[1].failure)
        fail("%s", branches[0].failure);
    int kept = branches[0].failure ? 1 : 0;
    require(branches[kept].condition, "the inputs lead to a branch that cannot run: %s",
            branches[!kept].failure);
    inline_region(branches[kept].region);
    return &branches[kept];
}

static bool is_like_shape(const Value *value) {
    const Tensor *tensor = value->tensor;
    return tensor && !value->present && !holds_strings(value) && !is_float(tensor->type) &&
           tensor->shape.rank <= 1 && static_count(tensor) >= 0 && static_count(tensor) <= MAX_RANK;
}

// The elements of a value that is like a shape, or none if any of them has to be loaded.
static Exprs known_elements(const Value *value) {
    Exprs elements = {0};
    for (int64_t i = 0; is_like_shape(value) && i < static_count(value->tensor); i++) {
        PUSH(elements,
             element_at(value->tensor, unflatten_index(integer(i), value->tensor->shape)));
        if (LAST(elements)->flags & HAS_LOAD)
            return (Exprs){0};
    }
    return elements;
}

bool differ_in_rank(const Value *a, const Value *b) {
    return mixes_ranks(join_forms(form_of(a), form_of(b))) ||
           (is_like_shape(a) && is_like_shape(b) &&
            static_count(a->tensor) != static_count(b->tensor));
}

bool differ_on_host(const Value *a, const Value *b) {
    Exprs first = known_elements(a);
    Exprs second = known_elements(b);
    for (int i = 0; i < MIN(first.count, second.count); i++)
        if (first.at[i] != second.at[i])
            return true;
    return false;
}

// A result that need not pass through the branches, or NULL. Sizes stay transparent this way.
static Value *joined_outside(const Branch branches[2], int position) {
    Value *a = branches[0].results.at[position];
    const Value *b = branches[1].results.at[position];
    if (a == b)
        return a;
    Exprs first = known_elements(a);
    Exprs second = known_elements(b);
    if (!first.count || first.count != second.count)
        return NULL;
    FOR_EACH (element, first) {
        first.at[element_index] = choose(branches[0].condition, element, second.at[element_index]);
        if (!is_known_before(first.at[element_index], branches[1].mark))
            return NULL;
    }
    return tensor_value(reshape(vector_tensor(a->tensor->type, first), a->tensor->shape));
}

static Form yield_result(Branch branches[2], int position) {
    Form form = join_forms(form_of(branches[0].results.at[position]),
                           form_of(branches[1].results.at[position]));
    form.pattern = pattern_before(form.pattern, branches[1].mark);
    Region *outside = cursor()->region;
    for (int side = 0; side < 2; side++) {
        cursor()->region = branches[side].region;
        take_apart(branches[side].results.at[position], form, &branches[side].region->yields);
    }
    cursor()->region = outside;
    return form;
}

Values join_branches(Branch branches[2]) {
    Values joined = {0};
    Form *forms = NEW_ARRAY(Form, branches[0].results.count);
    for (int i = 0; i < branches[0].results.count; i++) {
        PUSH(joined, joined_outside(branches, i));
        if (!LAST(joined))
            forms[i] = yield_result(branches, i);
    }
    Tensor **parts = build_if(branches[0].condition, branches[0].region, branches[1].region).at;
    for (int i = 0; i < joined.count; i++)
        if (!joined.at[i])
            joined.at[i] = put_together(forms[i], &parts);
    return joined;
}
