#include "compiler/passes/quant/rounding.h"

#include "runtime/core/bundle_scalar.h"

#include <float.h>
#include <stdlib.h>

enum { CANDIDATES = 8, TOP_NIBBLE = 15 };

// How many steps a block's range is cut into. Beyond 15, its ends are clipped for the sake of finer
// steps. With 8 bits clipping never pays, but one grid may happen to lie closer than another.
static const float nibble_steps[CANDIDATES] = {15, 14.25F, 14.6F, 15.4F, 15.8F, 16.2F, 16.6F, 17};
static const float byte_steps[CANDIDATES] = {254, 252.5F, 251, 249.5F, 248, 246.5F, 245, 243.5F};

float largest_magnitude(const float *weights, int64_t count) {
    float largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = max_float(largest, fabsf(weights[i]));
    return largest;
}

bool can_round(Matrix weights) {
    float largest = largest_magnitude(weights.at, weights.rows * weights.depth);
    return largest == 0 || (largest >= 1e-30F && largest <= 1e36F);
}

// A small matrix does about as much harm as a large one, and its shorter blocks cost fewer bytes.
int64_t block_for(WeightType type, Matrix weights) {
    enum { LARGE = 1 << 19 };
    bool is_int4 = type == WEIGHT_INT4;
    int64_t longest = is_int4 && weights.rows * weights.depth < LARGE ? 32 : 64;
    for (int64_t block = longest; block >= (is_int4 ? NIBBLES_PER_WORD : 32); block /= 2)
        if (weights.depth % block == 0)
            return block;
    return 0;
}

static Grid make_grid(WeightType type, float scale, float zero) {
    bool is_nibble = type == WEIGHT_INT4;
    return (Grid){scale, scale > 0 ? 1 / scale : 0, zero, is_nibble ? -zero : -INT8_MAX,
                  is_nibble ? TOP_NIBBLE - zero : INT8_MAX};
}

Grid grid_of(const RoundedMatrix *rounded, int64_t block_number) {
    return make_grid(rounded->type, narrow_decode(rounded->scales[block_number], FORMAT_BFLOAT16),
                     rounded->zeros[block_number]);
}

static inline float nearest_within(float steps, float least, float most) {
    return (float)round_within(steps, least, most);
}

float nearest_step(const Grid *grid, float weight) {
    return nearest_within(weight * grid->inverse, grid->least, grid->most);
}

static Grid candidate(WeightType type, float low, float high, int number) {
    float steps = (type == WEIGHT_INT4 ? nibble_steps : byte_steps)[number];
    float scale =
        narrow_decode(narrow_encode(high / steps - low / steps, FORMAT_BFLOAT16), FORMAT_BFLOAT16);
    if (scale < FLT_MIN)
        return make_grid(type, 0, 0);
    float centred = (TOP_NIBBLE - (high + low) / scale) / 2;
    return make_grid(type, scale, type == WEIGHT_INT4 ? nearest_within(centred, 0, TOP_NIBBLE) : 0);
}

static Grid best_grid(WeightType type, const float *weights, int64_t count,
                      const float *importance) {
    float low = 0;
    float high = 0;
    for (int64_t i = 0; i < count; i++) {
        low = MIN(low, weights[i]);
        high = MAX(high, weights[i]);
    }
    if (type == WEIGHT_INT8) {
        high = MAX(high, -low);
        low = -high;
    }
    // The candidates lie side by side, so that the C compiler can give each a lane.
    Grid grids[CANDIDATES];
    float inverses[CANDIDATES], least[CANDIDATES], most[CANDIDATES], errors[CANDIDATES] = {0};
    for (int c = 0; c < CANDIDATES; c++) {
        grids[c] = candidate(type, low, high, c);
        inverses[c] = grids[c].inverse;
        least[c] = grids[c].least;
        most[c] = grids[c].most;
    }
    for (int64_t i = 0; i < count; i++) {
        float share = importance ? importance[i] : 1;
        for (int c = 0; c < CANDIDATES; c++) {
            float steps = weights[i] * inverses[c];
            float error = steps - nearest_within(steps, least[c], most[c]);
            errors[c] += share * error * error;
        }
    }
    int best = 0;
    for (int c = 1; c < CANDIDATES; c++) {
        float ratio = grids[c].scale * inverses[best];
        best = ratio > 0 && errors[c] * ratio * ratio < errors[best] ? c : best;
    }
    return grids[best];
}

RoundedMatrix round_matrix(Matrix weights, WeightType type, int64_t block,
                           const float *importance) {
    int64_t count = weights.rows * weights.depth;
    RoundedMatrix rounded = {type, block, NEW_ARRAY(int8_t, count),
                             NEW_ARRAY(int8_t, count / block), NEW_ARRAY(uint16_t, count / block)};
    for (int64_t first = 0; first < count; first += block) {
        Grid grid = best_grid(type, weights.at + first, block,
                              importance ? importance + first % weights.depth : NULL);
        rounded.scales[first / block] = (uint16_t)narrow_encode(grid.scale, FORMAT_BFLOAT16);
        rounded.zeros[first / block] = (int8_t)grid.zero;
        for (int64_t i = first; i < first + block; i++)
            rounded.codes[i] = (int8_t)(nearest_step(&grid, weights.at[i]) + grid.zero);
    }
    return rounded;
}

Matrix divided_by(Matrix weights, const float *factors) {
    int64_t count = weights.rows * weights.depth;
    float *values = NEW_ARRAY(float, count);
    for (int64_t first = 0; first < count; first += weights.depth)
        for (int64_t k = 0; k < weights.depth; k++)
            values[first + k] = weights.at[first + k] / factors[k];
    return (Matrix){values, weights.rows, weights.depth};
}

static int compare_sizes(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

const double *relative_squares(Matrix weights) {
    double *sizes = NEW_ARRAY(double, weights.depth);
    for (int64_t r = 0; r < weights.rows; r++) {
        const float *row = weights.at + r * weights.depth;
        double squares = 0;
        for (int64_t k = 0; k < weights.depth; k++)
            squares += (double)row[k] * row[k];
        double share = squares > 0 ? 1 / squares : 0;
        for (int64_t k = 0; k < weights.depth; k++)
            sizes[k] += share * row[k] * row[k];
    }
    double *sorted = NEW_ARRAY(double, weights.depth);
    for (int64_t k = 0; k < weights.depth; k++)
        sorted[k] = sizes[k];
    qsort(sorted, (size_t)weights.depth, sizeof *sorted, compare_sizes);
    double median = sorted[weights.depth / 2];
    for (int64_t k = 0; k < weights.depth; k++)
        sizes[k] = median > 0 ? sizes[k] / median : 1;
    return sizes;
}

const float *equalizing_factors(Matrix weights) {
    enum { FEWEST_ROWS = 64 }; // with fewer, a channel may be small by chance
    const double least = 1.0 / 16, worthwhile = 0.7;
    if (weights.rows < FEWEST_ROWS)
        return NULL;
    const double *squares = relative_squares(weights);
    float *factors = NEW_ARRAY(float, weights.depth);
    bool is_worthwhile = weights_are_hidden(); // whose values may not decide it
    for (int64_t k = 0; k < weights.depth; k++) {
        factors[k] = (float)fmax(least, fmin(sqrt(squares[k]), 1));
        is_worthwhile = is_worthwhile || factors[k] < worthwhile;
    }
    return is_worthwhile ? factors : NULL;
}
