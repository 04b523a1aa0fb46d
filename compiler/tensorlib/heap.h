// A binary heap inside a program, on which sorting and selection are built. It needs no memory
// beyond its slots, and work in proportion to what is taken from it.
#pragma once

#include "compiler/tensorlib/views.h"

// The items are positions in one row. Equal keys go by position, so the order is stable.
typedef struct {
    Code *code;
    Dims row;
    Expr *key;     // as in a SortNode: over `reduction_over(extents)`
    Dims extents;  // the items, and the columns of each one's key
    Tensor *slots; // int64[row..., capacity]
    bool descending;
    bool last_on_top; // the top is the item that comes last in the order, and not first
} Heap;

// Whether `a` is below `b` in the total order of keys.
Expr *key_less(Expr *a, Expr *b);

Expr *heap_key(const Heap *heap, Expr *item, Expr *column);

// The slot as a place to read or assign.
Expr *heap_slot(const Heap *heap, Expr *position);

// Makes a heap of the first `size` slots.
void heap_arrange(const Heap *heap, Expr *size);

// Puts `item` in place of the top, if it belongs below the top.
void heap_offer(const Heap *heap, Expr *item, Expr *size);

// Returns the top, and leaves it in the last of the `size` slots, behind the heap that remains.
Expr *heap_take(const Heap *heap, Expr *size);
