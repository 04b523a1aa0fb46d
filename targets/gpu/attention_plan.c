// Chooses how many rows a task of attention takes, and whether tasks split the keys. With few rows,
// as in decoding, only splitting gives the device enough work-groups. A second kernel then joins
// the splits' sums, always in the same order.
#include "targets/gpu/attention.h"

#include <math.h>

enum { MOST_SPLITS = 64, MOST_ROWS_OF_TASK = 16, MOST_SUMS = 32, LONE_ITEM_BLOCK = 64 };

// A cache grows far past the typical size while the rows stay few.
static double planned_keys(const Attention *attention) {
    enum { LONG_CONTEXT = 4096 };
    Expr *keys = attention->keys;
    bool follows_rows =
        attention->row_axis >= 0 && attention->shape.at[attention->row_axis] == keys;
    int64_t typical = MAX(typical_value(keys), 1);
    return (double)(follows_rows ? typical : MAX(typical, MIN(keys->hi, LONG_CONTEXT)));
}

static double planned_rows(const Attention *attention) {
    int axis = attention->row_axis;
    return axis < 0 ? 1 : (double)MAX(typical_value(attention->shape.at[axis]), 1);
}

static double planned_tasks(const Attention *attention, int rows) {
    double all = planned_rows(attention);
    return fmax(typical_count(attention->shape) / attention->columns / all, 1) * ceil(all / rows);
}

static double cycles_with(const Attention *attention, int rows, int group_size,
                          const Machine *machine) {
    enum { SOFTMAX = 40, FETCH = 4 };
    const GroupCosts *costs = &machine->costs.groups;
    double blocks = ceil(planned_keys(attention) / attention->block);
    double splits = fmin(attention->splits, blocks);
    double tasks = planned_tasks(attention, rows) * splits;
    double features = attention->depth + attention->columns;
    double trips = ceil(blocks / splits);
    GroupWork work = {.groups = tasks, .size = group_size};
    if (group_size) {
        work.instructions = trips * (features * (1.25 * rows + FETCH) + SOFTMAX * (rows + 4));
        work.waits = trips * features / 16;
    } else {
        work = lone_items(tasks * ceil((double)attention->columns / COLUMNS_OF_LONE_ITEM));
        work.instructions = trips * attention->block * (3 * features + SOFTMAX);
        work.waits = trips * attention->block;
    }
    work.bytes = tasks * trips * attention->block * features * sizeof(float);
    return work_cycles(work, costs) + (attention->splits > 1 ? costs->launch_cycles : 0);
}

double attention_cycles(const Tile *tile, const Machine *machine) {
    const Attention *attention = tile->attention;
    return attention->role == ATTEND_COMBINE
               ? 0
               : machine->costs.groups.launch_cycles +
                     cycles_with(attention, tile->rows, tile->group.size, machine);
}

static bool fits(const Attention *attention, int rows, int group_size, const Machine *machine) {
    if (rows == 1)
        return true;
    return group_size && attention->row_axis >= 0 &&
           rows * ceil_quotient(attention->columns, group_size) <= MOST_SUMS &&
           attention_local_floats(attention, rows, group_size) * 4 <= machine->local_bytes;
}

static Tile *choose_tile(Attention tried, const Machine *machine) {
    static const int row_counts[] = {1, 4, 8, MOST_ROWS_OF_TASK};
    Tile *tile = new_tile(TILE_CONTRACTION, machine->lanes);
    Attention *chosen = NEW(Attention);
    tile->attention = chosen;
    double best = INFINITY;
    for (int size = MIN(machine->group_size, 64); size <= MIN(machine->group_size, 128);
         size += 64) {
        tried.block = size ? size : LONE_ITEM_BLOCK;
        for (int i = 0; i < COUNT_OF(row_counts) && fits(&tried, row_counts[i], size, machine);
             i++) {
            for (tried.splits = 1; tried.splits <= MOST_SPLITS; tried.splits *= 2) {
                double cycles = cycles_with(&tried, row_counts[i], size, machine);
                if (cycles < best) {
                    best = cycles;
                    *chosen = tried;
                    tile->rows = row_counts[i];
                    tile->group = (WorkGroup){.size = size, .slices = 1};
                }
                // The splits' sums take memory, which only a device short of work is worth.
                if (planned_tasks(&tried, row_counts[i]) * tried.splits * MAX(size, 4) >=
                    machine->costs.groups.busy_items)
                    break;
            }
        }
    }
    return tile;
}

static const Tile *with_role(const Tile *tile, AttentionRole role, Tensor *partial) {
    Tile *copy = NEW(Tile);
    Attention *attention = NEW(Attention);
    *copy = *tile;
    *attention = *tile->attention;
    attention->role = role;
    attention->partial = partial;
    copy->attention = attention;
    if (role == ATTEND_COMBINE)
        copy->group = (WorkGroup){0};
    return copy;
}

void plan_attention(KernelPlan *kernel, const Attention *attention, const Machine *machine) {
    const Tile *tile = LAST(kernel->stages).tile = choose_tile(*attention, machine);
    if (tile->attention->splits == 1)
        return;
    const Node *root = root_of(kernel);
    Dims shape =
        dims_with(attention->shape, attention->column_axis, integer(attention->columns + 2));
    Node *part = node_for_parts(root, shape, TYPE_F32, tile->attention->splits);
    Tensor *partial = result_of(part);
    KernelPlan *first = NEW(KernelPlan);
    FOR_EACH (stage, kernel->stages)
        PUSH(first->stages, stage);
    LAST(first->stages) = (Stage){part, with_role(tile, ATTEND_PART, partial)};

    Node *combine = NEW(Node);
    *combine = (Node){.kind = NODE_MAP, .region = root->region, .results = root->results};
    Dims index = index_over(attention->shape);
    dims_push(&index, integer(0));
    combine->value = cast(root->value->type, load(partial, index));
    KernelPlan *second = NEW(KernelPlan);
    PUSH(second->stages, (Stage){combine, with_role(tile, ATTEND_COMBINE, partial)});
    run_in_two_parts(kernel, first, second);
}
