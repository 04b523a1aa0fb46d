// What an algorithm for a contraction is. algorithms.c has the table of them.
#pragma once

#include "compiler/passes/passes.h"

// A way to compute one node. `apply` rewrites the node, with the cursor just before it.
typedef struct {
    double cycles;
    void (*apply)(const void *choice);
    const void *choice;
} Offer;

// Each algorithm replaces `best` if it suits the node and expects to take fewer cycles.
void offer_small_groups(Node *node, const Machine *machine, Offer *best);
void offer_strassen(Node *node, const Machine *machine, Offer *best);
void offer_winograd(Node *node, const Machine *machine, Offer *best);
void offer_winograd_for_filters(Node *node, const Machine *machine, Offer *best);
void apply_winograd(const void *choice);
void offer_bfloat16(Node *node, const Machine *machine, Offer *best);

// The cycles of the node's direct sums, if an instruction adds so many terms in each lane.
double direct_cycles(const Node *node, const Machine *machine, int terms_per_lane);

// The cycles of `count` float32 products of one size, each with weights of its own.
double products_cycles(const Machine *machine, double count, double rows, int64_t columns,
                       int64_t depth);
