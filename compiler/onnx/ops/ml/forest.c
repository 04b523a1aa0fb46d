// A forest becomes constant tables and one small loop, so the code does not grow with the trees.
#include "compiler/onnx/ops/ml/forest.h"

#include <inttypes.h>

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

// Looks up a small integer, unless the table holds only one value, as many do.
static Expr *look_up(Type type, Integers table, Expr *position) {
    FOR_EACH (value, table)
        if (value != table.at[0])
            return cast(TYPE_I64, load(integer_table(type, table), DIMS(position)));
    return integer(table.count ? table.at[0] : 0);
}

static Expr *passes(Expr *passing, Expr *x, Expr *threshold) {
    if (is_value(passing, IS_BELOW | IS_EQUAL))
        return at_most(x, threshold);
    Expr *outcomes[] = {less(x, threshold), equal(x, threshold), less(threshold, x), differ(x, x)};
    Expr *result = boolean(false);
    for (int bit = 0; bit < COUNT_OF(outcomes); bit++) {
        Expr *counts = cast(TYPE_BOOL, binary(OP_AND, passing, integer(1 << bit)));
        result = either(result, both(counts, outcomes[bit]));
    }
    return result;
}

// Returns the leaf that a sample reaches from `root`.
static Expr *walk(Code *code, const Forest *forest, Tensor *x, Expr *sample, Expr *root) {
    Integers features = {0};
    Reals thresholds = {0};
    Integers tests = {0};
    Integers children = {0};
    FOR_EACH (branch, forest->branches) {
        PUSH(features, branch.feature);
        PUSH(thresholds, branch.threshold);
        PUSH(tests, branch.passing);
        PUSH(children, branch.if_failed);
        PUSH(children, branch.if_passed);
    }
    Expr *link = mutable(code, "node", root);
    begin_while(code, at_most(integer(0), link));
    Expr *value = let(code, "feature", load(x, DIMS(sample, look_up(TYPE_I32, features, link))));
    Expr *passed = passes(look_up(TYPE_U8, tests, link), value,
                          load(real_table(x->type, thresholds), DIMS(link)));
    assign(code, link, look_up(TYPE_I32, children, add(times(link, 2), cast(TYPE_I64, passed))));
    end(code);
    return let(code, "leaf", sub(integer(-1), link));
}

static void cast_votes(Code *code, const Forest *forest, Op combine, Tensor *scores, Expr *sample,
                       Expr *leaf) {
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
            if (vote.weight == 0 && combine == OP_ADD && votes.count > 1)
                continue;
            PUSH(targets, vote.target);
            PUSH(weights, vote.weight);
        }
        has_one_each = has_one_each && targets.count == starts.count;
    }
    PUSH(starts, targets.count);
    Expr *vote = leaf;
    if (!has_one_each) {
        Tensor *table = integer_table(TYPE_I32, starts);
        vote = begin_for(code, "vote", cast(TYPE_I64, load(table, DIMS(leaf))),
                         let(code, "stop", cast(TYPE_I64, load(table, DIMS(plus(leaf, 1))))));
    }
    Expr *score = load(scores, DIMS(sample, look_up(TYPE_I32, targets, vote)));
    assign(code, score, binary(combine, score, load(real_table(score->type, weights), DIMS(vote))));
    if (!has_one_each)
        end(code);
}

Tensor *forest_scores(const Forest *forest, Tensor *x, Op combine) {
    if (forest->targets < 1 || forest->targets > MAX_EXTENT)
        fail("the number of targets must be positive");
    expect_no_cycles(forest);
    expect_features(forest, x->shape.at[1]);
    Dims shape = DIMS(x->shape.at[0], integer(forest->targets));
    Expr *sample = index_over(shape).at[0];
    Expr *nothing = identity_of(combine, x->type);

    Program *program = begin_program(DIMS(shape.at[0]));
    Code *code = &program->code;
    Tensor *scores = program_result_from(program, map(shape, nothing));
    Expr *tree = begin_for(code, "tree", integer(0), integer(forest->roots.count));
    Expr *leaf = walk(code, forest, x, sample, look_up(TYPE_I32, forest->roots, tree));
    cast_votes(code, forest, combine, scores, sample, leaf);
    end(code);
    end_program(program);

    if (combine == OP_ADD)
        return scores;
    return map(shape, choose(equal(element(scores), nothing), like(nothing, 0), element(scores)));
}
