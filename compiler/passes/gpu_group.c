// Decides which runs of nodes one work-group computes, a few rows at a time, with barriers between
// the nodes: Softmax, the norms and attention. Nothing is computed twice, and weights, which want
// many rows at once, stay out of such runs.
#include "compiler/passes/gpu.h"

#include <math.h>
#include <string.h>

enum { ATTENTION_ROWS = 16, FEWEST_ATTENTION_ROWS = 8, GROUP_SIZE = 128 };

typedef struct {
    Node **nodes;
    Stage **stages;
    int count;
    int64_t block[MAX_RANK];
} Run;

// A work-item's task is one register tile; a work-group's builder counts its own.
static Blocking block_alone(const Node *node) {
    const Tile *tile = node->tile;
    Blocking blocking = {.cycles = 1};
    int order[MAX_RANK];
    loop_order(node, order);
    int64_t rows = tile->rows;
    for (int i = result_of(node)->shape.rank - 1; i >= 0 && !tile->team.size; i--) {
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

static bool can_share_group(const Node *node) {
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (node->tile->granule[axis] > 1)
            return false;
    if (node->factor)
        return !node->is_packed && node->term->type == TYPE_F32;
    return !node->term || node->tile->form == TILE_SHARED_ROW;
}

static bool is_cut_along(const Node *node, int source) {
    for (int axis = 0; axis < result_of(node)->shape.rank; axis++) {
        Span span = node->tile->spans[axis];
        if (span.step && span.source == source && span.size == span.step && !span.offset)
            return !node->factor || axis != node->tile->vector_axis;
    }
    return false;
}

// Whether each place along one of the root's axes has a part of every stage to itself.
static bool separates(const Run *run, int axis) {
    int64_t block[MAX_RANK] = {0};
    block[axis] = 1;
    apply_blocking(run->stages, run->count, block);
    for (int i = 0; i < run->count; i++)
        if (!is_cut_along(run->nodes[i], axis))
            return false;
    return true;
}

typedef struct {
    double tasks;
    double work;         // the terms of one task
    double widest;       // the most of them in one stage that is no contraction
    double product_rows; // 0 without a contraction
} Load;

static Load measure(const Run *run) {
    apply_blocking(run->stages, run->count, run->block);
    Load load = {0};
    for (int i = 0; i < run->count; i++) {
        const Node *node = run->nodes[i];
        double results = 1;
        double rows = 1;
        for (int axis = 0; axis < result_of(node)->shape.rank; axis++) {
            results *= (double)planned_span(node, axis);
            rows *= node->factor && !uses_axis(node->factor, axis)
                        ? (double)planned_span(node, axis)
                        : 1;
        }
        double work = results * typical_count(node->extents);
        load.work += work;
        load.widest = fmax(load.widest, node->factor ? 0 : work);
        load.product_rows = fmax(load.product_rows, node->factor ? rows : 0);
        load.tasks = typical_count(result_of(node)->shape) / results;
    }
    return load;
}

double largest_box(const Node *node) {
    double count = 1;
    for (int axis = 0; axis < result_of(node)->shape.rank; axis++) {
        Span span = node->tile->spans[axis];
        count *= (double)MAX(span.step ? span.size : result_of(node)->shape.at[axis]->hi, 1);
    }
    return count;
}

static bool is_read_from(Node **nodes, int count, int first, const Tensor *tensor) {
    for (int i = first; i < count; i++) {
        Tensors operands = node_operands(nodes[i]);
        FOR_EACH (operand, operands)
            if (operand == tensor)
                return true;
    }
    return false;
}

// Gives each stage's result a local array, if possible one whose contents are no longer needed.
// Returns whether all have one.
static bool place_locally(Node **nodes, int count) {
    LIST(const Node *) holders = {0}; // the last to write each array
    double bytes = 0;
    bool fits = true;
    for (int i = 0; i < count - 1; i++) {
        Type type = result_of(nodes[i])->type;
        int *array = &nodes[i]->tile->local_array;
        *array = 0;
        FOR_EACH (holder, holders)
            if (result_of(holder)->type == type && largest_box(holder) == largest_box(nodes[i]) &&
                !is_read_from(nodes, count, i, result_of(holder)))
                *array = holder_index + 1;
        double more = ceil(largest_box(nodes[i]) * type_bytes(type) / 16) * 16;
        if (*array) {
            holders.at[*array - 1] = nodes[i];
        } else if (bytes + more <= LOCAL_SCRATCH_BYTES) {
            bytes += more;
            PUSH(holders, nodes[i]);
            *array = holders.count;
        }
        fits = fits && *array;
    }
    return fits;
}

static bool fits_locally(Run *run, int axis, int rows) {
    run->block[axis] = rows;
    apply_blocking(run->stages, run->count, run->block);
    return place_locally(run->nodes, run->count);
}

// Attention takes enough rows to reuse the keys, in local memory if they can fit. Anything else
// takes enough to give each work-item a vector.
static void choose_rows(Run *run, int axis) {
    Load one = measure(run);
    if (!one.product_rows) {
        while ((double)run->block[axis] * 2 * one.widest <= 4 * GROUP_SIZE &&
               run->block[axis] < GROUP_SIZE)
            run->block[axis] *= 2;
        return;
    }
    bool only_few_fit =
        !fits_locally(run, axis, ATTENTION_ROWS) && fits_locally(run, axis, FEWEST_ATTENTION_ROWS);
    run->block[axis] = only_few_fit ? FEWEST_ATTENTION_ROWS : ATTENTION_ROWS;
    if (measure(run).product_rows == one.product_rows)
        run->block[axis] = 1;
}

Blocking gpu_blocking(Node **nodes, Stage **stages, int count) {
    enum { MANY_TASKS = 64, LITTLE_WORK = 1 << 18, MOST_WORK = 1 << 24 };
    const Node *root = nodes[count - 1];
    if (count == 1)
        return block_alone(root);
    Blocking blocking = {.cycles = INFINITY};
    bool reduces = false;
    for (int i = 0; i < count; i++) {
        if (!can_share_group(nodes[i]))
            return blocking;
        reduces = reduces || nodes[i]->term;
    }
    const Tensor *result = result_of(root);
    Run run = {nodes, stages, count, {0}};
    int rows = -1;
    for (int i = 0; reduces && i < result->shape.rank; i++) {
        int axis = result->order[i];
        if (is_value(result->shape.at[axis], 1) || !separates(&run, axis))
            continue;
        run.block[axis] = 1;
        if (rows < 0 || !root->factor || !uses_axis(root->factor, axis))
            rows = axis;
    }
    if (rows >= 0)
        choose_rows(&run, rows);
    Load load = measure(&run);
    if (reduces && load.product_rows <= 2 * ATTENTION_ROWS &&
        load.work <= (load.tasks >= MANY_TASKS ? MOST_WORK : LITTLE_WORK))
        blocking.cycles = 1;
    memcpy(blocking.block, run.block, sizeof run.block);
    return blocking;
}

void share_work_group(Node **nodes, int count, const Machine *machine) {
    for (int i = 0; i < count; i++) {
        Tile *tile = gpu_stage_tile(nodes[i], machine, GROUP_SIZE);
        memcpy(tile->spans, nodes[i]->tile->spans, sizeof tile->spans);
        nodes[i]->tile = tile;
    }
    place_locally(nodes, count);
}
