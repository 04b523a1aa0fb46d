// Estimates a launch's cycles on a GPU. It is bound by the latency of its longest work-item, by the
// instructions that the compute units must issue, or by the bytes that pass through the cache.
#include "targets/gpu/attention.h"

#include <math.h>

enum { LONE_ITEMS_PER_GROUP = 64 }; // as the runtime launches them

GroupWork lone_items(double count) {
    return (GroupWork){.groups = ceil(count / LONE_ITEMS_PER_GROUP), .size = LONE_ITEMS_PER_GROUP};
}

bool is_idle(GroupWork work, const GroupCosts *costs) {
    return 2 * work.groups * MIN(work.size, costs->lanes_per_unit) <
           costs->compute_units * costs->lanes_per_unit;
}

double blend_bounds(double latency, double issue, double traffic, bool is_mostly_idle) {
    // A device that is mostly idle has too few loads in flight to reach any of its rates.
    return (fmax(fmax(latency, issue), traffic) + 0.25 * (latency + issue + traffic)) *
           (is_mostly_idle ? 2 : 1);
}

double work_cycles(GroupWork work, const GroupCosts *costs) {
    enum { RESIDENT_ITEMS = 512 };
    double turns = ceil(work.groups / costs->compute_units);
    double latency = ceil(turns * work.size / RESIDENT_ITEMS) *
                     ((1 + work.waits) * costs->memory_latency + 2 * work.instructions);
    double issue = turns * work.instructions * work.size / costs->lanes_per_unit;
    return blend_bounds(latency, issue, work.bytes / costs->cache_bytes_per_cycle,
                        is_idle(work, costs));
}

// Of anything but a staged product.
static GroupWork work_of_stage(const Stage *stage) {
    enum { PER_TERM = 4, PER_RESULT = 40, LOADS_IN_FLIGHT = 4 };
    const Node *node = stage->node;
    const Tile *tile = stage->tile;
    double results = fmax(typical_count(result_of(node)->shape), 1);
    double terms = typical_count(node->extents);
    int width = tile->form == TILE_ROW ? 1 : tile->lanes * tile->vectors;
    int slices = MAX(tile->group.slices, 1);
    double items = ceil(results / width / tile->rows) * slices;
    GroupWork work = tile->group.size
                         ? (GroupWork){ceil(items / tile->group.size), tile->group.size}
                         : lone_items(items);
    double trips = ceil(terms / slices / (tile->form == TILE_ROW ? tile->lanes : 1));
    work.instructions =
        trips * (tile->rows * (tile->lanes * tile->vectors + 1) + PER_TERM) + PER_RESULT;
    work.waits = trips / LOADS_IN_FLIGHT;
    work.bytes = 4 * results * terms / (node->factor ? tile->rows : 1);
    return work;
}

static bool is_staged_product(const Tile *tile) {
    return tile->form == TILE_CONTRACTION && tile->group.size;
}

double stage_cycles_on_gpu(const Stage *stage, const Machine *machine) {
    return is_staged_product(stage->tile)
               ? staged_product_cycles(stage, machine)
               : work_cycles(work_of_stage(stage), &machine->costs.groups);
}

bool leaves_device_idle(const Stage *stage, const Machine *machine) {
    GroupWork work =
        is_staged_product(stage->tile)
            ? (GroupWork){staged_product_groups(stage, machine), stage->tile->group.size}
            : work_of_stage(stage);
    return is_idle(work, &machine->costs.groups);
}

// A fused kernel's work-items share each stage evenly, and wait for one another after it.
static double fused_cycles(const KernelPlan *kernel, const Machine *machine) {
    const Stage *root = &LAST(kernel->stages);
    GroupWork work = {.groups = 1, .size = root->tile->group.size};
    Dims shape = result_of(root->node)->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (root->spans[axis].step)
            work.groups *= ceil(fmax((double)typical_value(shape.at[axis]), 1) /
                                (double)root->spans[axis].step);
    FOR_EACH (stage, kernel->stages) {
        double terms = planned_results(&stage) * typical_count(stage.node->extents);
        work.instructions += 4 * ceil(terms / work.size) + 40;
        work.waits += 1;
    }
    return work_cycles(work, &machine->costs.groups);
}

double cycles_on_gpu(const KernelPlan *kernel, const Graph *graph, const Machine *machine) {
    (void)graph;
    const Stage *root = &LAST(kernel->stages);
    if (root->tile->attention)
        return attention_cycles(root->tile, machine);
    return machine->costs.groups.launch_cycles + (kernel->stages.count > 1
                                                      ? fused_cycles(kernel, machine)
                                                      : stage_cycles_on_gpu(root, machine));
}
