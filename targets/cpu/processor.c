#include "targets/cpu/processor.h"

#include "targets/cpu/microkernels/microkernels.h"

Planner *processor_planner(bool optimizes) {
    Planner *planner = NEW(Planner);
    *planner =
        (Planner){.microkernels = optimizes ? processor_microkernels : unoptimized_microkernels,
                  .choose_tile = choose_register_tile,
                  .prepare_operands = pack_data,
                  .estimate = best_blocking,
                  .finish = set_stages_for_sizes,
                  .plan = fuse_kernels,
                  .choose_tile_again = register_tile_again,
                  .cycles = cycles_on_processor};
    return planner;
}

Machine as_processor(Machine machine) {
    enum { SHORT_TASK = 200000 }; // cycles; cutting a shorter one finer would slow few threads
    machine.most_program_tasks = 16;
    machine.costs = (CostModel){.multiply_adds_per_cycle = 2,
                                .loads_per_cycle = 2,
                                .multiply_add_latency = 4.5,
                                .exposed_load_share = 0.1,
                                .l2_bytes_per_cycle = 48,
                                .l3_bytes_per_cycle = 16,
                                .memory_bytes_per_cycle = 5,
                                .cache_share = {.panel = 0.6,
                                                .whole_panel = 0.25,
                                                .tensor = 0.3,
                                                .reread = 0.4,
                                                .widened = 0.5,
                                                .scratch = 0.6},
                                .task_cycles = 100,
                                .launch_cycles = 200,
                                .rendezvous_cycles = 3000,
                                .task_steps = 1 << 15,
                                .thread_mix =
                                    {
                                        {2, 0.4},
                                        {4, 0.1},
                                        {16, 0.01, SHORT_TASK},
                                        {64, 0.004, SHORT_TASK},
                                    },
                                .data_transform_cycles = 4,
                                .weight_transform_cycles = 8,
                                .product_cycles = product_cycles};
    return machine;
}

void emit_stage_alone(const Job *job) {
    switch (job->tile->form) {
    case TILE_WINDOW: emit_window_stage(job); break;
    case TILE_ROW: emit_row_stage(job); break;
    case TILE_CONTRACTION: emit_contraction_stage(job); break;
    }
}
