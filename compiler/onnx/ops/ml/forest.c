// A forest becomes constant tables and one small loop, so the code does not grow with the trees.
// Each step of a walk waits for three loads in turn, so several trees are walked side by side, with
// no branch that depends on a feature. Some samples take turns while those trees are in the cache.
#include "compiler/onnx/ops/ml/forest.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_TREES = 8, SAMPLES = 8 };

// Peels off the branches that nothing leads to. A cycle, which a walk might never leave, remains.
static void expect_no_cycles(const Forest *forest) {
    int *parents = NEW_ARRAY(int, forest->branches.count + 1);
    FOR_EACH (branch, forest->branches) {
        Link children[] = {branch.if_passed, branch.if_failed};
        for (int i = 0; i < COUNT_OF(children); i++)
            if (children[i] >= 0)
                parents[children[i]]++;
    }
    Integers peeled = {0};
    for (int i = 0; i < forest->branches.count; i++)
        if (!parents[i])
            PUSH(peeled, i);
    FOR_EACH (position, peeled) {
        const Branch *branch = &forest->branches.at[position];
        Link children[] = {branch->if_passed, branch->if_failed};
        for (int i = 0; i < COUNT_OF(children); i++)
            if (children[i] >= 0 && --parents[children[i]] == 0)
                PUSH(peeled, children[i]);
    }
    if (peeled.count < forest->branches.count)
        fail("a tree's nodes form a cycle");
}

static void expect_features(const Forest *forest, Expr *available) {
    int64_t last = -1;
    FOR_EACH (branch, forest->branches) {
        if (branch.feature < 0 || branch.feature >= MAX_EXTENT)
            fail("there is no feature %" PRId64, branch.feature);
        last = MAX(last, branch.feature);
    }
    require(less(integer(last), available),
            "the trees read feature %" PRId64 ", but the input has only %s", last,
            expr_text(available));
}

// A table that holds only one value, as many do, holds it once.
static Tensor *small_table(Integers values) {
    bool varies = false;
    FOR_EACH (value, values)
        varies = varies || value != values.at[0];
    values.count = varies ? values.count : 1;
    return integer_table(TYPE_I32, values);
}

static Expr *look_up(Tensor *table, Expr *position) {
    return cast(TYPE_I64, load(table, DIMS(static_count(table) == 1 ? integer(0) : position)));
}

// Leaves are nodes too, which lead to themselves. Link n is at position n + the number of leaves.
typedef struct {
    Tensor *features, *thresholds, *children;
    int outcomes; // children of each node
    int64_t first_branch;
} NodeTables;

// A comparison's outcome picks the child, so no node needs a test of its own.
static Expr *outcome_of(const NodeTables *nodes, Expr *x, Expr *threshold) {
    Expr *outcome = cast(TYPE_I64, at_most(x, threshold));
    return nodes->outcomes == 2 ? outcome
                                : add(outcome, times(cast(TYPE_I64, at_most(threshold, x)), 2));
}

static NodeTables tabulate_nodes(const Forest *forest, int leaves, Type type) {
    static const int outcomes[] = {IS_MISSING, IS_BELOW, IS_ABOVE, IS_EQUAL};
    NodeTables nodes = {.outcomes = 2, .first_branch = leaves};
    FOR_EACH (branch, forest->branches)
        nodes.outcomes = branch.passing == (IS_BELOW | IS_EQUAL) ? nodes.outcomes : 4;
    Integers features = {0};
    Reals thresholds = {0};
    Integers children = {0};
    for (Link link = -leaves; link < forest->branches.count; link++) {
        int64_t any_feature = forest->branches.count ? forest->branches.at[0].feature : 0;
        Branch branch =
            link < 0 ? (Branch){any_feature, 0, 0, link, link} : forest->branches.at[link];
        if (isnan(branch.threshold)) // it would make every feature look missing
            branch = (Branch){branch.feature, 0, branch.passing & IS_MISSING, branch.if_passed,
                              branch.if_failed};
        PUSH(features, branch.feature);
        PUSH(thresholds, branch.threshold);
        for (int i = 0; i < nodes.outcomes; i++)
            PUSH(children, branch.passing & outcomes[i] ? branch.if_passed : branch.if_failed);
    }
    nodes.features = small_table(features);
    nodes.children = small_table(children);
    nodes.thresholds = real_table(type, thresholds);
    return nodes;
}

// Takes a step from each of the links, until all of them are leaves.
static void walk(Code *code, const NodeTables *nodes, Tensor *x, Expr *sample, Exprs links) {
    Expr *signs = links.at[0];
    for (int i = 1; i < links.count; i++)
        signs = binary(OP_AND, signs, links.at[i]);
    begin_while(code, at_most(integer(0), signs));
    FOR_EACH (link, links) {
        Expr *at = plus(link, nodes->first_branch);
        Expr *value = load(x, DIMS(sample, look_up(nodes->features, at)));
        Expr *outcome = outcome_of(nodes, value, load(nodes->thresholds, DIMS(at)));
        assign(code, link, look_up(nodes->children, add(times(at, nodes->outcomes), outcome)));
    }
    end(code);
}

// Leaf n has the votes from starts[n] up to the next start.
typedef struct {
    Tensor *starts; // NULL if every leaf has one vote
    Tensor *targets, *weights;
} VoteTables;

// One more leaf, which changes nothing, fills up the last group of trees.
static VoteTables tabulate_votes(const Forest *forest, Op combine, Type type) {
    Integers starts = {0};
    Integers targets = {0};
    Reals weights = {0};
    bool has_one_each = true;
    FOR_EACH (votes, forest->leaves) {
        PUSH(starts, targets.count);
        FOR_EACH (vote, votes) {
            if (vote.target < 0 || vote.target >= forest->targets)
                fail("a leaf votes for target %" PRId64 ", but there are only %" PRId64,
                     vote.target, forest->targets);
            // Most of a classifier's weights are zero.
            if (vote.weight == 0 && combine == OP_ADD && votes.count > 1 && !weights_are_hidden())
                continue;
            PUSH(targets, vote.target);
            PUSH(weights, vote.weight);
        }
        has_one_each = has_one_each && targets.count == starts.count;
    }
    PUSH(starts, targets.count);
    PUSH(targets, 0);
    PUSH(weights, identity_of(combine, type)->value.real);
    PUSH(starts, targets.count);
    return (VoteTables){has_one_each ? NULL : integer_table(TYPE_I32, starts), small_table(targets),
                        real_table(type, weights)};
}

static void cast_votes(Code *code, const VoteTables *votes, Op combine, Tensor *scores,
                       Expr *sample, Expr *leaf) {
    Expr *vote = leaf;
    if (votes->starts)
        vote =
            begin_for(code, "vote", cast(TYPE_I64, load(votes->starts, DIMS(leaf))),
                      let(code, "stop", cast(TYPE_I64, load(votes->starts, DIMS(plus(leaf, 1))))));
    Expr *score = load(scores, DIMS(sample, look_up(votes->targets, vote)));
    assign(code, score, binary(combine, score, load(votes->weights, DIMS(vote))));
    if (votes->starts)
        end(code);
}

Tensor *forest_scores(const Forest *forest, Tensor *x, Op combine) {
    if (forest->targets < 1 || forest->targets > MAX_EXTENT)
        fail("the number of targets must be positive");
    expect_no_cycles(forest);
    expect_features(forest, x->shape.at[1]);
    Dims shape = DIMS(x->shape.at[0], integer(forest->targets));
    Expr *nothing = identity_of(combine, x->type);
    NodeTables nodes = tabulate_nodes(forest, forest->leaves.count + 1, x->type);
    VoteTables votes = tabulate_votes(forest, combine, x->type);
    int64_t groups = MAX(ceil_quotient(forest->roots.count, MOST_TREES), 1);
    int64_t trees = MAX(ceil_quotient(forest->roots.count, groups), 1);
    Integers roots = {0};
    for (int64_t tree = 0; tree < groups * trees; tree++)
        PUSH(roots, tree < forest->roots.count ? forest->roots.at[tree]
                                               : link_to_leaf(forest->leaves.count));

    Dims blocks = DIMS(ceil_divide(shape.at[0], integer(SAMPLES)));
    Program *program = begin_program(blocks);
    Code *code = &program->code;
    Tensor *scores = program_result_from(program, map(shape, nothing));
    Expr *group = begin_for(code, "group", integer(0), integer(groups));
    Expr *first = times(index_over(blocks).at[0], SAMPLES);
    Expr *sample = begin_for(code, "sample", first, minimum(plus(first, SAMPLES), shape.at[0]));
    Tensor *root_table = small_table(roots);
    Exprs links = {0};
    for (int64_t tree = 0; tree < trees; tree++)
        PUSH(links, mutable(code, "node", look_up(root_table, plus(times(group, trees), tree))));
    walk(code, &nodes, x, sample, links);
    FOR_EACH (link, links)
        cast_votes(code, &votes, combine, scores, sample,
                   let(code, "leaf", sub(integer(-1), link)));
    end(code);
    end(code);
    end_program(program);

    if (combine == OP_ADD)
        return scores;
    return map(shape, choose(equal(element(scores), nothing), like(nothing, 0), element(scores)));
}
