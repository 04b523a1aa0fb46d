// The transposed copies that the layout pass puts around a node. New nodes go to the cursor.
#pragma once

#include "compiler/passes/passes.h"

// An axis along which vectors could load what they must gather along `innermost`; or -1.
int better_vector_axis(const Node *node, int innermost);

// Makes a node read copies of the operands that it reads often, and that do not lie along `axis`.
void transpose_operands(Node *node, int axis);

// For a node whose result has a fixed order, but whose vectors had better run along `axis`.
bool pays_to_transpose_result(const Node *node, int axis);

// Moves a node's work to a new node, which it returns, and leaves it only copying the result.
Node *split_off_copy(Node *node);

void move_to_end(int *order, int rank, int axis);
