// Rounding with error feedback, as in GPTQ (arXiv 2210.17323). The data's channels are correlated,
// so the weights that are still to be rounded can make up for much of what an earlier one has lost.
#pragma once

#include "compiler/passes/quant/rounding.h"

// The sum of x * x' over the rows x of a layer's data.
typedef struct {
    int64_t depth; // the layer's, rounded up
    int64_t rows;
    float *sums;          // [depth][depth], of which only the lower triangle counts
    const float *factors; // by which the data's channels are to be multiplied; or NULL
} Gram;

Gram *new_gram(int64_t depth);
void add_to_gram(Gram *gram, Matrix data);
bool is_finite_gram(Gram gram);

// Factors for the data, by which the weights are then divided. They give finer steps to the
// channels whose data are large for their weights.
const float *balancing_factors(Matrix weights, Gram gram);

// How much an error in each place of a row counts.
const float *importance_of_places(Gram gram);

// Chooses the codes anew, on the same grids.
void round_with_feedback(Matrix weights, Gram gram, const RoundedMatrix *rounded);
