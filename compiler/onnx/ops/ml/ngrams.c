// TfIdfVectorizer. The pool's n-grams form a trie, which is walked from each token of the input, so
// the work does not depend on the size of the pool.
#include "compiler/onnx/ops/ml/ml.h"
#include "compiler/tensorlib/lookup.h"

// Numbers distinct values from 1, in the order in which they come.
typedef struct {
    Integers values;
    Table numbers;
} Numbering;

static int64_t number_of(Numbering *it, int64_t value) {
    Expr *key = integer(value);
    if (!table_get(&it->numbers, key)) {
        PUSH(it->values, value);
        table_set(&it->numbers, key, integer(it->values.count));
    }
    return ((const Expr *)table_get(&it->numbers, key))->lo;
}

// At run time, the number of a value, or 0 if it has none.
static Expr *find_number(const Numbering *it, Expr *value) {
    Lookup lookup = make_lookup(integer_table(TYPE_I64, it->values));
    return plus(look_up(&lookup, value), 1);
}

// Node 0 is the root. Any other has the number of the edge to it, `parent * radix + word`.
typedef struct {
    Numbering words, edges;
    int64_t radix;
    int depth;
    Integers ends; // the node of each n-gram of the pool, or 0 if its length is not wanted
} Trie;

// The pool lists the words, then the pairs, and so on.
static Trie read_pool(const Call *call, Integers pool) {
    Integers starts = ints_attribute(call, "ngram_counts");
    if (!pool.count)
        fail("the pool is missing, or is not of the input's type");
    if (!starts.count)
        fail("'ngram_counts' is missing");
    Trie trie = {.radix = (int64_t)pool.count + 1};
    FOR_EACH (start, starts) {
        int length = start_index + 1;
        int64_t stop = length < starts.count ? starts.at[length] : pool.count;
        if (start < 0 || stop < start || stop > pool.count || (stop - start) % length)
            fail("'ngram_counts' does not divide the pool into whole n-grams");
        bool is_wanted = length >= required_int(call, "min_gram_length") &&
                         length <= required_int(call, "max_gram_length");
        for (int64_t gram = start; gram < stop; gram += length) {
            int64_t node = 0;
            for (int64_t at = gram; is_wanted && at < gram + length; at++)
                node =
                    number_of(&trie.edges, node * trie.radix + number_of(&trie.words, pool.at[at]));
            trie.depth = node ? length : trie.depth;
            PUSH(trie.ends, node);
        }
    }
    return trie;
}

// Counts the n-grams in each row of tokens, with even gaps up to `most_skips`. Each is counted in
// the column that `columns` gives it, and equal n-grams must have the same one.
static Tensor *count_grams(Tensor *tokens, const Trie *trie, int64_t most_skips, Integers columns,
                           int64_t width) {
    Integers by_node = {0};
    while (by_node.count <= trie->edges.values.count)
        PUSH(by_node, -1);
    FOR_EACH (node, trie->ends)
        by_node.at[node] = node ? columns.at[node_index] : -1;
    Tensor *words = map(tokens->shape, find_number(&trie->words, element(tokens)));
    Expr *length = tokens->shape.at[1];
    Dims rows = DIMS(tokens->shape.at[0]);
    Expr *row = index_over(rows).at[0];
    Tensor *zeros = map(DIMS(rows.at[0], integer(width)), number(TYPE_F32, 0));

    Program *program = begin_program(rows);
    Code *code = &program->code;
    Tensor *counts = program_result_from(program, zeros);
    Expr *skips = begin_for(code, "skips", integer(0),
                            minimum(integer(trie->depth > 1 ? most_skips + 1 : 1), length));
    Expr *first = begin_for(code, "first", integer(0), length);
    Expr *at = mutable(code, "at", first);
    Expr *node = mutable(code, "node", integer(0));
    begin_while(code, less(at, length));
    Expr *word = load(words, DIMS(row, at));
    assign(code, node, find_number(&trie->edges, add(times(node, trie->radix), word)));
    Expr *column = let(code, "column", load(integer_table(TYPE_I64, by_node), DIMS(node)));
    // A single word has no gaps, so it counts only once.
    Expr *is_new = either(equal(skips, integer(0)), less(first, at));
    begin_when(code, both(at_most(integer(0), column), is_new));
    Expr *count = load(counts, DIMS(row, column));
    assign(code, count, add(count, like(count, 1)));
    end(code);
    assign(code, at, choose(equal(node, integer(0)), length, add(at, plus(skips, 1))));
    end(code);
    end(code);
    end(code);
    end_program(program);
    return counts;
}

static int64_t output_width(Integers places) {
    int64_t width = 0;
    FOR_EACH (place, places) {
        if (place < 0 || place >= MAX_EXTENT)
            fail("an n-gram's index is out of range");
        width = MAX(width, place + 1);
    }
    return width;
}

// Whether no two n-grams are equal or share a column, and the columns have few gaps.
static bool has_own_columns(const Trie *trie, Integers places, int64_t width) {
    enum { MOST_COLUMNS_PER_GRAM = 16 };
    Table nodes = {0};
    Table columns = {0};
    FOR_EACH (node, trie->ends)
        if ((node && !table_add(&nodes, integer(node))) ||
            !table_add(&columns, integer(places.at[node_index])))
            return false;
    return width / MOST_COLUMNS_PER_GRAM <= places.count;
}

// The n-grams' weights in the order of their columns.
static Reals weights_by_column(Reals weights, Integers places, int64_t width) {
    if (weights.count <= 1)
        return weights;
    Reals moved = {.at = NEW_ARRAY(double, width), .count = (int)width};
    FOR_EACH (place, places)
        moved.at[place] = weights.at[place_index];
    return moved;
}

typedef enum { TF, IDF, TFIDF } Mode;

static Tensor *weighted(Tensor *counts, Mode mode, Reals weights) {
    Expr *value = mode == IDF ? minimum(element(counts), number(TYPE_F32, 1)) : element(counts);
    if (weights.count)
        value = mul(value, broadcast_element(real_table(TYPE_F32, weights), counts->shape));
    return map(counts->shape, value);
}

// Adds each column to the one that `places` names.
static Tensor *collect_columns(Tensor *columns, Integers places, int64_t width) {
    Dims i = index_over(columns->shape);
    Tensor *zeros = map(dims_with(columns->shape, 1, integer(width)), number(TYPE_F32, 0));
    Expr *place = load(integer_table(TYPE_I64, places), DIMS(i.at[1]));
    return scatter(OP_ADD, zeros, DIMS(i.at[0], place), columns, axis_range(1, 2, 2));
}

// Strings are replaced by numbers, in the input and in the pool alike.
static Tensor *numbered_tokens(const Call *call, Integers *pool) {
    if (!holds_strings(input_value(call, 0))) {
        *pool = ints_attribute(call, "pool_int64s");
        return input(call, 0);
    }
    Texts words = {0};
    *pool = number_texts(texts_attribute(call, "pool_strings"), &words);
    return find_strings(string_input(call, 0), words);
}

static Tensor *build_tf_idf_vectorizer(Call *call) {
    static const char *const modes[] = {"TF", "IDF", "TFIDF", NULL};
    Mode mode = (Mode)choice_attribute(call, "mode", modes);
    Integers pool;
    Tensor *x = numbered_tokens(call, &pool);
    if (x->shape.rank < 1 || x->shape.rank > 2)
        fail("input 0 has shape %s, but needs 1 or 2 axes", dims_text(x->shape));
    Tensor *tokens = feature_rows(x, TYPE_I64);
    int64_t skips = required_int(call, "max_skip_count");
    if (skips < 0 || skips >= MAX_EXTENT)
        fail("'max_skip_count' is out of range");
    Trie trie = read_pool(call, pool);
    Integers places = ints_attribute(call, "ngram_indexes");
    expect_count("ngram_indexes", places.count, trie.ends.count);
    int64_t width = output_width(places);
    Reals weights = floats_attribute(call, "weights");
    weights.count = mode == TF ? 0 : weights.count;
    if (weights.count > 1)
        expect_count("weights", weights.count, places.count);

    Tensor *y = NULL;
    if (has_own_columns(&trie, places, width)) {
        y = weighted(count_grams(tokens, &trie, skips, places, width), mode,
                     weights_by_column(weights, places, width));
    } else {
        Tensor *by_node = count_grams(tokens, &trie, skips, trie.ends, trie.edges.values.count + 1);
        Tensor *by_gram = take_along(by_node, 1, integer_table(TYPE_I64, trie.ends));
        y = collect_columns(weighted(by_gram, mode, weights), places, width);
    }
    return reshape(y, dims_from(y->shape, 2 - x->shape.rank));
}

const Operator ngram_operators[] = {
    {"TfIdfVectorizer", build_tf_idf_vectorizer},
    {0},
};
