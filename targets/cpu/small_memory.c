// Planning for a machine that is short of memory. Fusing more nodes keeps large tensors out of the
// workspace, but costs scratch and recomputed halos, and only the peak matters. No local rule finds
// that balance, so several plans are made in full and compared.
#include "compiler/plan/memory.h"
#include "targets/cpu/processor.h"

#include <math.h>

typedef struct {
    const Plan *plan;
    double bytes, largest_tensor;
} Outcome;

// With every input size at its bound.
static double most_bytes(const Graph *graph, Expr *bytes) {
    bytes = largest_bytes(graph, bytes);
    return bytes ? (double)bytes->hi : 0;
}

// `variant` is the machine as fusion should see it.
static Outcome try_plan(PlanRequest request, const Machine *variant) {
    const Machine *machine = request.machine;
    request.machine = variant;
    Outcome outcome = {fuse_kernels(request)};
    FOR_EACH (kernel, outcome.plan->kernels) {
        if (kernel->stages.count == 1)
            continue;
        Expr *scratch = lower_kernel(kernel, machine, emit_stage_alone)->scratch_bytes;
        outcome.bytes = MAX(outcome.bytes, most_bytes(request.graph, scratch));
    }
    outcome.largest_tensor = outcome.bytes; // if all is fused, the scratch stands for it
    const MemoryPlan *memory = plan_memory(outcome.plan, false);
    outcome.bytes += (double)memory->fixed_bytes;
    FOR_EACH (bytes, memory->slot_bytes)
        outcome.bytes += (double)bytes->hi;
    FOR_EACH (buffer, memory->buffers)
        if (buffer->bytes)
            outcome.largest_tensor =
                MAX(outcome.largest_tensor, (double)typical_value(buffer->bytes));
    return outcome;
}

// Halving the memory is worth doubling the time, or less on a machine that is chosen for speed.
// A stack needs a little memory anyway.
static double cost_of(Outcome outcome, const Machine *machine) {
    enum { STACK_BYTES = 2048 };
    return pow(outcome.plan->cycles, 1 + machine->haste) * (outcome.bytes + STACK_BYTES);
}

const Plan *plan_for_small_memory(PlanRequest request) {
    // Both are relative to the largest tensor of the fastest plan.
    static const double cache_shares[] = {0.0625, 0.125, 0.25, 0.5, 1};
    static const double cycles_per_byte[] = {0, 16, 128};
    Outcome best = try_plan(request, request.machine);
    double largest = best.largest_tensor;
    for (int i = 0; i < COUNT_OF(cache_shares) && largest > 0; i++) {
        for (int j = 0; j < COUNT_OF(cycles_per_byte); j++) {
            Machine variant = *request.machine;
            variant.l2_bytes = (int64_t)ceil(cache_shares[i] * largest);
            variant.costs.squared_byte_cycles = cycles_per_byte[j] / largest;
            Outcome outcome = try_plan(request, &variant);
            best = cost_of(outcome, &variant) < cost_of(best, &variant) ? outcome : best;
        }
    }
    return best.plan;
}
