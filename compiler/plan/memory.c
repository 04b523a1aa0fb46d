// Live ranges, and placement: largest first, into the best fitting gap.
#include "compiler/plan/memory.h"

#include "compiler/ir/bounds.h"
#include "compiler/ir/training.h"
#include "compiler/plan/carried.h"
#include "compiler/plan/occupancy.h"
#include "compiler/support/text.h"

#include <inttypes.h>
#include <stdlib.h>

// At its typical sizes a tensor may be empty, which hides how large a bound's other factors are.
static bool is_huge_at_small_sizes(const Graph *graph, Expr *most) {
    enum { SMALL = 16 };
    Rewriter sizes = {.wanted = HAS_INPUT_DIM};
    FOR_EACH (dim, graph->dims)
        table_set(&sizes.done, dim, integer(MIN(MAX(SMALL, dim->lo), dim->hi)));
    return typical_value(rewrite(&sizes, most)) >= MAX_EXTENT;
}

Expr *largest_bytes(const Graph *graph, Expr *bytes) {
    if (is_constant(bytes))
        return bytes;
    Table up_to_largest = {0};
    FOR_EACH (dim, graph->dims) {
        Interval *range = NEW(Interval);
        *range = (Interval){integer(dim->lo), dim};
        table_set(&up_to_largest, dim, range);
    }
    Expr *most = bounds_of(bytes, HAS_SYMBOL | HAS_INPUT_DIM, &up_to_largest).hi;
    // A bound that comes from the range of a type is as good as none.
    if (bytes->flags & HAS_SYMBOL && is_huge_at_small_sizes(graph, most))
        return NULL;
    bool is_truly_huge = !(bytes->flags & HAS_SYMBOL) && typical_value(bytes) >= MAX_EXTENT;
    return typical_value(most) < MAX_EXTENT || is_truly_huge ? most : NULL;
}

Expr *aligned_bytes(Expr *bytes) {
    return times(ceil_divide(bytes, integer(BUFFER_ALIGNMENT)), BUFFER_ALIGNMENT);
}

typedef struct {
    const Plan *kernels;
    MemoryPlan *plan;
    bool owns_ports;
    int step;
    Table home; // buffer -> the region that defines it
    Nodes open; // the nodes being walked, outermost first
} Tracer;

static Expr *most_bytes(const Plan *plan, const Tensor *tensor) {
    Expr *bytes = largest_bytes(plan->graph, tensor_bytes(tensor));
    Expr *count = table_get(&plan->most_elements, tensor);
    Expr *bound = count ? times(count, type_bytes(tensor->type)) : NULL;
    return bound && bytes ? minimum(bytes, bound) : bound ? bound : bytes;
}

static void touch(Tracer *tracer, Tensor *tensor, const Region *region) {
    tensor = tensor_owner(tensor);
    const Tensors *hosts = table_get(&tracer->plan->hosts, tensor);
    for (int i = 0; hosts && i < hosts->count; i++)
        touch(tracer, hosts->at[i], region);
    if (hosts)
        return;
    bool is_port = tensor->storage == STORAGE_INPUT || tensor->storage == STORAGE_OUTPUT;
    if (tensor->storage != STORAGE_WORKSPACE && !(is_port && tracer->owns_ports))
        return;
    Buffer *buffer = table_get(&tracer->plan->by_tensor, tensor);
    if (!buffer) {
        buffer = NEW(Buffer);
        *buffer = (Buffer){
            .tensor = tensor, .bytes = most_bytes(tracer->kernels, tensor), .first = tracer->step};
        table_set(&tracer->plan->by_tensor, tensor, buffer);
        table_set(&tracer->home, buffer, region);
        PUSH(tracer->plan->buffers, buffer);
    }
    // A use inside a loop or a branch lasts as long as that whole node.
    buffer->last = tracer->step;
    buffer->last_user = NULL;
    FOR_EACH (node, tracer->open)
        if (node->region == table_get(&tracer->home, buffer))
            buffer->last_user = node;
}

static void add_host(Tracer *tracer, const Tensor *guest, Tensor *host) {
    if (!table_get(&tracer->plan->hosts, guest))
        table_set(&tracer->plan->hosts, guest, NEW(Tensors));
    Tensors *hosts = table_get(&tracer->plan->hosts, guest);
    PUSH(*hosts, host);
}

static void note_hosts(Tracer *tracer, const Node *loop) {
    const Graph *graph = tracer->kernels->graph;
    FOR_EACH (yield, loop->loop.body->yields) {
        Tensor *result = loop->results.at[yield_index];
        if (yield_index >= loop->operands.count) {
            if (is_stacked_in_place(graph, loop, yield_index))
                add_host(tracer, yield, result);
        } else if (is_carried_in_place(graph, loop, yield_index)) {
            add_host(tracer, result, loop->operands.at[yield_index]);
            add_host(tracer, result, yield);
        }
    }
}

static void trace_region(Tracer *tracer, const Region *region, Table *ends) {
    Nodes steps = steps_of(tracer->kernels, region);
    FOR_EACH (node, steps) {
        tracer->step++;
        PUSH(tracer->open, node);
        if (node->kind == NODE_LOOP)
            note_hosts(tracer, node);
        Tensors operands = step_operands(tracer->kernels, node);
        FOR_EACH (operand, operands)
            touch(tracer, operand, region);
        FOR_EACH (result, node->results)
            touch(tracer, result, region);
        const KernelPlan *kernel = table_get(&tracer->kernels->kernel_of, node);
        for (int i = 0; kernel && i < kernel->variants.count; i++) {
            Tensors passed = passed_tensors(kernel->variants.at[i].kernels);
            FOR_EACH (tensor, passed)
                touch(tracer, tensor, region);
        }
        FOR_EACH (inner, regions_of(node))
            trace_region(tracer, inner, ends);
        table_set(ends, node, integer(tracer->step));
        tracer->open.count--;
    }
    tracer->step++;
    FOR_EACH (yield, region->yields)
        touch(tracer, yield, region);
    // A graph that trains makes its outputs in a branch, which does not yield them.
    FOR_EACH (port, tracer->kernels->graph->outputs)
        if (region->outer && port.tensor->producer->region == region)
            touch(tracer, port.tensor, region);
}

static int64_t typical_bytes(const Buffer *buffer) {
    return buffer->bytes ? typical_value(buffer->bytes) : 0;
}

static int compare_by_size(const void *left, const void *right) {
    const Buffer *a = *(Buffer *const *)left;
    const Buffer *b = *(Buffer *const *)right;
    if (typical_bytes(a) != typical_bytes(b))
        return typical_bytes(a) > typical_bytes(b) ? -1 : 1;
    return a->first != b->first ? a->first - b->first : a->tensor->id - b->tensor->id;
}

static void place_fixed(MemoryPlan *plan, Buffer *buffer, Occupancy *offsets) {
    int64_t bytes = round_up(buffer->bytes->lo, BUFFER_ALIGNMENT);
    int64_t free_from = 0;
    int64_t best_gap = INT64_MAX;
    Stretches taken = occupied(offsets, buffer->first, buffer->last);
    FOR_EACH (other, taken) {
        int64_t gap = other.start - free_from;
        if (gap >= bytes && gap < best_gap) {
            best_gap = gap;
            buffer->position = free_from;
        }
        free_from = MAX(free_from, other.stop);
    }
    if (best_gap == INT64_MAX)
        buffer->position = free_from;
    int64_t stop = checked_add(buffer->position, bytes);
    plan->fixed_bytes = MAX(plan->fixed_bytes, stop);
    occupy(offsets, buffer->first, buffer->last, (Stretch){buffer->position, stop});
}

static void place_in_slot(MemoryPlan *plan, Buffer *buffer, Occupancy *slots) {
    Stretches taken = occupied(slots, buffer->first, buffer->last);
    buffer->position = plan->state_slots;
    FOR_EACH (other, taken)
        if (other.start <= buffer->position)
            buffer->position = MAX(buffer->position, other.stop);
    if (buffer->position == plan->slot_bytes.count)
        PUSH(plan->slot_bytes, buffer->bytes);
    Expr **bytes = &plan->slot_bytes.at[buffer->position];
    *bytes = maximum(*bytes, buffer->bytes);
    occupy(slots, buffer->first, buffer->last, (Stretch){buffer->position, buffer->position + 1});
}

void place_buffers(MemoryPlan *plan) {
    Buffers sorted = {0};
    int last_step = 0;
    FOR_EACH (buffer, plan->buffers) {
        PUSH(sorted, buffer);
        last_step = MAX(last_step, buffer->last);
    }
    if (sorted.count)
        qsort(sorted.at, (size_t)sorted.count, sizeof(Buffer *), compare_by_size);
    Occupancy *offsets = new_occupancy(last_step);
    Occupancy *slots = new_occupancy(last_step);
    FOR_EACH (buffer, sorted) {
        buffer->place = !buffer->bytes               ? PLACE_POOL
                        : is_constant(buffer->bytes) ? PLACE_FIXED
                                                     : PLACE_SLOT;
        if (buffer->place == PLACE_POOL)
            buffer->position = plan->pool_blocks++;
        else if (buffer->place == PLACE_FIXED)
            place_fixed(plan, buffer, offsets);
        else
            place_in_slot(plan, buffer, slots);
    }
}

// A register tile may read past a cache's last token, and discards what it finds there.
static Expr *cache_bytes(const Tensor *past, State state) {
    enum { WIDEST_TILE = 128 };
    Dims token = dims_from(past->shape, state.axis + 1);
    Expr *slack = tensor_bytes(new_tensor(past->type, dims_insert(token, 0, integer(WIDEST_TILE))));
    return add(replace(tensor_bytes(past->whole), state.capacity, past->shape.at[state.axis]),
               slack);
}

static void add_state_slots(MemoryPlan *plan, const Graph *graph) {
    FOR_EACH (state, graph->states) {
        const Tensor *past = graph->inputs.at[state.input].tensor;
        PUSH(plan->slot_bytes, state.capacity ? cache_bytes(past, state) : tensor_bytes(past));
        PUSH(plan->slot_bytes, state.capacity ? integer(0) : tensor_bytes(past));
    }
    for (int slot = 0; graph->training && slot < TRAINING_SLOTS; slot++)
        PUSH(plan->slot_bytes, integer(graph->training->slot_bytes[slot]));
    plan->state_slots = plan->slot_bytes.count;
}

MemoryPlan *plan_memory(const Plan *kernels, bool owns_ports) {
    const Graph *graph = kernels->graph;
    Tracer tracer = {.kernels = kernels, .plan = NEW(MemoryPlan), .owns_ports = owns_ports};
    add_state_slots(tracer.plan, graph);
    FOR_EACH (port, graph->inputs)
        touch(&tracer, port.tensor, graph->body);
    Table *ends = &tracer.plan->ends;
    trace_region(&tracer, graph->body, ends);
    FOR_EACH (buffer, tracer.plan->buffers)
        if (buffer->last_user)
            buffer->last = (int)((const Expr *)table_get(ends, buffer->last_user))->lo;
    place_buffers(tracer.plan);
    return tracer.plan;
}

const char *dump_memory(const MemoryPlan *plan) {
    static const char *const places[] = {"offset", "slot", "pool block"};
    Text text = {0};
    FOR_EACH (buffer, plan->buffers)
        text_printf(&text, "t%d: steps %d to %d, %s %" PRId64 ", bytes %s\n", buffer->tensor->id,
                    buffer->first, buffer->last, places[buffer->place], buffer->position,
                    buffer->bytes ? expr_text(buffer->bytes) : "unbounded");
    text_printf(&text, "%" PRId64 " fixed bytes, %d slots, %d pool blocks\n", plan->fixed_bytes,
                plan->slot_bytes.count, plan->pool_blocks);
    return text_string(&text);
}
