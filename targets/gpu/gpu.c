#include "targets/gpu/gpu.h"

#include "targets/cpu/processor.h"

// It has no microkernels, since weights are packed for the processor that shares its bundle.
const Planner gpu_planner = {.choose_tile = choose_gpu_tile,
                             .prepare_operands = inline_operand_copies,
                             .estimate = gpu_blocking,
                             .finish = set_gpu_stages,
                             .plan = fuse_kernels};

static const Tile *choose_item_tile(const Node *node, const Microkernel *microkernel,
                                    const Machine *machine) {
    Tile *tile = NEW(Tile);
    *tile = *choose_register_tile(node, microkernel, machine);
    tile->is_whole_task = true;
    return tile;
}

const Planner *work_item_planner(void) {
    Planner *planner = processor_planner(false);
    planner->choose_tile = choose_item_tile;
    planner->estimate = gpu_blocking;
    planner->finish = set_gpu_stages;
    return planner;
}

void emit_gpu_stage(const Job *job) {
    if (!job->tile->group.size)
        emit_stage_alone(job);
    else if (job->tile->form == TILE_CONTRACTION)
        emit_shared_contraction(job);
    else if (job->term)
        emit_shared_reduction(job);
    else
        emit_shared_map(job);
}
