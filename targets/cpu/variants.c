// What a processor's variants by size need: tiles for other sizes, and the cycles of a kernel at
// sizes that it was not planned for.
#include "compiler/ir/profiles.h"
#include "targets/cpu/processor.h"

#include <math.h>

// The operands have been packed, so the width of a product's tile is settled.
const Tile *register_tile_again(const Stage *stage, const Machine *machine) {
    const Tile *tile = stage->tile;
    if (!tile->microkernel)
        return tile;
    Machine packed = *machine;
    packed.panel_width = tile->granule[tile->vector_axis];
    packed.common_panel_width = tile->panel_width;
    return choose_register_tile(stage->node, tile->microkernel, &packed);
}

// A variant also serves sizes a few times its own. Where its block has all the rows, it should
// have those too, or each further block would read the weights again.
void set_stages_for_sizes(KernelPlan *kernel, const Run *run, Blocking blocking,
                          const Machine *machine) {
    enum { FEW_ROWS = 16, GROWTH = 4 };
    if (!assumed_profile()) {
        set_tuned_stages(kernel, run, blocking, machine);
        return;
    }
    const Operand *result = &LAST(*run)->result;
    for (int axis = 0; axis < result->tensor->shape.rank; axis++) {
        int64_t extent = result->extents[axis];
        if (!is_constant(result->tensor->shape.at[axis]) && extent > 1 && extent <= FEW_ROWS &&
            blocking.block[axis] >= extent)
            blocking.block[axis] *= GROWTH;
    }
    set_stages(kernel, run, blocking.block);
}

static double rows_of_task(const Stage *stage) {
    double rows = 1;
    for (int axis = 0; axis < MAX_RANK; axis++)
        rows *= stage->tile->row_axes >> axis & 1 ? (double)planned_span(stage, axis) : 1;
    return rows;
}

// A panel's tiles share out the prefetching of the next. With fewer rows than were planned, part of
// it is left undone, and the core waits for those weights.
static double stall_cycles(const KernelPlan *kernel, const Stage *stage, const Machine *machine) {
    double rows = rows_of_task(stage);
    if (!stage->node->factor || !reads_only_weights(stage->node->factor) || rows == 1)
        return 0;
    const SizeProfile *now = assume_profile(kernel->profile);
    double planned_rows = rows_of_task(stage);
    assume_profile(now);
    double bytes = 0;
    Exprs loads = parts_of(stage->node->factor, OP_LOAD);
    FOR_EACH (part, loads)
        bytes += (double)typical_value(tensor_bytes(part->tensor));
    if (bytes <= (double)machine->l1_bytes)
        return 0;
    return fmax(1 - rows / planned_rows, 0) * bytes / machine->costs.memory_bytes_per_cycle;
}

double cycles_on_processor(const KernelPlan *kernel, const Graph *graph, const Machine *machine) {
    const Footprint *footprints[MOST_STAGES];
    double cycles = 0;
    FOR_EACH (stage, kernel->stages) {
        footprints[stage_index] = footprint_of(graph, stage.node, stage.tile);
        cycles += stall_cycles(kernel, &stage, machine);
    }
    int64_t block[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++)
        block[axis] = LAST(kernel->stages).spans[axis].step;
    return cycles + kernel_cycles(&(Run){graph, footprints, kernel->stages.count}, block,
                                  kernel->stages.at, machine);
}
