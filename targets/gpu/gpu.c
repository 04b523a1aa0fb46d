#include "targets/gpu/gpu.h"

#include "targets/cpu/processor.h"
#include "targets/gpu/attention.h"

static const Tile *choose_tile_again(const Stage *stage, const Machine *machine) {
    return estimated_tile(stage->node, machine);
}

// It has no microkernels, since weights are packed for the processor that shares its bundle.
const Planner gpu_planner = {.choose_tile = choose_gpu_tile,
                             .prepare_operands = prepare_gpu_operands,
                             .estimate = gpu_blocking,
                             .finish = set_gpu_stages,
                             .plan = fuse_kernels,
                             .choose_tile_again = choose_tile_again,
                             .cycles = cycles_on_gpu};

static const Tile *choose_item_tile(const Node *node, const Microkernel *microkernel,
                                    const Machine *machine) {
    Tile *tile = NEW(Tile);
    *tile = *choose_register_tile(node, microkernel, machine);
    tile->is_whole_task = true;
    return tile;
}

static void set_plain_stages(KernelPlan *kernel, const Run *run, Blocking blocking,
                             const Machine *machine) {
    (void)machine;
    set_stages(kernel, run, blocking.block);
}

const Planner *work_item_planner(void) {
    Planner *planner = processor_planner(false);
    planner->choose_tile = choose_item_tile;
    planner->estimate = gpu_blocking;
    planner->finish = set_plain_stages;
    return planner;
}

void emit_gpu_stage(const Job *job) {
    const Tile *tile = job->tile;
    job->kernel->flops += 2 * typical_count(result_of(job->node)->shape) *
                          typical_count(job->node->extents) * (terms_per_product(job->node) - 1);
    if (tile->attention)
        (tile->group.size ? emit_shared_attention : emit_lone_attention)(job);
    else if (!tile->group.size && tile->form == TILE_CONTRACTION && !tile->microkernel)
        emit_direct_contraction(job);
    else if (tile->branches)
        emit_branches(job);
    else if (!tile->group.size)
        emit_stage_alone(job);
    else if (tile->form == TILE_CONTRACTION)
        emit_shared_contraction(job);
    else if (job->term)
        emit_shared_reduction(job);
    else
        emit_shared_map(job);
}
