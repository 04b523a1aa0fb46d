// Searches for the block with which a run of nodes takes fewest cycles on a processor.
#include "compiler/plan/tuning.h"
#include "compiler/support/text.h"
#include "targets/cpu/processor.h"

#include <math.h>
#include <string.h>

typedef struct {
    const Run *run;
    const Machine *machine;
    Blocking best;
    Candidates *candidates; // if the runners-up are wanted too
} Search;

// One block serves all sizes, so each size profile counts as often as it runs.
static double cycles_at_all_sizes(const Search *search, const int64_t *block, const Stage *stages) {
    const Run *run = search->run;
    double cycles = kernel_cycles(run, block, stages, search->machine);
    FOR_EACH (profile, run->graph->profiles) {
        if (LAST(*run)->profiles.at[profile_index] == LAST(*run))
            continue;
        const Footprint *resized[MOST_STAGES];
        for (int s = 0; s < run->count; s++)
            resized[s] = run->at[s]->profiles.at[profile_index];
        cycles += profile.runs * kernel_cycles(&(Run){run->graph, resized, run->count}, block,
                                               stages, search->machine);
    }
    return cycles;
}

static void consider(Search *search, const int64_t *block) {
    Stage stages[MOST_STAGES];
    infer_stages(search->run, block, stages);
    double cycles = cycles_at_all_sizes(search, block, stages);
    bool is_wanted = search->candidates || cycles < search->best.cycles;
    if (!is_wanted || !keeps_work_bound(stages, search->run->count))
        return;
    if (search->candidates) {
        int rank = LAST(*search->run)->result.tensor->shape.rank;
        int values[MAX_RANK];
        for (int axis = 0; axis < rank; axis++)
            values[axis] = (int)MIN(block[axis], MAX_EXTENT);
        add_candidate(search->candidates, values, rank, cycles);
    }
    if (cycles < search->best.cycles) {
        search->best.cycles = cycles;
        memcpy(search->best.block, block, sizeof search->best.block);
    }
}

// The next smaller block worth trying for an axis, or 0.
static int64_t next_size(int64_t extent, int64_t granule, int64_t size) {
    if (size <= granule)
        return 0;
    int64_t blocks = ceil_quotient(extent, size);
    int64_t fewest_smaller = ceil_quotient(extent, (size - 1) / granule * granule);
    blocks = MAX(blocks + MAX(1, blocks / 3), fewest_smaller);
    return round_up(ceil_quotient(extent, blocks), granule);
}

static void try_vector_blocks(Search *search, int64_t *block) {
    const Footprint *root = LAST(*search->run);
    const Tile *tile = root->tile;
    int axis = tile->vector_axis;
    if (axis < 0 || axis >= MAX_RANK) {
        consider(search, block);
        return;
    }
    // Earlier stages may want their panels whole.
    int64_t extent = root->result.extents[axis];
    int64_t granule = (int64_t)tile->lanes * tile->vectors;
    for (int s = 0; s < search->run->count - 1; s++) {
        const Tile *other = search->run->at[s]->tile;
        if (other->form == TILE_CONTRACTION && other->granule[other->vector_axis] % granule == 0)
            granule = other->granule[other->vector_axis];
    }
    block[axis] = 0;
    consider(search, block);
    for (int64_t size = round_up(extent, granule); (size = next_size(extent, granule, size));) {
        block[axis] = size;
        consider(search, block);
    }
}

// A block takes single places of the outer loops, part of one loop, and all of the inner ones.
static Blocking search_blocks(const Run *run, const Machine *machine, Candidates *candidates) {
    Search search = {run, machine, {.cycles = INFINITY}, candidates};
    const Footprint *root = LAST(*run);
    const Tile *tile = root->tile;
    int rank = root->result.tensor->shape.rank;
    int order[MAX_RANK];
    loop_order(root->node, tile, order);
    int64_t block[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        block[axis] = round_up(root->result.extents[axis], tile->granule[axis]);
    try_vector_blocks(&search, block);
    for (int i = 0; i < rank && order[i] != tile->vector_axis; i++) {
        int axis = order[i];
        bool is_last_row =
            tile->row_axes >> axis & 1 && (i + 1 == rank || order[i + 1] == tile->vector_axis);
        int64_t granule = is_last_row ? tile->rows : tile->granule[axis];
        for (int64_t size = block[axis];
             (size = next_size(root->result.extents[axis], granule, size));) {
            block[axis] = size;
            try_vector_blocks(&search, block);
        }
    }
    return search.best;
}

Blocking best_blocking(const Run *run, const Machine *machine) {
    return search_blocks(run, machine, NULL);
}

void set_tuned_stages(KernelPlan *kernel, const Run *run, Blocking blocking,
                      const Machine *machine) {
    Candidates candidates = {0};
    search_blocks(run, machine, &candidates);
    if (candidates.count > 1) {
        const Decision *decision =
            tuned_decision(LAST(*run)->node, machine, format("block/%d", run->count), candidates);
        for (int axis = 0; decision->chosen && axis < candidates.at[0].count; axis++)
            blocking.block[axis] = chosen_values(decision)[axis];
        kernel->decision = decision;
    }
    set_stages(kernel, run, blocking.block);
}
