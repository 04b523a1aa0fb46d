// Sorts move entries, each of which stands for one item of a row. A key becomes an integer that
// has the same order, and no two entries are equal, so every way of sorting gives the stable order.
#pragma once

#include "compiler/passes/steps/steps.h"

typedef enum {
    ENTRY_PACKED,  // one int64: a key of 32 bits above the position
    ENTRY_WIDE,    // a key of 64 bits, and the position beside it
    ENTRY_INDIRECT // the position alone, of a key with several columns
} EntryForm;

// One row's items, in the program that `code` belongs to.
typedef struct {
    SortNode sort;
    EntryForm form;
    Code *code;
    Dims row;
} Order;

typedef struct {
    Expr *word, *place; // the second is NULL unless the form is wide
} Entry;

// Tensors of [rows..., capacity], one for each part of an entry.
typedef struct {
    Tensor *words, *places;
} Entries;

Order order_of(SortNode sort);

// The same order, for a program whose first extents are the rows.
Order order_in(Order order, Program *program, int row_rank);

Expr *key_of_item(const Order *order, Expr *item, Expr *column);
Entry entry_of_item(const Order *order, Expr *item);
Expr *position_of(const Order *order, Entry entry);
Expr *ranked_key(const Order *order, Entry entry); // the same for equal keys of one column

Entry let_entry(const Order *order, const char *name, Entry entry);
Expr *precedes(const Order *order, Entry a, Entry b);

Entries new_entries(const Order *order, Program *program, Dims shape);
Entry entry_at(const Order *order, Entries entries, Expr *slot);
void store_entry(const Order *order, Entries entries, Expr *slot, Entry entry);

// The first `count` entries of each row, in order.
Entries sorted_entries(const Node *origin, Order order, Dims rows, Expr *count, Grain grain);

// ---- A binary heap in the slots from `base` on, for choosing a few of many

typedef struct {
    const Order *order;
    Entries slots;
    Expr *base;
    bool last_on_top; // the top is the entry that comes last in the order, and not first
} Heap;

// Makes a heap of the first `size` slots.
void heap_arrange(const Heap *heap, Expr *size);
void heap_replace_top(const Heap *heap, Entry entry, Expr *size);

// Returns the top, and leaves it in the last of the `size` slots, behind the heap that remains.
Entry heap_take(const Heap *heap, Expr *size);
