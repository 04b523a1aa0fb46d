// Exact products of bytes, on a machine whose instruction for them sums in 16 bits and saturates.
//
// Real data seldom come near that. Packing works out from the weights, for each pair of places in a
// panel, how large the data there may be before a 16-bit sum of several products could overflow in
// any column. A tile compares a chunk of its data with those limits, and then takes the quickest of
// four loops that is sure to be exact:
//
//     Products in a 16-bit sum        8    4    2    none
//     Instructions for 32 products   18   20   24    32, and some to widen the operands
//     Multiplications among them     10   12   16    16
//
// They all give the same sums, so the data decide only how long a run takes.
#include "compiler/ir/evaluate.h"
#include "targets/cpu/microkernels/microkernels.h"

#include <stdlib.h>

enum { WORD = 4, CHUNK_WORDS = 16, LONG_WORDS = 4 };

static bool serves(const Node *node, const Machine *machine) {
    return machine->has_saturating_dots && takes_words(node, TYPE_U8, TYPE_I8, WORD) &&
           reads_only_weights(node->factor) && dims_are_static(node->extents) &&
           !node->factor->args[0]->tensor->is_saturating;
}

// The innermost loop's. Four products in a sum come from two neighbouring words.
static int64_t words_of(const Node *node) {
    return node->extents.at[node->extents.rank - 2]->lo;
}

// The largest data that keep the sum of a pair's products within int16, in every column. The sum
// runs over the same pair of `words` words, each of which is a row of the panel.
static uint8_t limit_of(const int8_t *pair, int words, int64_t columns) {
    int largest = 1;
    for (int64_t column = 0; column < columns; column++) {
        int total = 0;
        int magnitude = 0;
        for (int word = 0; word < words; word++) {
            const int8_t *weights = pair + (word * columns + column) * WORD;
            total += weights[0] + weights[1];
            magnitude += abs(weights[0]) + abs(weights[1]);
        }
        // The sum of either the positive weights or the negative ones, whichever is larger.
        largest = MAX(largest, (magnitude + abs(total)) / 2);
    }
    return (uint8_t)MIN(INT16_MAX / largest, UINT8_MAX);
}

// Shaped as the panels are, without their columns. Each pair's first byte is its limit for sums of
// four, and its second that for sums of two.
static Tensor *short_limits(Tensor *panels) {
    int axis = panels->shape.rank - 2;
    int64_t columns = panels->shape.at[axis]->lo;
    int64_t count = static_count(panels) / columns;
    bool has_even_words = panels->shape.at[axis - 1]->lo % 2 == 0;
    const int8_t *weights = tensor_data(panels);
    uint8_t *limits = allocate((size_t)count, 1);
    for (int64_t place = 0; place < count; place += 2) {
        int64_t word = place / WORD;
        const int8_t *pair = weights + word * WORD * columns + place % WORD;
        if (has_even_words)
            limits[place] = word % 2 ? limits[place - WORD] : limit_of(pair, 2, columns);
        limits[place + 1] = limit_of(pair, 1, columns);
    }
    Tensor *tensor = literal(TYPE_U8, dims_remove(panels->shape, axis), limits);
    tensor->name = "limits";
    return tensor;
}

// One limit for each chunk of each panel, for sums of eight. It is in every byte of a word.
static Tensor *long_limits(Tensor *panels) {
    int axis = panels->shape.rank - 2;
    int64_t columns = panels->shape.at[axis]->lo;
    int64_t chunks = static_count(panels) / (columns * WORD * CHUNK_WORDS);
    const int8_t *weights = tensor_data(panels);
    uint32_t *limits = allocate((size_t)chunks, sizeof *limits);
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        uint8_t limit = UINT8_MAX;
        for (int word = 0; word < CHUNK_WORDS; word += LONG_WORDS) {
            const int8_t *row = weights + (chunk * CHUNK_WORDS + word) * WORD * columns;
            uint8_t first = limit_of(row, LONG_WORDS, columns);
            uint8_t second = limit_of(row + 2, LONG_WORDS, columns);
            limit = MIN(limit, MIN(first, second));
        }
        limits[chunk] = limit * 0x01010101U;
    }
    Dims shape = dims_slice(panels->shape, 0, axis);
    shape.at[axis - 1] = divide(shape.at[axis - 1], integer(CHUNK_WORDS));
    Tensor *tensor = literal(TYPE_I32, shape, limits);
    tensor->name = "long_limits";
    return tensor;
}

// Machines that share panels also share their limits.
static Tensor *limits_of(Tensor *panels, bool are_long) {
    static const char keys[2];
    Table *known = session_singleton(&keys[are_long], sizeof(Table));
    if (!table_get(known, panels))
        table_set(known, panels, (are_long ? long_limits : short_limits)(panels));
    return table_get(known, panels);
}

// Only data that start from zero, as after a ReLU, are often small enough for sums of eight. Any
// others have a zero point, which the epilogue takes out of the sum.
static bool tries_long_sums(const Node *node, const Tile *tile) {
    Exprs differences = parts_of(node->value, OP_SUB);
    FOR_EACH (difference, differences)
        if (difference->args[0] == accumulator(TYPE_I32))
            return false;
    return tile->rows > 1 && words_of(node) % CHUNK_WORDS == 0;
}

// The limits become part of the factor, which makes them operands of the kernel.
static Expr *pack(const Node *node, const Tile *tile) {
    Expr *panels = pack_panels(node, tile, node->factor->args[0], true);
    Exprs parts = {0};
    PUSH(parts, cast(TYPE_I32, panels));
    int columns = panels->tensor->shape.rank - 2;
    Dims index = dims_remove(load_index(panels), columns);
    PUSH(parts, cast(TYPE_I32, load(limits_of(panels->tensor, false), index)));
    if (tries_long_sums(node, tile)) {
        index = dims_slice(index, 0, columns);
        index.at[columns - 1] = divide(index.at[columns - 1], integer(CHUNK_WORDS));
        PUSH(parts, load(limits_of(panels->tensor, true), index));
    }
    return intrinsic("with_limits", TYPE_I32, parts);
}

// Each byte's largest value among the tile's rows, for a vector of words; and `largest`, or NULL.
static Expr *largest_at(const Job *job, const Products *products, const AxisValues *k,
                        Expr *largest) {
    for (int r = 0; r < products->rows; r++) {
        Expr *words = word_at(products->data[r], k);
        largest = largest ? let(job->code, "largest",
                                intrinsic("max_bytes", TYPE_I32, EXPRS(largest, words)))
                          : words;
    }
    return largest;
}

// A number that the runtime's function `name` works out from a vector.
static Expr *summary_of(const Job *job, const char *name, const char *hint, Expr *vector) {
    Expr *result = mutable(job->code, hint, number(TYPE_I32, 0));
    Stmt *call = emit(job->code, (Stmt){.kind = STMT_CALL, .text = name, .target = result});
    PUSH(call->args, vector->flags & IS_VECTOR ? vector : mutable_vector(job->code, "all", vector));
    return result;
}

// Which bytes of a vector of words exceed their limits, in any row of the tile.
static Expr *excess_at(const Job *job, const Products *products, const AxisValues *k,
                       Expr *excess) {
    Expr *largest = largest_at(job, products, k, NULL);
    Table seen = {0}; // a tile may span several panels
    for (int v = 0; v < job->tile->vectors; v++) {
        Expr *limits = word_at(products->weights[v]->args[1], k);
        if (!table_add(&seen, limits))
            continue;
        Expr *own = intrinsic("excess", TYPE_I32, EXPRS(largest, limits));
        excess = let(job->code, "excess", excess ? binary(OP_OR, excess, own) : own);
    }
    return excess;
}

// How many products a 16-bit sum is sure to hold, in the chunk that begins at the word `first`.
static Expr *safe_terms(const Job *job, const Products *products, AxisValues k, Expr *first) {
    int64_t words = words_of(job->node);
    int64_t lanes = MIN(job->tile->lanes, words);
    Expr *excess = NULL;
    for (int64_t done = 0; done < MIN(CHUNK_WORDS, words); done += lanes) {
        // The last vector may overlap the one before it.
        Expr *start = words % CHUNK_WORDS ? minimum(plus(first, done), integer(words - lanes))
                                          : plus(first, done);
        k = at_word(job, k, add(start, lane_variable(integer(lanes))));
        excess = excess_at(job, products, &k, excess);
    }
    return summary_of(job, "v_safe_terms", "terms", excess);
}

// Whether the chunk's data are all within the limit for sums of eight, in each panel.
static Expr *has_long_sums(const Job *job, const Products *products, AxisValues k, Expr *first) {
    Expr *largest = NULL;
    for (int done = 0; done < CHUNK_WORDS; done += job->tile->lanes) {
        k = at_word(job, k, add(plus(first, done), lane_variable(integer(job->tile->lanes))));
        largest = largest_at(job, products, &k, largest);
    }
    k = at_word(job, k, first);
    Expr *excess = NULL;
    Table seen = {0};
    for (int v = 0; v < job->tile->vectors; v++) {
        Expr *limit = substitute(products->weights[v]->args[2], &k);
        Expr *own = intrinsic("bytes_beyond", TYPE_I32, EXPRS(largest, limit));
        if (table_add(&seen, limit))
            excess = excess ? binary(OP_OR, excess, own) : own;
    }
    return equal(summary_of(job, "v_any_bit", "exceeds", excess), number(TYPE_I32, 0));
}

// Adds LONG_WORDS words of the rows from `first` to `stop`, whose 16-bit sums stay in registers.
static void add_long_sums_of(const Job *job, const Products *products, const AxisValues *at,
                             int first, int stop) {
    Expr *parts[MOST_ROWS][MOST_VECTORS];
    for (int i = 0; i < LONG_WORDS; i++) {
        for (int r = first; r < stop; r++) {
            for (int v = 0; v < job->tile->vectors; v++) {
                Expr *data = word_at(products->data[r], &at[i]);
                Expr *weights = word_at(products->weights[v]->args[0], &at[i]);
                if (i == 0)
                    parts[r][v] =
                        mutable_vector(job->code, "part",
                                       intrinsic("multiply_bytes", TYPE_I32, EXPRS(data, weights)));
                else
                    assign(job->code, parts[r][v],
                           intrinsic("dot_in_halves", TYPE_I32, EXPRS(data, weights, parts[r][v])));
            }
        }
    }
    for (int r = first; r < stop; r++)
        for (int v = 0; v < job->tile->vectors; v++)
            assign(job->code, products->sums[r][v],
                   intrinsic("add_halves", TYPE_I32, EXPRS(parts[r][v], products->sums[r][v])));
}

// The registers that the tile's sums leave hold the 16-bit sums of a few rows at a time.
static void add_long_sums(const Job *job, const Products *products, AxisValues k, Range chunk) {
    int vectors = job->tile->vectors;
    int together = MAX((job->machine->registers - 2) / vectors - products->rows - 1, 1);
    Expr *word = begin_steps(job->code, "k", chunk.start, chunk.stop, LONG_WORDS);
    AxisValues at[LONG_WORDS];
    for (int i = 0; i < LONG_WORDS; i++) {
        at[i] = at_word(job, k, plus(word, i));
        products->begin_step(products->context, &at[i]);
    }
    for (int r = 0; r < products->rows; r += together) {
        emit(job->code, (Stmt){.kind = STMT_CALL, .text = "v_reload"});
        add_long_sums_of(job, products, at, r, MIN(r + together, products->rows));
    }
    end(job->code);
}

// Each 16-bit sum takes a pair from each of `words` words, which is 1 or 2.
static void add_in_16_bits(const Job *job, const Products *products, AxisValues k, Range chunk,
                           int words) {
    Expr *word = begin_steps(job->code, "k", chunk.start, chunk.stop, words);
    AxisValues at[2];
    for (int i = 0; i < words; i++) {
        at[i] = at_word(job, k, plus(word, i));
        products->begin_step(products->context, &at[i]);
    }
    for (int r = 0; r < products->rows; r++) {
        for (int v = 0; v < job->tile->vectors; v++) {
            Exprs args = {0};
            for (int i = 0; i < words; i++) {
                PUSH(args, word_at(products->data[r], &at[i]));
                PUSH(args, word_at(products->weights[v]->args[0], &at[i]));
            }
            PUSH(args, products->sums[r][v]);
            assign(job->code, products->sums[r][v],
                   intrinsic(words == 2 ? "dot_by_fours" : "dot_by_twos", TYPE_I32, args));
        }
    }
    end(job->code);
}

// The even bytes and then the odd ones are widened to int16, as their products with 1 and 0.
static void add_widened(const Job *job, const Products *products, AxisValues k, Range chunk) {
    Expr *is_odd = cast(TYPE_I32, begin_for(job->code, "odd", integer(0), integer(2)));
    Expr *ones = mutable_vector(
        job->code, "ones", binary(OP_SHL, like(is_odd, 0x10001), mul(is_odd, like(is_odd, 8))));
    k = at_word(job, k, begin_for(job->code, "k", chunk.start, chunk.stop));
    products->begin_step(products->context, &k);
    Expr *weights[MOST_VECTORS];
    for (int v = 0; v < job->tile->vectors; v++)
        weights[v] = let(job->code, "w",
                         intrinsic("multiply_bytes", TYPE_I32,
                                   EXPRS(ones, word_at(products->weights[v]->args[0], &k))));
    for (int r = 0; r < products->rows; r++) {
        Expr *data =
            let(job->code, "x",
                intrinsic("multiply_bytes", TYPE_I32, EXPRS(word_at(products->data[r], &k), ones)));
        for (int v = 0; v < job->tile->vectors; v++)
            assign(job->code, products->sums[r][v],
                   intrinsic("dot_pairs", TYPE_I32, EXPRS(data, weights[v], products->sums[r][v])));
    }
    end_loops(job, 2);
}

static void reduce(const Job *job, const Products *products) {
    AxisValues k = {0};
    int opened = begin_outer_steps(job, &k);
    int64_t words = words_of(job->node);
    Range chunk = {begin_steps(job->code, "chunk", integer(0), integer(words), CHUNK_WORDS)};
    chunk.stop = plus(chunk.start, CHUNK_WORDS);
    if (words % CHUNK_WORDS)
        chunk.stop = let(job->code, "stop", minimum(chunk.stop, integer(words)));
    if (products->weights[0]->count > 2 && products->rows > 1) {
        begin_if(job->code, has_long_sums(job, products, k, chunk.start));
        add_long_sums(job, products, k, chunk);
        begin_else(job->code);
        opened++;
    }
    Expr *terms = safe_terms(job, products, k, chunk.start);
    for (int together = words % 2 ? 1 : 2; together > 0; together--, opened++) {
        begin_if(job->code, at_most(like(terms, 2 * together), terms));
        add_in_16_bits(job, products, k, chunk, together);
        begin_else(job->code);
    }
    add_widened(job, products, k, chunk);
    end_loops(job, opened + 1);
}

const Microkernel checked_dots_microkernel = {
    .name = "checked dots",
    .serves = serves,
    .depth_group = WORD,
    .products_per_instruction = WORD,
    .spare_registers = 5, // for a second word of each operand, and for the 16-bit sums
    .most_row_vectors = MOST_VECTORS,
    .has_narrow_weights = true,
    .pack = pack,
    .reduce = reduce};
