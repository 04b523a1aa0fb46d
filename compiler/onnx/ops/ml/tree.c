// Tree ensembles: the two ways in which ONNX lists their nodes, and what is made of their votes.
#include "compiler/onnx/ops/ml/forest.h"

#include <inttypes.h>
#include <math.h>

// Both are numbered as TreeEnsemble numbers them.
typedef enum { AT_MOST, BELOW, AT_LEAST, ABOVE, EQUAL, UNEQUAL, MEMBER, MODE_COUNT } Mode;
typedef enum { AVERAGE, SUM, LEAST, MOST, AGGREGATE_COUNT } Aggregate;

static Integers column(const Call *call, const char *name, int count) {
    Integers values = ints_attribute(call, name);
    expect_count(name, values.count, count);
    return values;
}

// Without their links, which each form lists in its own way.
static Branch *read_branches(const Call *call, Integers modes, Reals thresholds) {
    static const int passing[MODE_COUNT] = {
        [AT_MOST] = IS_BELOW | IS_EQUAL,
        [BELOW] = IS_BELOW,
        [AT_LEAST] = IS_ABOVE | IS_EQUAL,
        [ABOVE] = IS_ABOVE,
        [EQUAL] = IS_EQUAL,
        [UNEQUAL] = IS_BELOW | IS_ABOVE | IS_MISSING,
    };
    if (thresholds.count != modes.count)
        fail("%d thresholds are given for %d nodes", thresholds.count, modes.count);
    Integers features = column(call, "nodes_featureids", modes.count);
    Integers missing_passes = ints_attribute(call, "nodes_missing_value_tracks_true");
    Branch *branches = NEW_ARRAY(Branch, modes.count + 1);
    FOR_EACH (mode, modes) {
        int i = mode_index;
        branches[i] = (Branch){features.at[i], thresholds.at[i], passing[mode]};
        if (i < missing_passes.count && missing_passes.at[i])
            branches[i].passing |= IS_MISSING;
    }
    return branches;
}

static Tensor *aggregate_scores(const Forest *forest, Tensor *x, Aggregate aggregate) {
    Op combine = aggregate == LEAST ? OP_MIN : aggregate == MOST ? OP_MAX : OP_ADD;
    Tensor *scores = forest_scores(forest, x, combine);
    if (aggregate != AVERAGE)
        return scores;
    return map(scores->shape, divide(element(scores), number(x->type, forest->roots.count)));
}

// ---- TreeEnsemble lists branches and leaves apart, and links them by position.

static int64_t numbered_choice(double value, int count, const char *name) {
    if (!(value >= 0 && value < count))
        fail("%g is not a known value of the attribute '%s'", value, name);
    return (int64_t)value;
}

static Link checked_link(int64_t position, bool is_leaf, int branches, int leaves) {
    if (position < 0 || position >= (is_leaf ? leaves : branches))
        fail("there is no %s %" PRId64, is_leaf ? "leaf" : "node", position);
    return is_leaf ? link_to_leaf(position) : position;
}

static Integers read_links(const Call *call, const char *side, int branches, int leaves) {
    Integers links = column(call, format("nodes_%snodeids", side), branches);
    Integers is_leaf = column(call, format("nodes_%sleafs", side), branches);
    for (int i = 0; i < branches; i++)
        links.at[i] = checked_link(links.at[i], is_leaf.at[i], branches, leaves);
    return links;
}

// A test of membership becomes a chain of tests of equality. A NaN ends each set.
static void chain_members(Forest *forest, Integers modes, Reals members) {
    int next = 0;
    FOR_EACH (mode, modes) {
        if (mode != MEMBER)
            continue;
        for (; next < members.count && !isnan(members.at[next]); next++) {
            Branch test = forest->branches.at[mode_index];
            forest->branches.at[mode_index].if_failed = forest->branches.count;
            test.threshold = members.at[next];
            test.passing = IS_EQUAL;
            PUSH(forest->branches, test);
        }
        if (next++ > members.count)
            fail("'membership_values' has too few sets");
    }
}

static Forest read_positional_forest(const Call *call) {
    Forest forest = {.roots = ints_attribute(call, "tree_roots"),
                     .targets = required_int(call, "n_targets")};
    Reals weights = reals_of(tensor_attribute(call, "leaf_weights"));
    Integers targets = column(call, "leaf_targetids", weights.count);
    FOR_EACH (weight, weights) {
        PUSH(forest.leaves, (Votes){0});
        PUSH(LAST(forest.leaves), (Vote){targets.at[weight_index], weight});
    }
    Reals codes = reals_of(tensor_attribute(call, "nodes_modes"));
    Integers modes = {0};
    FOR_EACH (code, codes)
        PUSH(modes, numbered_choice(code, MODE_COUNT, "nodes_modes"));
    Branch *branches = read_branches(call, modes, reals_of(tensor_attribute(call, "nodes_splits")));
    Integers if_passed = read_links(call, "true", modes.count, weights.count);
    Integers if_failed = read_links(call, "false", modes.count, weights.count);
    for (int i = 0; i < modes.count; i++) {
        branches[i].if_passed = if_passed.at[i];
        branches[i].if_failed = if_failed.at[i];
        PUSH(forest.branches, branches[i]);
    }
    FOR_EACH (root, forest.roots)
        checked_link(root, false, modes.count, 0);
    chain_members(&forest, modes, reals_of(tensor_attribute(call, "membership_values")));
    return forest;
}

static Tensor *build_tree_ensemble(Call *call) {
    Tensor *x = input_of_rank(call, 0, 2, 2);
    Forest forest = read_positional_forest(call);
    int64_t aggregate = numbered_choice(float_attribute(call, "aggregate_function", SUM),
                                        AGGREGATE_COUNT, "aggregate_function");
    int64_t transform = numbered_choice(float_attribute(call, "post_transform", POST_NONE),
                                        POST_PROBIT + 1, "post_transform");
    Tensor *scores = aggregate_scores(&forest, widened(x), (Aggregate)aggregate);
    return cast_tensor(x->type, post_transform((PostTransform)transform, scores));
}

// ---- The classifier and the regressor list all nodes together, and link them by tree and id.

static const char *node_key(int64_t tree, int64_t id) {
    return format("node %" PRId64 " of tree %" PRId64, id, tree);
}

static Link find_link(const Table *links, int64_t tree, int64_t id) {
    const Link *link = table_get_named(links, node_key(tree, id));
    if (!link)
        fail("there is no %s", node_key(tree, id));
    return *link;
}

static Mode mode_named(const char *name) {
    static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                        "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (same_text(names[i], name))
            return (Mode)i;
    fail("'%s' is not a known mode of a node", name);
}

// Returns the link to each node, by its key. A tree's first node is its root.
static Table read_nodes(const Call *call, Forest *forest) {
    Strings names = strings_attribute(call, "nodes_modes");
    Integers trees = column(call, "nodes_treeids", names.count);
    Integers ids = column(call, "nodes_nodeids", names.count);
    Link *links = NEW_ARRAY(Link, names.count + 1);
    Table by_key = {0};
    Table trees_seen = {0};
    Integers modes = {0};
    for (int i = 0; i < names.count; i++) {
        bool is_leaf = same_text(names.at[i], "LEAF");
        PUSH(modes, is_leaf ? AT_MOST : mode_named(names.at[i]));
        links[i] = is_leaf ? link_to_leaf(forest->leaves.count) : i - forest->leaves.count;
        if (is_leaf)
            PUSH(forest->leaves, (Votes){0});
        if (table_add(&trees_seen, integer(trees.at[i])))
            PUSH(forest->roots, links[i]);
        table_set_named(&by_key, node_key(trees.at[i], ids.at[i]), &links[i]);
    }
    Branch *branches = read_branches(call, modes, reals_attribute(call, "nodes_values"));
    Integers if_passed = column(call, "nodes_truenodeids", names.count);
    Integers if_failed = column(call, "nodes_falsenodeids", names.count);
    for (int i = 0; i < names.count; i++) {
        if (links[i] < 0)
            continue;
        branches[i].if_passed = find_link(&by_key, trees.at[i], if_passed.at[i]);
        branches[i].if_failed = find_link(&by_key, trees.at[i], if_failed.at[i]);
        PUSH(forest->branches, branches[i]);
    }
    return by_key;
}

// The attributes that describe votes start with `prefix`.
static Forest read_keyed_forest(const Call *call, const char *prefix, int64_t targets) {
    Forest forest = {.targets = targets};
    Table links = read_nodes(call, &forest);
    Reals weights = reals_attribute(call, format("%s_weights", prefix));
    Integers trees = column(call, format("%s_treeids", prefix), weights.count);
    Integers ids = column(call, format("%s_nodeids", prefix), weights.count);
    Integers chosen = column(call, format("%s_ids", prefix), weights.count);
    for (int i = 0; i < weights.count; i++) {
        // Some converters give branches votes too, which never count.
        int64_t leaf = -1 - find_link(&links, trees.at[i], ids.at[i]);
        if (leaf >= 0 && leaf < forest.leaves.count)
            PUSH(forest.leaves.at[leaf], (Vote){chosen.at[i], weights.at[i]});
    }
    return forest;
}

static Tensor *tree_features(const Call *call) {
    Tensor *x = input(call, 0);
    const Tensor *thresholds = tensor_attribute(call, "nodes_values_as_tensor");
    bool is_double = x->type == TYPE_F64 || (thresholds && thresholds->type == TYPE_F64);
    return feature_rows(x, is_double ? TYPE_F64 : TYPE_F32);
}

static Tensor *add_base_values(Tensor *scores, Reals bases) {
    if (!bases.count)
        return scores;
    Expr *base = broadcast_element(real_table(scores->type, bases), scores->shape);
    return map(scores->shape, add(element(scores), base));
}

static Tensor *build_tree_regressor(Call *call) {
    static const char *const names[] = {"SUM", "AVERAGE", "MIN", "MAX", NULL};
    static const Aggregate aggregates[] = {SUM, AVERAGE, LEAST, MOST};
    Forest forest = read_keyed_forest(call, "target", int_attribute(call, "n_targets", 1));
    Tensor *scores =
        aggregate_scores(&forest, tree_features(call),
                         aggregates[choice_attribute(call, "aggregate_function", names)]);
    scores = add_base_values(scores, reals_attribute(call, "base_values"));
    return cast_tensor(TYPE_F32, post_transform(post_transform_attribute(call), scores));
}

static bool all_equal(Integers values) {
    FOR_EACH (value, values)
        if (value != values.at[0])
            return false;
    return true;
}

// Converters give a binary classifier one score, whichever class they file it under. It is the
// second class's probability if no weight is negative and no transform follows, or else a margin.
static Tensor *binary_scores(const Call *call, const Forest *forest, Reals bases) {
    bool is_probability = post_transform_attribute(call) == POST_NONE;
    Reals weights = reals_attribute(call, "class_weights");
    FOR_EACH (weight, weights)
        is_probability = is_probability && weight >= 0;
    Tensor *sums = forest_scores(forest, tree_features(call), OP_ADD);
    Tensor *score = reduce_axes(OP_ADD, sums->shape, axis_range(1, 2, 2), element(sums));
    return scores_of_both_classes(add_base_values(score, bases), is_probability ? 1 : 0);
}

static Tensor *build_tree_classifier(Call *call) {
    Classes classes = read_classes(call, "classlabels_int64s");
    Forest forest = read_keyed_forest(call, "class", classes.count);
    Reals bases = reals_attribute(call, "base_values");
    Tensor *scores =
        classes.count == 2 && bases.count < 2 && all_equal(ints_attribute(call, "class_ids"))
            ? binary_scores(call, &forest, bases)
            : add_base_values(forest_scores(&forest, tree_features(call), OP_ADD), bases);
    set_prediction(call, classes, scores, scores);
    return NULL;
}

const Operator tree_operators[] = {
    {"ai.onnx.ml.TreeEnsemble", build_tree_ensemble},
    {"ai.onnx.ml.TreeEnsembleClassifier", build_tree_classifier, .note = NAMED_CLASSES_NOTE},
    {"ai.onnx.ml.TreeEnsembleRegressor", build_tree_regressor},
    {0},
};
