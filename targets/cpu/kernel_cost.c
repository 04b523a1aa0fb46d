// Estimates a kernel's cycles on a processor, from what each of its tasks computes and reads.
#include "targets/cpu/processor.h"

#include <math.h>

static int64_t span_size(Span span, int64_t extent) {
    return span.step ? MIN(span.size, extent) : extent;
}

static double box_bytes(const Operand *operand, const Span *spans) {
    double bytes = type_bytes(operand->tensor->type);
    for (int axis = 0; axis < operand->tensor->shape.rank; axis++)
        bytes *= (double)span_size(spans[axis], operand->extents[axis]);
    return bytes;
}

// Neighbouring tasks that read the same place, as heads that share their keys do, split its cost.
static double bytes_read(const Operand *operand, const Stage *reader) {
    Span spans[MAX_RANK];
    double share = 1;
    for (int axis = 0; axis < operand->tensor->shape.rank; axis++) {
        Access access = operand->along[axis];
        spans[axis] = span_read(access, reader);
        Span span = reader->spans[access.axis];
        if (access.scale == 1 && access.lo == access.hi && span.step % access.divisor)
            share *= MIN((double)span.size / (double)(access.divisor * operand->extents[axis]), 1);
    }
    return share * box_bytes(operand, spans);
}

static bool is_read_anywhere(const Operand *operand) {
    for (int axis = 0; axis < operand->tensor->shape.rank; axis++)
        if (!operand->along[axis].scale && operand->extents[axis] > 1)
            return true;
    return false;
}

static int64_t count_panels(const Footprint *footprint, const Stage *stage) {
    int axis = stage->tile->vector_axis;
    return ceil_quotient(span_size(stage->spans[axis], footprint->result.extents[axis]),
                         stage->tile->granule[axis]);
}

// If the last block is shorter than the others, no block's height is known. Their last rows then go
// to a tile that finds each row's address as it runs, for which a microcontroller has no registers.
static double ragged_block_cycles(const Footprint *footprint, const Stage *stage, int64_t rows,
                                  const Machine *machine) {
    const Tile *tile = stage->tile;
    bool is_ragged = false;
    for (int axis = 0; axis < footprint->result.tensor->shape.rank; axis++)
        is_ragged |= tile->row_axes >> axis & 1 && stage->spans[axis].step &&
                     footprint->result.extents[axis] % stage->spans[axis].step;
    return machine->is_single_issue && is_ragged ? panel_cycles(machine, tile->rows, tile->vectors,
                                                                rows % tile->rows, footprint->depth)
                                                 : 0;
}

static double compute_cycles(const Footprint *footprint, const Stage *stage,
                             const Machine *machine) {
    const Tile *tile = stage->tile;
    double outer = 1;
    int64_t rows = 1;
    double vectors = 1;
    for (int axis = 0; axis < footprint->result.tensor->shape.rank; axis++) {
        int64_t size = round_up(span_size(stage->spans[axis], footprint->result.extents[axis]),
                                tile->granule[axis]);
        if (axis == tile->vector_axis)
            vectors = (double)ceil_quotient(size, tile->lanes);
        else if (tile->row_axes >> axis & 1)
            rows = MIN(rows * size, MAX_EXTENT);
        else
            outer *= (double)size;
    }
    double cycles = (double)rows * (vectors * footprint->vector_cycles + 1);
    if (tile->form == TILE_CONTRACTION) {
        int64_t panels = count_panels(footprint, stage);
        int together = rows == 1 ? panels_for_one_row(stage->node, tile, panels) : 1;
        int64_t passes = panels / together + panels % together;
        cycles += (double)passes *
                  (panel_cycles(machine, tile->rows, tile->vectors, rows, footprint->depth) +
                   ragged_block_cycles(footprint, stage, rows, machine));
        if (rows > 1 && tile->microkernel->widening_cycles)
            cycles += (double)panels * widening_cycles(stage->node, tile, machine, rows);
    }
    return outer * cycles;
}

// Half of what comes from L2 arrives while the core does something else.
static double l2_cycles(double bytes, const Machine *machine) {
    return bytes / (2 * machine->costs.l2_bytes_per_cycle);
}

static double transfer_cycles(const Operand *operand, double bytes, const Machine *machine) {
    if (operand->bytes < machine->costs.cache_share.tensor * (double)machine->l2_bytes)
        return l2_cycles(bytes, machine);
    return bytes / machine->costs.l3_bytes_per_cycle;
}

// How much longer a long sum takes to read its columns, if it takes only a part of each row. The
// processor does not fetch ahead across the gaps.
static double gap_penalty(const Footprint *footprint, const Operand *operand, const Stage *stage) {
    enum { LONG = 64, START_BYTES = 1024 };
    int inner = innermost_axis(operand->tensor);
    if (stage->node->kind != NODE_REDUCE || footprint->depth < LONG || inner < 0)
        return 1;
    int64_t size = span_size(span_read(operand->along[inner], stage), operand->extents[inner]);
    return size == operand->extents[inner]
               ? 1
               : 1 + START_BYTES / (double)(size * type_bytes(operand->tensor->type));
}

// Whatever reshapes hide which part of its data a contraction's block reads, it is these many.
static double most_data_read(const Footprint *footprint, const Stage *stage) {
    double count = (double)footprint->depth;
    for (int axis = 0; axis < footprint->result.tensor->shape.rank; axis++)
        if (uses_axis(stage->node->term, axis))
            count *= (double)span_size(stage->spans[axis], footprint->result.extents[axis]);
    return count;
}

static int64_t count_depth_blocks(const Footprint *footprint, const Stage *stage,
                                  const Machine *machine) {
    if (stage->tile->form != TILE_CONTRACTION)
        return 1;
    int64_t rows = 1;
    for (int axis = 0; axis < footprint->result.tensor->shape.rank; axis++)
        if (stage->tile->row_axes >> axis & 1)
            rows = MIN(rows * span_size(stage->spans[axis], footprint->result.extents[axis]),
                       MAX_EXTENT);
    return depth_blocks(stage, machine, footprint->depth, rows);
}

// A contraction prefetches, so most of its loads hide behind its arithmetic.
static double overlapped(double compute, double transfer, const Stage *stage) {
    return MAX(compute, transfer) + MIN(compute, transfer) * (stage->node->factor ? 0.3 : 1);
}

// The average over a kernel's tasks, of which those that first read some weights wait for memory.
static double stage_cycles(const Run *run, int position, const Stage *stage, double tasks,
                           const Machine *machine) {
    const Footprint *footprint = run->at[position];
    const CostModel *costs = &machine->costs;
    double blocks = (double)count_depth_blocks(footprint, stage, machine);
    double transfer = 0;
    double weights_read = 0;
    double all_weights = 0;
    for (int i = 0; i < footprint->operands.count; i++) {
        const Operand *operand = &footprint->operands.at[i];
        double bytes = bytes_read(operand, stage);
        if (operand->is_reread)
            bytes =
                MIN(bytes, most_data_read(footprint, stage) * type_bytes(operand->tensor->type));
        // Likewise for a map, in which data or a remainder may hide the part that it reads.
        if (!stage->node->term && is_read_anywhere(operand))
            bytes = MIN(operand->bytes, box_bytes(&footprint->result, stage->spans));
        if (find_producer(run, position, operand->tensor) < 0)
            transfer +=
                transfer_cycles(operand, bytes, machine) * gap_penalty(footprint, operand, stage);
        if (operand->is_reread &&
            bytes / blocks > costs->cache_share.reread * (double)machine->l2_bytes)
            transfer +=
                bytes / costs->l3_bytes_per_cycle * (double)(count_panels(footprint, stage) - 1);
        if (operand->tensor->is_constant && operand->tensor->layout.is_packed) {
            weights_read += bytes;
            all_weights += operand->bytes;
        }
    }
    double compute = compute_cycles(footprint, stage, machine);
    if (blocks > 1) {
        double sums = box_bytes(&footprint->result, stage->spans);
        bool fit = sums <= costs->cache_share.reread * (double)machine->l2_bytes;
        compute += 2 * blocks * (fit ? l2_cycles(sums, machine) : sums / costs->l3_bytes_per_cycle);
    }
    double first = weights_read > 0 ? MIN(all_weights / (weights_read * tasks), 1) : 0;
    double from_memory = MAX(transfer, weights_read / costs->memory_bytes_per_cycle);
    return first * overlapped(compute, from_memory, stage) +
           (1 - first) * overlapped(compute, transfer, stage);
}

// A lone map is bound by memory. If its block cuts the lines, the processor's prefetcher has to
// start afresh on each piece.
static double restart_cycles(const Run *run, const Stage *stage) {
    enum { CYCLES_PER_PIECE = 30 };
    const Operand *result = &LAST(*run)->result;
    int axis = stage->tile->vector_axis;
    if (run->count > 1 || stage->node->term || stage->tile->row_axes || axis < 0)
        return 0;
    int64_t length = span_size(stage->spans[axis], result->extents[axis]);
    double pieces =
        box_bytes(result, stage->spans) / (double)(length * type_bytes(result->tensor->type));
    return length < result->extents[axis] ? pieces * CYCLES_PER_PIECE : 0;
}

static double task_cycles(const Run *run, const Stage *stages, double tasks,
                          const Machine *machine) {
    const Operand *result = &LAST(*run)->result;
    double cycles =
        machine->costs.task_cycles + restart_cycles(run, stages) +
        transfer_cycles(result, box_bytes(result, stages[run->count - 1].spans), machine);
    double scratch = 0;
    for (int s = 0; s < run->count; s++) {
        cycles += stage_cycles(run, s, &stages[s], tasks, machine);
        scratch += s < run->count - 1 ? box_bytes(&run->at[s]->result, stages[s].spans) : 0;
    }
    bool fits = scratch <= machine->costs.cache_share.scratch * (double)machine->l2_bytes;
    return fits ? cycles + l2_cycles(scratch, machine) : INFINITY;
}

// The cycles of all cores, those that wait included, averaged over the mix of thread counts.
static double cycles_on_threads(double task, double tasks, double fill, const CostModel *costs) {
    double total = task * tasks * (0.25 + 0.75 * fill);
    double cycles = total + costs->launch_cycles + (tasks == 1 ? 0 : costs->rendezvous_cycles);
    for (int i = 0; i < COUNT_OF(costs->thread_mix) && costs->thread_mix[i].threads > 0; i++) {
        double threads = costs->thread_mix[i].threads;
        double slowest = (task - costs->thread_mix[i].tolerated_cycles) * ceil(tasks / threads);
        cycles += costs->thread_mix[i].weight * fmax(threads * slowest - total, 0);
    }
    // Smaller tasks even out threads that run at different speeds.
    return tasks == 1 ? cycles : cycles + 0.05 * task;
}

double kernel_cycles(const Run *run, const int64_t *block, const Stage *stages,
                     const Machine *machine) {
    const Operand *root = &LAST(*run)->result;
    double tasks = 1;
    double fill = 1; // the last block of an axis may be short
    for (int axis = 0; axis < root->tensor->shape.rank; axis++) {
        int64_t size = MIN(block[axis] ? block[axis] : root->extents[axis], root->extents[axis]);
        int64_t blocks = ceil_quotient(root->extents[axis], size);
        tasks *= (double)blocks;
        fill *= (double)root->extents[axis] / (double)(blocks * size);
    }
    return cycles_on_threads(task_cycles(run, stages, tasks, machine), tasks, fill,
                             &machine->costs);
}
