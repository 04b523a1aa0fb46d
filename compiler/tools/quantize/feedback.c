// With the Gram matrix as L * L', the error of a row's result is a sum of squares, of which each
// has one more weight's error than the last. So each weight goes to the code that makes its own
// square smallest. This form of GPTQ, which needs no inverse, is called LDLQ (arXiv 2307.13304).
#include "compiler/tools/quantize/feedback.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LANES = 4, TILE_ROWS = 4, STRIP = 2 * LANES };

typedef float Vector __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float))));

// One value for each of STRIP neighbouring rows or columns.
typedef union {
    float at[STRIP];
    Vector halves[2];
} Strip;

// sums[r] = the sum over i of factors[r * row_step + i * step] * strips[i]
static void multiply_tile(const float *factors, int64_t row_step, int64_t step, const Strip *strips,
                          int64_t count, Strip sums[TILE_ROWS]) {
    Vector low[TILE_ROWS] = {0};
    Vector high[TILE_ROWS] = {0};
    for (int64_t i = 0; i < count; i++, factors += step) {
#pragma GCC unroll 4
        for (int r = 0; r < TILE_ROWS; r++) {
            low[r] += factors[r * row_step] * strips[i].halves[0];
            high[r] += factors[r * row_step] * strips[i].halves[1];
        }
    }
#pragma GCC unroll 4
    for (int r = 0; r < TILE_ROWS; r++)
        sums[r] = (Strip){.halves = {low[r], high[r]}};
}

Gram *new_gram(int64_t depth) {
    Gram *gram = NEW(Gram);
    gram->depth = round_up(depth, STRIP);
    gram->sums = NEW_ARRAY(float, gram->depth * gram->depth);
    return gram;
}

void add_to_gram(Gram *gram, Matrix data) {
    enum { CHUNK = 256 }; // of rows, so that a panel stays in the cache
    int64_t depth = gram->depth;
    gram->rows += data.rows;
    Strip *panels = NEW_ARRAY(Strip, depth / STRIP * CHUNK);
    for (int64_t first = 0; first < data.rows; first += CHUNK) {
        int64_t count = MIN(data.rows - first, CHUNK);
        for (int64_t i = 0; i < count; i++)
            for (int64_t k = 0; k < depth; k += STRIP)
                memcpy(&panels[k / STRIP * CHUNK + i], data.at + (first + i) * depth + k,
                       sizeof(Strip));
        for (int64_t row = 0; row < depth; row += TILE_ROWS) {
            for (int64_t column = 0; column <= row; column += STRIP) {
                Strip sums[TILE_ROWS];
                multiply_tile((const float *)(panels + row / STRIP * CHUNK) + row % STRIP, 1, STRIP,
                              panels + column / STRIP * CHUNK, count, sums);
                for (int r = 0; r < TILE_ROWS; r++)
                    for (int c = 0; c < STRIP; c++)
                        gram->sums[(row + r) * depth + column + c] += sums[r].at[c];
            }
        }
    }
}

typedef struct {
    float size;
    int64_t place;
} Channel;

static int compare_channels(const void *first, const void *second) {
    const Channel *a = first;
    const Channel *b = second;
    return a->size != b->size ? (a->size > b->size ? 1 : -1) : a->place > b->place ? 1 : -1;
}

bool is_finite_gram(Gram gram) {
    for (int64_t k = 0; k < gram.depth; k++)
        if (!(gram.sums[k * gram.depth + k] < 1e32F))
            return false;
    return true;
}

static float factor_of(Gram gram, int64_t place) {
    return gram.factors ? gram.factors[place] : 1;
}

// From the least to the greatest. Each size is raised by a share of itself, which weakens the
// correlations, and of the median, which speaks for channels that the examples have left idle. The
// fewer the rows, the larger the shares must be, or the codes would suit only those rows.
static Channel *sorted_channels(Gram gram) {
    float scarcity = (float)gram.depth / (float)MAX(gram.rows, 1);
    const float of_itself = 0.02F + 1.5F * scarcity, of_median = 0.05F + 6 * scarcity;
    const float least = 1e-30F;
    Channel *channels = NEW_ARRAY(Channel, gram.depth);
    for (int64_t k = 0; k < gram.depth; k++)
        channels[k] = (Channel){gram.sums[k * gram.depth + k], k};
    qsort(channels, (size_t)gram.depth, sizeof *channels, compare_channels);
    float median = channels[gram.depth / 2].size;
    for (Channel *it = channels; it < channels + gram.depth; it++)
        it->size = ((1 + of_itself) * it->size + of_median * median + least) *
                   factor_of(gram, it->place) * factor_of(gram, it->place);
    qsort(channels, (size_t)gram.depth, sizeof *channels, compare_channels);
    return channels;
}

// The fourth root minimises the error if a block's step is in proportion to its weights. But a
// channel whose weights dwarfed the others would spoil their block.
const float *balancing_factors(Matrix weights, Gram gram) {
    const double limit = 16, most_excess = 4;
    ASSERT(weights.depth == gram.depth);
    const Channel *channels = sorted_channels(gram);
    const double *squares = relative_squares(weights);
    float *factors = NEW_ARRAY(float, gram.depth);
    for (const Channel *it = channels; it < channels + gram.depth; it++) {
        double size = (double)it->size / channels[gram.depth / 2].size;
        double factor =
            fmax(pow(squares[it->place] / size, 0.25), sqrt(squares[it->place]) / most_excess);
        factors[it->place] = (float)fmax(fmin(factor, limit), 1 / limit);
    }
    return factors;
}

const float *importance_of_places(Gram gram) {
    const Channel *channels = sorted_channels(gram);
    float *importance = NEW_ARRAY(float, gram.depth);
    for (int64_t k = 0; k < gram.depth; k++)
        importance[channels[k].place] = channels[k].size / channels[gram.depth - 1].size;
    return importance;
}

// Cholesky's L, for the channels in this order, a strip of rows at a time.
static float *factorize(Gram gram, const Channel *channels) {
    int64_t depth = gram.depth;
    float *lower = NEW_ARRAY(float, depth *depth);
    Strip *strip = NEW_ARRAY(Strip, depth);
    Strip sums[TILE_ROWS] = {0};
    for (int64_t first = 0; first < depth; first += STRIP) {
        for (int64_t k = 0; k < first + STRIP; k++) {
            const float *earlier = lower + k * depth;
            if (k % TILE_ROWS == 0)
                multiply_tile(earlier, depth, 1, strip, k, sums);
            for (int64_t row = MAX(first, k); row < first + STRIP; row++) {
                int64_t a = channels[row].place;
                int64_t b = channels[k].place;
                float rest = row == k ? channels[k].size
                                      : gram.sums[MAX(a, b) * depth + MIN(a, b)] *
                                            factor_of(gram, a) * factor_of(gram, b);
                rest -= sums[k % TILE_ROWS].at[row - first];
                for (int64_t j = k - k % TILE_ROWS; j < k; j++)
                    rest -= earlier[j] * strip[j].at[row - first];
                strip[k].at[row - first] = lower[row * depth + k] =
                    row == k ? sqrtf(fmaxf(rest, channels[k].size / 100)) : rest / earlier[k];
            }
        }
    }
    return lower;
}

// The greatest channel goes first, when the most others are left to help it. Row t of the result
// tells how much of each earlier turn's error turn t takes on.
static float *shares_of_errors(Gram gram, const Channel *channels) {
    int64_t depth = gram.depth;
    const float *lower = factorize(gram, channels);
    float *shares = NEW_ARRAY(float, depth *depth);
    for (int64_t turn = 0, k = depth - 1; turn < depth; turn++, k--)
        for (int64_t earlier = 0; earlier < turn; earlier++)
            shares[turn * depth + earlier] =
                lower[(depth - 1 - earlier) * depth + k] / lower[k * depth + k];
    return shares;
}

void round_with_feedback(Matrix weights, Gram gram, const RoundedMatrix *rounded) {
    int64_t depth = gram.depth;
    int64_t blocks = weights.depth / rounded->block;
    const Channel *channels = sorted_channels(gram);
    const float *shares = shares_of_errors(gram, channels);
    Strip *errors = NEW_ARRAY(Strip, depth);
    Grid *grids = NEW_ARRAY(Grid, STRIP * blocks);
    Strip sums[TILE_ROWS] = {0};
    for (int64_t first = 0; first < weights.rows; first += STRIP) {
        int64_t rows = MIN(weights.rows - first, STRIP);
        for (int64_t i = 0; i < rows * blocks; i++)
            grids[i] = grid_of(rounded, first * blocks + i);
        for (int64_t turn = 0; turn < depth; turn++) {
            const float *own = shares + turn * depth;
            int64_t place = channels[depth - 1 - turn].place;
            const Grid *grid = grids + place / rounded->block;
            if (turn % TILE_ROWS == 0)
                multiply_tile(own, depth, 1, errors, turn, sums);
            for (int64_t r = 0; r < rows && place < weights.depth; r++, grid += blocks) {
                float weight = weights.at[(first + r) * weights.depth + place];
                float wanted = weight + sums[turn % TILE_ROWS].at[r];
                for (int64_t j = turn - turn % TILE_ROWS; j < turn; j++)
                    wanted += own[j] * errors[j].at[r];
                float step = nearest_step(grid, wanted);
                rounded->codes[(first + r) * weights.depth + place] = (int8_t)(step + grid->zero);
                errors[turn].at[r] = weight - step * grid->scale;
            }
        }
    }
}
