// One row times 4-bit weights, on a machine that multiplies bytes. Widening each nibble to a float
// would take longer than reading it from memory. Instead the row is split, a chunk at a time, into
// 24-bit integers, which is all the precision that the chunk's largest float32 has. Their three
// bytes then meet the nibbles in integer instructions that take four products for each lane.
#include "targets/cpu/microkernels/microkernels.h"

enum {
    MOST_CHUNK_WORDS = 8,
    MOST_RUN_WORDS = 4, // more could overflow the 16-bit sums
    MOST_DEPTH = 16384, // the split row lies on the stack
    PLANES = 3,
    VECTORS_AT_ONCE = 2,
};

// A row of data as bytes; and for each chunk of it, their unit and its negated sum.
typedef struct {
    Tensor *planes, *chunks;
} SplitRow;

// The load of the word from which a code takes its nibble, or NULL.
static Expr *word_behind(Expr *code) {
    static const Op steps[] = {OP_CAST, OP_AND, OP_SHR};
    for (int i = 0; code && i < COUNT_OF(steps); i++)
        code = code->op == steps[i] ? code->args[0] : NULL;
    return code && code->op == OP_LOAD ? code : NULL;
}

static int word_axis(const Job *job) {
    return job->node->extents.rank - 2;
}

static int64_t chunk_words(const Job *job) {
    int64_t words = job->node->extents.at[word_axis(job)]->lo;
    return MIN(words, words % MOST_CHUNK_WORDS ? MOST_RUN_WORDS : MOST_CHUNK_WORDS);
}

// The reduction's extents without its last, with the words of a block counted in chunks.
static Dims chunk_counts(const Job *job) {
    Dims counts = dims_slice(job->node->extents, 0, word_axis(job) + 1);
    counts.at[word_axis(job)] = divide(counts.at[word_axis(job)], integer(chunk_words(job)));
    return counts;
}

static bool can_split_row(const Job *job) {
    Dims extents = job->node->extents;
    if (!job->machine->splits_rows || extents.rank < 2 || !dims_are_static(extents) ||
        element_count(extents)->lo > MOST_DEPTH ||
        extents.at[word_axis(job)]->lo % chunk_words(job) || job->term->op != OP_LOAD ||
        !is_true(load_guard(job->term)))
        return false;
    Widening widening = widening_of(job, job->factor);
    Dims k = reduction_over(extents);
    Expr *along = add(times(k.at[word_axis(job)], NIBBLES_PER_WORD), k.at[extents.rank - 1]);
    return widening.scale && word_behind(widening.code) &&
           !(sub(job->term->args[0], along)->axes >> (MAX_RANK + word_axis(job)));
}

// Opens the loops over the chunks, sets `k` to a chunk's first weight, and returns its number.
static Expr *begin_chunks(const Job *job, AxisValues *k) {
    Dims counts = chunk_counts(job);
    Dims chunk = counts;
    for (int axis = 0; axis < counts.rank; axis++)
        k->at[MAX_RANK + axis] = chunk.at[axis] =
            begin_for(job->code, "k", integer(0), counts.at[axis]);
    k->at[MAX_RANK + word_axis(job)] = times(chunk.at[word_axis(job)], chunk_words(job));
    k->at[MAX_RANK + word_axis(job) + 1] = integer(0);
    return flatten_index(chunk, counts);
}

static const void *split_row(const Job *job, Expr *data, Expr *is_needed) {
    // The runtime multiplies nibbles with the dot product of bytes, where the set has one.
    job->kernel->features |= job->machine->dot_group == 4 ? KERNEL_BYTE_DOTS : 0;
    SplitRow *row = NEW(SplitRow);
    row->planes = local_array(job->code, "planes", TYPE_I32, element_count(job->node->extents)->lo);
    row->chunks =
        local_array(job->code, "chunks", TYPE_F32, 2 * element_count(chunk_counts(job))->lo);
    begin_when(job->code, is_needed);
    AxisValues k = {0};
    Expr *chunk = begin_chunks(job, &k);
    Stmt *call = emit(job->code, (Stmt){.kind = STMT_CALL, .text = "SPLIT_CHUNK"});
    PUSH(call->args, substitute(data, &k));
    PUSH(call->args, integer(chunk_words(job) * NIBBLES_PER_WORD));
    PUSH(call->args, load(row->planes, DIMS(times(chunk, chunk_words(job) * NIBBLES_PER_WORD))));
    PUSH(call->args, load(row->chunks, DIMS(times(chunk, 2))));
    end_loops(job, word_axis(job) + 2);
    return row;
}

// Adds one word of each of `count` vectors of columns. `first` is the word's place in the planes.
// A sum that is NULL begins with it.
static void add_word(const Job *job, const Products *tile, Expr *const *words, int count,
                     Expr *first, Expr *sums[][PLANES]) {
    const SplitRow *row = tile->prepared_row;
    Expr *low_nibbles = number(TYPE_I32, 0x0f0f0f0f);
    for (int odd = 0; odd < 2; odd++) {
        for (int plane = 0; plane < PLANES; plane++) {
            Expr *data =
                let(job->code, "bytes", load(row->planes, DIMS(plus(first, 4 * odd + plane))));
            for (int v = 0; v < count; v++) {
                Expr *nibbles = binary(
                    OP_AND, odd ? binary(OP_SHR, words[v], like(data, 4)) : words[v], low_nibbles);
                Expr **sum = &sums[v][plane];
                if (*sum)
                    assign(job->code, *sum,
                           intrinsic("dot_nibbles", TYPE_I32, EXPRS(data, nibbles, *sum)));
                else
                    *sum = mutable_vector(
                        job->code, "part",
                        intrinsic("multiply_nibbles", TYPE_I32, EXPRS(data, nibbles)));
            }
        }
    }
}

// The 32-bit sums of the two lower planes together, and of the highest.
typedef struct {
    Expr *low, *high;
} Totals;

// Also clears the planes' sums, for the next run of words.
static void add_to_totals(const Job *job, Totals *totals, Expr **sums) {
    Expr *low = intrinsic("lower_planes", TYPE_I32, EXPRS(sums[0], sums[1]));
    Expr *high = intrinsic("high_plane", TYPE_I32, EXPRS(sums[2]));
    totals->low = let(job->code, "low", totals->low ? add(totals->low, low) : low);
    totals->high = let(job->code, "high", totals->high ? add(totals->high, high) : high);
    for (int plane = 0; plane < PLANES; plane++)
        sums[plane] = NULL;
}

static void add_chunk(const Job *job, const Products *tile, int first_vector, AxisValues k,
                      Expr *chunk) {
    int count = MIN(job->tile->vectors - first_vector, VECTORS_AT_ONCE);
    Widening widenings[VECTORS_AT_ONCE];
    Expr *sums[VECTORS_AT_ONCE][PLANES] = {0};
    Totals totals[VECTORS_AT_ONCE] = {0};
    for (int v = 0; v < count; v++)
        widenings[v] = widening_of(job, tile->weights[first_vector + v]);
    // A dot product of bytes sums in 32 bits from the start.
    int64_t run =
        MIN(chunk_words(job), job->machine->dot_group == 4 ? MOST_CHUNK_WORDS : MOST_RUN_WORDS);
    Expr **word = &k.at[MAX_RANK + word_axis(job)];
    for (int64_t step = 0; step < chunk_words(job); step++, *word = plus(*word, 1)) {
        if (!first_vector)
            tile->begin_step(tile->context, &k);
        Expr *words[VECTORS_AT_ONCE];
        for (int v = 0; v < count; v++)
            words[v] = substitute(word_behind(widenings[v].code), &k);
        add_word(job, tile, words, count,
                 times(plus(times(chunk, chunk_words(job)), step), NIBBLES_PER_WORD), sums);
        for (int v = 0; v < count && (step + 1) % run == 0; v++)
            add_to_totals(job, &totals[v], sums[v]);
    }
    const SplitRow *row = tile->prepared_row;
    Expr *unit = load(row->chunks, DIMS(times(chunk, 2)));
    Expr *negated_sum = load(row->chunks, DIMS(plus(times(chunk, 2), 1)));
    for (int v = 0; v < count; v++) {
        Widening w = widenings[v];
        Expr *codes = multiply_add(cast(TYPE_F32, totals[v].high), like(unit, 1 << 16),
                                   cast(TYPE_F32, totals[v].low));
        codes = w.zero ? multiply_add(codes, unit, mul(substitute(w.zero, &k), negated_sum))
                       : mul(codes, unit);
        Expr *sum = tile->sums[0][first_vector + v];
        assign(job->code, sum, multiply_add(codes, substitute(w.scale, &k), sum));
    }
}

static void reduce_split_row(const Job *job, const Products *tile) {
    AxisValues k = {0};
    Expr *chunk = begin_chunks(job, &k);
    for (int v = 0; v < job->tile->vectors; v += VECTORS_AT_ONCE)
        add_chunk(job, tile, v, k, chunk);
    end_loops(job, word_axis(job) + 1);
}

const RowMicrokernel split_row_microkernel = {can_split_row, split_row, reduce_split_row};
