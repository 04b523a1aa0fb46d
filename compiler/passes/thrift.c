// Tiling for a machine that is short of memory. Fusing more nodes keeps large tensors out of the
// workspace, but costs scratch and recomputed halos, and only the peak matters. No local rule finds
// that balance, so several tilings are planned in full and compared.
#include "compiler/passes/memory.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/tile.h"
#include "targets/schedule/kernel.h"

#include <math.h>

typedef struct {
    double cycles, bytes, largest_tensor;
} Outcome;

// With every input size at its bound.
static double most_bytes(const Graph *graph, Expr *bytes) {
    bytes = largest_bytes(graph, bytes);
    return bytes ? (double)bytes->hi : 0;
}

// The weights are packed for the register tiles, so a trial must keep those.
static Graph *copy_with_tiles(const Graph *original) {
    Graph *graph = copy_graph(original);
    Nodes originals = all_nodes(original->body);
    Nodes copies = all_nodes(graph->body);
    FOR_EACH (node, originals) {
        if (!node->tile)
            continue;
        copies.at[node_index]->tile = NEW(Tile);
        *copies.at[node_index]->tile = *node->tile;
    }
    return graph;
}

static Outcome try_tiling(const Graph *original, const Machine *machine, const Machine *variant) {
    Graph *graph = copy_with_tiles(original);
    Outcome outcome = {.cycles = tile_kernels(graph, variant, true)};
    Nodes nodes = all_nodes(graph->body);
    FOR_EACH (node, nodes)
        if (is_kernel(node) && node->stages.count)
            outcome.bytes =
                MAX(outcome.bytes, most_bytes(graph, lower_kernel(node, machine)->scratch_bytes));
    const MemoryPlan *plan = plan_memory(graph, false);
    outcome.bytes += (double)plan->fixed_bytes;
    FOR_EACH (bytes, plan->slot_bytes)
        outcome.bytes += (double)bytes->hi;
    FOR_EACH (buffer, plan->buffers)
        if (buffer->bytes)
            outcome.largest_tensor =
                MAX(outcome.largest_tensor, (double)typical_value(buffer->bytes));
    return outcome;
}

// Halving the memory is worth doubling the time, except that a stack needs a little anyway.
static double cost_of(Outcome outcome) {
    enum { STACK_BYTES = 2048 };
    return outcome.cycles * (outcome.bytes + STACK_BYTES);
}

const Machine *thriftiest_variant(const Graph *graph, const Machine *machine) {
    // Both are relative to the largest tensor of the fastest tiling.
    static const double cache_shares[] = {0.0625, 0.125, 0.25, 0.5, 1};
    static const double cycles_per_byte[] = {0, 16, 128};
    const Machine *best = machine;
    Outcome fastest = try_tiling(graph, machine, machine);
    double least = cost_of(fastest);
    for (int i = 0; i < COUNT_OF(cache_shares) && fastest.largest_tensor > 0; i++) {
        for (int j = 0; j < COUNT_OF(cycles_per_byte); j++) {
            Machine *variant = NEW(Machine);
            *variant = *machine;
            variant->l2_bytes = (int64_t)ceil(cache_shares[i] * fastest.largest_tensor);
            variant->memory_price = cycles_per_byte[j] / fastest.largest_tensor;
            double cost = cost_of(try_tiling(graph, machine, variant));
            best = cost < least ? variant : best;
            least = MIN(cost, least);
        }
    }
    return best;
}
