// What dnnc tells of a training run: which parameters learn, and how the loss went.
#pragma once

#include "compiler/ir/training.h"
#include "compiler/support/json.h"

#include <stdio.h>

// The parameters go to `out`, unless that is NULL, and the notes to standard error.
void print_training(FILE *out, const Training *training);

// `history` has a row for each step, with the columns of bundle_checkpoint.h.
Json *training_report(const Training *training, const Tensor *history);
const char *loss_chart(const Tensor *history, const char *loss_name);
