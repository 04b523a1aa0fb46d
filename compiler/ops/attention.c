#include "ops/tensors.h"

const Operator attention_operators[] = {
    {0},
};
