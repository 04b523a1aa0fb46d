// Rounds a matrix of weights to 8-bit or 4-bit codes, with a searched scale for each block of a
// row.
#pragma once

#include "compiler/passes/passes.h"

// Row-major, with a row for each result of a product.
typedef struct {
    const float *at;
    int64_t rows, depth;
} Matrix;

// A weight is (code - zero) * scale.
typedef struct {
    WeightType type;
    int64_t block;
    int8_t *codes;    // -127 to 127, or 0 to 15
    int8_t *zeros;    // for each block; all 0 for int8
    uint16_t *scales; // for each block, as bfloat16, which has float32's range
} RoundedMatrix;

// The values that the weights of one block may take.
typedef struct {
    float scale, inverse, zero;
    float least, most; // of a code less the zero point
} Grid;

float largest_magnitude(const float *weights, int64_t count);

// Whether the weights are finite, with room to spare for their range and for `divided_by`, and not
// all so tiny that their scales would be subnormal.
bool can_round(Matrix weights);

// The length of the type's blocks in these rows, or 0 if none divides them.
int64_t block_for(WeightType type, Matrix weights);

// Each block gets the grid with the least squared error, in which place k of a row counts
// `importance[k]` times. That may be NULL. Each weight goes to its nearest code.
RoundedMatrix round_matrix(Matrix weights, WeightType type, int64_t block, const float *importance);

Grid grid_of(const RoundedMatrix *rounded, int64_t block_number);

// The code less the zero point.
float nearest_step(const Grid *grid, float weight);

// A copy, with place k of each row divided by `factors[k]`.
Matrix divided_by(Matrix weights, const float *factors);

// For each place of a row, the sum of its weights' squares over the median of those sums. All rows
// count as if they were equally large.
const double *relative_squares(Matrix weights);

// For each place of a row, a factor of at most 1 that moves from the weights to the data. Training
// gives small weights to the channels whose data are large, and so need the finest steps. Divided
// by these factors, they are as large as a typical channel's. Returns NULL if none is much smaller.
const float *equalizing_factors(Matrix weights);
