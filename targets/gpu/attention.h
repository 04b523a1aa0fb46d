// Attention as one pass over the keys, with an online softmax: each row keeps the largest score so
// far, and rescales its sums when that grows. So no row of scores is ever stored.
#pragma once

#include "targets/gpu/gpu.h"

// Besides the axes of the result, the formulas have these two.
enum { KEY_AXIS = MAX_RANK, DEPTH_AXIS };

typedef enum {
    ATTEND_ALL,     // a task takes all the keys of its rows
    ATTEND_PART,    // a task takes every `splits`-th block of keys, and stores its sums
    ATTEND_COMBINE, // a task joins those sums, for one element of the result
} AttentionRole;

typedef struct Attention {
    Dims shape;                // of the result
    int row_axis, column_axis; // the first is -1 if no two rows share their keys
    Expr *keys;
    int depth, columns;

    Expr *query, *key, *value;
    Expr *score; // of the accumulator, which is the product of a query and a key

    // An element of the result, in terms of the next three. Each key weighs exp(score - largest).
    Expr *result;
    Expr *largest, *weight_sum, *weighted_sum;

    // The schedule.
    AttentionRole role;
    int block; // of keys
    int splits;
    Tensor *partial; // the result's axes, then the split. Two more columns hold `largest` and
                     // `weight_sum`
} Attention;

void make_attention_adjacent(const Region *region);

// NULL unless the run is a product, a softmax of its rows, and a product of that.
Attention *find_attention(const Run *run);

void plan_attention(KernelPlan *kernel, const Attention *attention, const Machine *machine);
double attention_cycles(const Tile *tile, const Machine *machine);

// ---- Loop builders

enum { COLUMNS_OF_LONE_ITEM = 16 };

// The floats between two keys' scores in local memory; and all that a work-group needs there.
int score_pitch(int rows);
int64_t attention_local_floats(const Attention *attention, int rows, int group_size);

// How many of the splits get keys.
Expr *used_splits(const Attention *attention);

// Counts the kernel's tasks, and returns this one's first row and column, and its split.
AxisValues locate_rows(const Job *job, int rows, int columns, Expr **split);

// A formula at a place, with its loads flattened.
Expr *formula_at(const Job *job, Expr *formula, const AxisValues *at);

// What to subtract from scores, given the largest, which is minus infinity while all are masked.
Expr *shift_for(const Job *job, Expr *largest);

// Stores an element of the result, or of a split's sums.
void finish_attention(const Job *job, AxisValues at, Expr *split, Expr *largest, Expr *weight_sum,
                      Expr *weighted_sum);

void emit_shared_attention(const Job *job);
void emit_lone_attention(const Job *job); // by work-items that share nothing
