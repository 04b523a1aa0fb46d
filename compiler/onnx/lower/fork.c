// Lowers the nodes of a body in order, and forks where a rank depends on the run.
//
// A node that asks `decide` about an open condition is lowered once for each answer, and so is
// every node that reads its results. The fork ends as soon as it can: when the values that are
// still needed agree in rank again, or when one side proves ill-typed, which leaves a check and the
// other side. So forks multiply only while they overlap.
#include "compiler/onnx/lower/flow.h"
#include "compiler/onnx/lower/lower.h"
#include "compiler/tensorlib/views.h"

enum { MOST_OPEN_FORKS = 8 };

// What `decide` could not answer, while it unwinds.
typedef struct {
    Expr *condition;
    const Region *region;
} Question;

static Question *open_question(void) {
    static const char key;
    return session_singleton(&key, sizeof(Question));
}

static _Noreturn void ask(Expr *condition) {
    *open_question() = (Question){condition, cursor()->region};
    unsupported("the rank of a result depends on whether %s; if that is a dimension, pin it with "
                "--dim",
                expr_text(condition));
}

bool decide(Expr *condition) {
    Expr *known = as_assumed(condition);
    if (!is_constant(known))
        ask(condition);
    return is_true(known);
}

// By bisection, since forks cannot nest deeply.
int64_t decided_extent(Expr *length, int most) {
    if (is_constant(length))
        return length->lo;
    require(at_most(length, integer(most)),
            "a list of open length may have at most %d elements here; pin its length with --dim",
            most);
    int least = 0;
    while (least < most) {
        int middle = (least + most) / 2;
        if (decide(at_most(length, integer(middle))))
            most = middle;
        else
            least = middle + 1;
    }
    return least;
}

typedef struct {
    const Body *body;
    int position;    // of the node being lowered
    Table last_uses; // name -> the last node that reads it, or the end for an output
} Progress;

// One way through the body.
typedef struct {
    Progress *progress;
    Scope *scope;
    struct Fork *fork; // NULL unless it has split
    int depth;
} Path;

typedef struct Fork {
    Branch branches[2];
    Path paths[2];
    Strings names; // that the paths define,
    Table defines; // and the same as a set
} Fork;

static void find_last_uses(Progress *progress) {
    const Body *body = progress->body;
    for (size_t i = 0; i < body->node_count; i++) {
        Strings reads = {0};
        append_reads(body->nodes[i], &reads);
        FOR_EACH (name, reads)
            table_set_named(&progress->last_uses, name, &body->nodes[i]);
    }
    FOR_EACH (name, body->outputs)
        table_set_named(&progress->last_uses, name, &body->nodes[body->node_count]);
}

static Strings live_names(const Path *path) {
    Progress *progress = path->progress;
    if (!progress->last_uses.count)
        find_last_uses(progress);
    Strings live = {0};
    FOR_EACH (name, path->fork->names) {
        Onnx__NodeProto **last = table_get_named(&progress->last_uses, name);
        if (last && last - progress->body->nodes > progress->position)
            PUSH(live, name);
    }
    return live;
}

static const Onnx__NodeProto *current_node(const Path *path) {
    return path->progress->body->nodes[path->progress->position];
}

static bool reads_from_fork(const Path *path) {
    Strings reads = {0};
    append_reads(current_node(path), &reads);
    FOR_EACH (name, reads)
        if (table_get_named(&path->fork->defines, name))
            return true;
    return false;
}

static void open_fork(Path *path, Expr *condition) {
    if (path->depth >= MOST_OPEN_FORKS)
        unsupported("ranks depend on more than %d conditions at once; pin dimensions with --dim",
                    MOST_OPEN_FORKS);
    path->fork = NEW(Fork);
    open_branches(condition, path->fork->branches);
    for (int side = 0; side < 2; side++)
        path->fork->paths[side] =
            (Path){path->progress, scope_within(path->scope), NULL, path->depth + 1};
}

// Goes on with one side alone, if the other is ill-typed.
static bool drop_failed_side(Path *path) {
    Fork *fork = path->fork;
    const Branch *kept = sole_survivor(fork->branches);
    if (!kept)
        return false;
    const Path *survivor = &fork->paths[kept - fork->branches];
    FOR_EACH (name, fork->names)
        define_value(path->scope, name, table_get_named(&survivor->scope->values, name));
    path->fork = survivor->fork;
    return true;
}

// Whether `test` holds for any value that is still needed.
static bool sides_differ(const Path *path, bool (*test)(const Value *, const Value *)) {
    const Path *sides = path->fork->paths;
    Strings live = live_names(path);
    FOR_EACH (name, live)
        if (test(find_value(sides[0].scope, name), find_value(sides[1].scope, name)))
            return true;
    return false;
}

static void close_fork(Path *path) {
    Fork *fork = path->fork;
    Strings live = live_names(path);
    FOR_EACH (name, live)
        for (int side = 0; side < 2; side++)
            PUSH(fork->branches[side].results, find_value(fork->paths[side].scope, name));
    Values joined = join_branches(fork->branches);
    FOR_EACH (name, live)
        define_value(path->scope, name, joined.at[name_index]);
    path->fork = NULL;
}

static void lower_current_node(void *context) {
    const Path *path = context;
    lower_node(path->scope, current_node(path));
}

// Returns NULL, or the condition on which the node has to be forked.
static Expr *lower_or_ask(Path *path) {
    Cursor outside = *cursor();
    int mark = session_next_id();
    const Failure *failure = attempt(lower_current_node, path);
    *cursor() = outside;
    if (!failure)
        return NULL;
    Question asked = *open_question();
    *open_question() = (Question){0};
    // A question from one of the node's own regions is of use only if it can be asked out here.
    if (!asked.condition ||
        (asked.region != outside.region && !is_known_before(asked.condition, mark)))
        fail_as(failure->kind, "%s", failure->message);
    return asked.condition;
}

static void advance(void *context);

static void advance_sides(Path *path) {
    Fork *fork = path->fork;
    const Onnx__NodeProto *node = current_node(path);
    for (int side = 0; side < 2; side++)
        attempt_in_branch(&fork->branches[side], advance, &fork->paths[side]);
    for (size_t i = 0; i < node->n_output; i++) {
        if (!*node->output[i])
            continue;
        PUSH(fork->names, node->output[i]);
        table_set_named(&fork->defines, node->output[i], node);
    }
    if (!drop_failed_side(path) && !fork->paths[0].fork && !fork->paths[1].fork &&
        !sides_differ(path, differ_in_rank) && !sides_differ(path, differ_on_host))
        close_fork(path);
}

static void advance(void *context) {
    Path *path = context;
    if (!path->fork || !reads_from_fork(path)) {
        Expr *condition = lower_or_ask(path);
        if (!condition)
            return;
        if (!path->fork)
            open_fork(path, condition);
    }
    advance_sides(path);
}

static bool cannot_join(const Value *a, const Value *b) {
    return mixes_ranks(join_forms(form_of(a), form_of(b)));
}

static void expect_declared_ranks(void *context) {
    const Path *path = context;
    const Body *body = path->progress->body;
    FOR_EACH (name, body->outputs) {
        const Onnx__TypeProto *type = body->declared[name_index]->type;
        const Tensor *tensor = table_get_named(&path->scope->values, name)
                                   ? find_value(path->scope, name)->tensor
                                   : NULL;
        if (tensor && type && type->tensor_type && type->tensor_type->shape &&
            type->tensor_type->shape->n_dim != (size_t)tensor->shape.rank)
            fail("output '%s' would have shape %s, but is declared with rank %zu", name,
                 dims_text(tensor->shape), type->tensor_type->shape->n_dim);
    }
}

// Runs `work` on both sides. Returns whether both are still there.
static bool sides_survive(Path *path, void (*work)(void *)) {
    for (int side = 0; side < 2; side++)
        attempt_in_branch(&path->fork->branches[side], work, &path->fork->paths[side]);
    return !drop_failed_side(path);
}

// An output of the model has one rank. Its declaration chooses, or else two sizes are taken to
// differ.
static bool choose_output_ranks(Path *path) {
    if (!sides_survive(path, expect_declared_ranks))
        return true;
    Branch *when_equal = &path->fork->branches[0];
    if (when_equal->condition->op != OP_EQUAL || when_equal->condition->flags & HAS_DATA)
        return false;
    when_equal->failure = format("an output has another rank when %s; pin the dimension with --dim",
                                 expr_text(when_equal->condition));
    return drop_failed_side(path);
}

// Ranks that still differ are left to the node that this body belongs to, if there is one.
static void finish(void *context) {
    Path *path = context;
    if (!path->fork || !sides_survive(path, finish))
        return;
    if (!sides_differ(path, cannot_join))
        close_fork(path);
    else if (!path->progress->body->declared || !choose_output_ranks(path))
        ask(path->fork->branches[0].condition);
}

Values lower_body(Scope *scope, const Body *body) {
    Progress progress = {.body = body};
    Path path = {&progress, scope};
    scope->body = body->whole ? body->whole : body;
    for (size_t i = 0; i < body->node_count; i++) {
        progress.position = (int)i;
        advance(&path);
    }
    finish(&path);
    Values results = {0};
    FOR_EACH (name, body->outputs)
        PUSH(results, find_value(scope, name));
    return results;
}
