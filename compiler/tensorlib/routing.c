// The tokens are sorted into groups that have chosen the same expert. A loop then takes one group
// in each trip, so that an expert's weights are read once for all of its tokens, or not at all.
#include "compiler/tensorlib/routing.h"

typedef struct {
    Tensor *count;          // of the groups
    Tensor *expert, *size;  // of each group
    Tensor *members;        // [groups, capacity]: the tokens
    Tensor *group, *member; // [tokens, choices]: where each choice went
} Groups;

// An expert opens a group with its first token, and another whenever the last is full.
static Groups sort_into_groups(Tensor *chosen, int64_t experts, Expr *most, Expr *capacity) {
    Program *program = begin_program(NO_DIMS);
    Code *code = &program->code;
    Groups it = {.count = program_result(program, TYPE_I64, NO_DIMS)};
    it.expert = program_result(program, TYPE_I64, DIMS(most));
    it.size = program_result(program, TYPE_I64, DIMS(most));
    it.members = program_result(program, TYPE_I64, DIMS(most, capacity));
    it.group = program_result(program, TYPE_I64, chosen->shape);
    it.member = program_result(program, TYPE_I64, chosen->shape);
    Tensor *open = program_result(program, TYPE_I64, DIMS(integer(experts)));
    Tensor *room = program_result(program, TYPE_I64, DIMS(integer(experts)));
    store(code, room, DIMS(begin_for(code, "expert", integer(0), integer(experts))), integer(0));
    end(code);

    Expr *count = mutable(code, "groups", integer(0));
    Expr *token = begin_for(code, "token", integer(0), chosen->shape.at[0]);
    Dims choice = DIMS(token, begin_for(code, "choice", integer(0), chosen->shape.at[1]));
    Dims expert = DIMS(let(code, "expert", load(chosen, choice)));
    begin_when(code, equal(load(room, expert), integer(0)));
    store(code, open, expert, count);
    store(code, room, expert, capacity);
    store(code, it.expert, DIMS(count), expert.at[0]);
    assign(code, count, plus(count, 1));
    end(code);
    Expr *group = let(code, "group", load(open, expert));
    Expr *member = let(code, "member", sub(capacity, load(room, expert)));
    store(code, room, expert, plus(load(room, expert), -1));
    store(code, it.size, DIMS(group), plus(member, 1));
    store(code, it.members, DIMS(group, member), token);
    store(code, it.group, choice, group);
    store(code, it.member, choice, member);
    end(code);
    end(code);
    store(code, it.count, NO_DIMS, count);
    end_program(program);
    return it;
}

typedef struct {
    Tensor *x;
    Groups groups;
    int64_t experts;
    Expert *apply;
    void *context;
} Mixture;

// A loop stacks results of one shape, so each is filled up to the capacity.
static Trip run_group(void *context, Expr *group, Tensors carried) {
    (void)carried;
    const Mixture *it = context;
    Expr *capacity = it->groups.members->shape.at[1];
    Expr *expert = as_selector(load(it->groups.expert, DIMS(group)), it->experts);
    Expr *size = as_extent(load(it->groups.size, DIMS(group)), capacity);
    Dims shape = dims_with(it->x->shape, 0, size);
    Dims i = index_over(shape);
    Expr *token = load(it->groups.members, DIMS(group, i.at[0]));
    Tensor *y = it->apply(it->context, expert, map(shape, load(it->x, dims_with(i, 0, token))));
    shape = dims_with(y->shape, 0, capacity);
    i = index_over(shape);
    Trip trip = {0};
    PUSH(trip.stacked, map(shape, load_if(less(i.at[0], size), y, i)));
    return trip;
}

Tensor *mix_experts(Tensor *x, Tensor *chosen, Tensor *shares, int64_t experts, Expert *apply,
                    void *context) {
    // A group has room for twice an expert's even share, so few experts need a second one, and no
    // more than half as many groups as there are experts can fill up.
    enum { SPARE = 8 };
    Expr *tokens = chosen->shape.at[0];
    Expr *even = ceil_divide(element_count(chosen->shape), integer(experts));
    Expr *capacity = minimum(tokens, plus(times(even, 2), SPARE));
    Expr *most = integer(experts + experts / 2);
    Mixture it = {x, sort_into_groups(chosen, experts, most, capacity), experts, apply, context};
    Expr *trips = as_extent(element(it.groups.count), minimum(most, element_count(chosen->shape)));
    Tensor *results = build_loop(trips, NULL, (Tensors){0}, run_group, &it).at[0];

    Dims shape = DIMS(tokens, results->shape.at[2]);
    Dims choices = DIMS(chosen->shape.at[1]);
    Dims i = index_over(shape);
    Dims choice = DIMS(i.at[0], reduction_over(choices).at[0]);
    Expr *result =
        load(results, DIMS(load(it.groups.group, choice), load(it.groups.member, choice), i.at[1]));
    return reduce(OP_ADD, shape, choices, mul(result, cast(result->type, load(shares, choice))));
}
