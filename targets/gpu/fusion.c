// Decides which runs of nodes one work-group computes, a few rows at a time, with barriers between
// the nodes: Softmax, the norms, and what is like attention but has no online form. Nothing is
// computed twice, and weights, which want many rows at once, stay out of such runs.
#include "targets/gpu/attention.h"

#include <math.h>
#include <string.h>

enum { ATTENTION_ROWS = 16, FEWEST_ATTENTION_ROWS = 8 };

static int fused_group_size(const Machine *machine) {
    return MIN(machine->group_size, 128);
}

int64_t local_scratch_bytes(const Machine *machine) {
    return machine->local_bytes * 18 / 31;
}

// A run of nodes, with the block that is being tried.
typedef struct {
    const Run *run;
    const Machine *machine;
    int64_t block[MAX_RANK];
    Stage stages[MOST_STAGES];
} Trial;

// A work-item's task is one register tile; the builders of work-groups and of direct products count
// their own.
static Blocking block_alone(const Node *node, const Tile *tile) {
    Blocking blocking = {.cycles = 1};
    int order[MAX_RANK];
    loop_order(node, tile, order);
    int64_t rows = tile->rows;
    bool counts_own = tile->group.size || (tile->form == TILE_CONTRACTION && !tile->microkernel);
    for (int i = result_of(node)->shape.rank - 1; i >= 0 && !counts_own; i--) {
        int axis = order[i];
        int64_t *size = &blocking.block[axis];
        *size = axis == tile->vector_axis ? tile->lanes * tile->vectors : tile->granule[axis];
        if (tile->row_axes >> axis & 1) {
            *size = MAX(rows, 1);
            rows /= planned_extent(result_of(node)->shape.at[axis]);
        }
    }
    return blocking;
}

static bool can_share_group(const Node *node, const Tile *tile) {
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (tile->granule[axis] > 1 || tile->branches)
            return false;
    if (node->factor)
        return !has_packed_factor(node) && node->term->type == TYPE_F32;
    return !node->term || (tile->form == TILE_ROW && tile->group.size);
}

static bool is_cut_along(const Stage *stage, int source) {
    for (int axis = 0; axis < result_of(stage->node)->shape.rank; axis++) {
        Span span = stage->spans[axis];
        if (span.step && span.source == source && span.size == span.step && !span.offset)
            return !stage->node->factor || axis != stage->tile->vector_axis;
    }
    return false;
}

// Whether each place along one of the root's axes has a part of every stage to itself.
static bool separates(const Run *run, int axis) {
    Trial trial = {run};
    trial.block[axis] = 1;
    infer_stages(run, trial.block, trial.stages);
    for (int i = 0; i < run->count; i++)
        if (!is_cut_along(&trial.stages[i], axis))
            return false;
    return true;
}

typedef struct {
    double tasks;
    double work;         // the terms of one task
    double widest;       // the most of them in one stage that is no contraction
    double product_rows; // 0 without a contraction
} Load;

static Load measure(Trial *trial) {
    infer_stages(trial->run, trial->block, trial->stages);
    Load load = {0};
    for (int i = 0; i < trial->run->count; i++) {
        const Node *node = trial->stages[i].node;
        double results = 1;
        double rows = 1;
        for (int axis = 0; axis < result_of(node)->shape.rank; axis++) {
            double span = (double)planned_span(&trial->stages[i], axis);
            results *= span;
            rows *= node->factor && !uses_axis(node->factor, axis) ? span : 1;
        }
        double work = results * typical_count(node->extents);
        load.work += work;
        load.widest = fmax(load.widest, node->factor ? 0 : work);
        load.product_rows = fmax(load.product_rows, node->factor ? rows : 0);
        load.tasks = typical_count(result_of(node)->shape) / results;
    }
    return load;
}

static bool is_read_from(const Run *run, int first, const Tensor *tensor) {
    for (int i = first; i < run->count; i++)
        FOR_EACH (operand, run->at[i]->operands)
            if (operand.tensor == tensor)
                return true;
    return false;
}

// Gives each stage's result a local array, if possible one whose contents are no longer needed.
// Returns whether all have one.
static bool place_locally(const Run *run, Stage *stages, const Machine *machine) {
    LIST(const Stage *) holders = {0}; // the last to write each array
    double bytes = 0;
    bool fits = true;
    for (int i = 0; i < run->count - 1; i++) {
        Stage *stage = &stages[i];
        Type type = result_of(stage->node)->type;
        FOR_EACH (holder, holders)
            if (result_of(holder->node)->type == type &&
                largest_box(holder) == largest_box(stage) &&
                !is_read_from(run, i, result_of(holder->node)))
                stage->local_array = holder_index + 1;
        double more = ceil(largest_box(stage) * type_bytes(type) / 16) * 16;
        if (stage->local_array) {
            holders.at[stage->local_array - 1] = stage;
        } else if (bytes + more <= (double)local_scratch_bytes(machine)) {
            bytes += more;
            PUSH(holders, stage);
            stage->local_array = holders.count;
        }
        fits = fits && stage->local_array;
    }
    return fits;
}

static bool fits_locally(Trial *trial, int axis, int rows) {
    trial->block[axis] = rows;
    infer_stages(trial->run, trial->block, trial->stages);
    return place_locally(trial->run, trial->stages, trial->machine);
}

// Attention takes enough rows to reuse the keys, in local memory if they can fit. Anything else
// takes enough to give each work-item a vector.
static void choose_rows(Trial *trial, int axis) {
    Load one = measure(trial);
    int size = fused_group_size(trial->machine);
    if (!one.product_rows) {
        while ((double)trial->block[axis] * 2 * one.widest <= 4 * size && trial->block[axis] < size)
            trial->block[axis] *= 2;
        return;
    }
    bool only_few_fit = !fits_locally(trial, axis, ATTENTION_ROWS) &&
                        fits_locally(trial, axis, FEWEST_ATTENTION_ROWS);
    trial->block[axis] = only_few_fit ? FEWEST_ATTENTION_ROWS : ATTENTION_ROWS;
    if (measure(trial).product_rows == one.product_rows)
        trial->block[axis] = 1;
}

Blocking gpu_blocking(const Run *run, const Machine *machine) {
    enum { MANY_TASKS = 64, LITTLE_WORK = 1 << 18, MOST_WORK = 1 << 24 };
    const Node *root = LAST(*run)->node;
    if (run->count == 1)
        return block_alone(root, LAST(*run)->tile);
    if (find_attention(run))
        return (Blocking){.cycles = 1};
    Blocking blocking = {.cycles = INFINITY};
    bool reduces = false;
    FOR_EACH (footprint, *run) {
        if (!machine->group_size || !can_share_group(footprint->node, footprint->tile))
            return blocking;
        reduces = reduces || footprint->node->term;
    }
    const Tensor *result = result_of(root);
    Trial trial = {run, machine};
    int rows = -1;
    for (int i = 0; reduces && i < result->shape.rank; i++) {
        int axis = result->layout.order[i];
        if (is_value(result->shape.at[axis], 1) || !separates(run, axis))
            continue;
        trial.block[axis] = 1;
        if (rows < 0 || !root->factor || !uses_axis(root->factor, axis))
            rows = axis;
    }
    if (rows >= 0)
        choose_rows(&trial, rows);
    Load load = measure(&trial);
    if (reduces && load.product_rows <= 2 * ATTENTION_ROWS &&
        load.work <= (load.tasks >= MANY_TASKS ? MOST_WORK : LITTLE_WORK) &&
        keeps_work_bound(trial.stages, run->count))
        // Better two launches, if one of them can then be attention that stores no scores.
        blocking.cycles = load.product_rows && run->count > 4 ? 2.5 : 1;
    memcpy(blocking.block, trial.block, sizeof trial.block);
    return blocking;
}

void set_gpu_stages(KernelPlan *kernel, const Run *run, Blocking blocking, const Machine *machine) {
    set_stages(kernel, run, blocking.block);
    Stage *stages = kernel->stages.at;
    if (run->count == 1) {
        split_reduction(kernel, run->graph, machine);
        return;
    }
    const Attention *attention = find_attention(run);
    for (int i = 0; i < run->count; i++)
        stages[i].tile = attention ? new_tile(TILE_WINDOW, 1)
                                   : tile_in_group(&stages[i], machine, fused_group_size(machine));
    if (attention)
        plan_attention(kernel, attention, machine);
    else
        place_locally(run, stages, machine);
}

KernelPlan *kernel_of_node(const Node *node, const Graph *graph, const Machine *machine) {
    const Footprint *footprint = footprint_of(graph, node, choose_gpu_tile(node, NULL, machine));
    KernelPlan *kernel = NEW(KernelPlan);
    set_stages(kernel, &(Run){graph, &footprint, 1}, block_alone(node, footprint->tile).block);
    return kernel;
}
