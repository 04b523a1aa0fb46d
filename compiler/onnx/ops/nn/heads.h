// What the attention operators share. All of it works on [batch, heads, tokens, features].
#pragma once

#include "compiler/onnx/ops/common.h"

enum { BATCH, HEADS, TOKENS, FEATURES };

// Heads may also lie side by side in the last of three axes. An attribute then counts them.
Tensor *split_heads(Tensor *x, Expr *heads);
Tensor *joined_heads(Tensor *y);
Tensor *heads_input(const Call *call, int position, const char *attribute);

// Gives `y` the type and the arrangement of heads of the first input.
Tensor *like_first_input(const Call *call, Tensor *y);

// Multiplies each head of `a` by the head of `b` that its group shares.
Tensor *grouped_product(Tensor *a, Tensor *b);

// A 'scale' that is absent or zero means one over the root of the number of features.
Tensor *scaled(const Call *call, Tensor *x, Expr *features);
Tensor *scores_of(const Call *call, Tensor *query, Tensor *key);
Tensor *soft_capped(const Call *call, Tensor *scores);
Tensor *softmax_of_rows(Tensor *scores);

// The tokens of the input at `position`, if there is one, and then `recent`.
Tensor *after_past(const Call *call, int position, Tensor *recent);

// For each of `tokens`, [batch, tokens], the row of `table` at its position.
Tensor *rows_at(Tensor *table, Tensor *positions, Dims tokens);

// Turns each token's first pairs of features. The other two are [batch, tokens, pairs].
Tensor *rotated(Tensor *x, Tensor *cosines, Tensor *sines, bool is_interleaved);
