// Live ranges, and placement: largest first, into the best fitting gap.
#include "passes/memory.h"

#include "ir/bounds.h"
#include "support/text.h"

#include <inttypes.h>
#include <stdlib.h>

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
    bool is_truly_huge = !(bytes->flags & HAS_SYMBOL) && typical_value(bytes) >= MAX_EXTENT;
    return typical_value(most) < MAX_EXTENT || is_truly_huge ? most : NULL;
}

Expr *aligned_bytes(Expr *bytes) {
    return times(ceil_divide(bytes, integer(BUFFER_ALIGNMENT)), BUFFER_ALIGNMENT);
}

typedef struct {
    const Graph *graph;
    MemoryPlan *plan;
    bool owns_ports;
    int step;
    Table home; // buffer -> the region that defines it
    Nodes open; // the nodes being walked, outermost first
} Tracer;

static void touch(Tracer *tracer, Tensor *tensor, const Region *region) {
    tensor = tensor_owner(tensor);
    bool is_port = tensor->storage == STORAGE_INPUT || tensor->storage == STORAGE_OUTPUT;
    if (tensor->storage != STORAGE_WORKSPACE && !(is_port && tracer->owns_ports))
        return;
    Buffer *buffer = table_get(&tracer->plan->by_tensor, tensor);
    if (!buffer) {
        buffer = NEW(Buffer);
        *buffer = (Buffer){.tensor = tensor,
                           .bytes = largest_bytes(tracer->graph, tensor_bytes(tensor)),
                           .first = tracer->step};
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

static void trace_region(Tracer *tracer, const Region *region, Table *ends) {
    FOR_EACH (node, region->nodes) {
        tracer->step++;
        PUSH(tracer->open, node);
        Tensors operands = node_operands(node);
        FOR_EACH (operand, operands)
            touch(tracer, operand, region);
        FOR_EACH (result, node->results)
            touch(tracer, result, region);
        for (int i = 0; i < 2; i++)
            if (node->regions[i])
                trace_region(tracer, node->regions[i], ends);
        table_set(ends, node, integer(tracer->step));
        tracer->open.count--;
    }
    tracer->step++;
    FOR_EACH (yield, region->yields)
        touch(tracer, yield, region);
}

static bool overlap_in_time(const Buffer *a, const Buffer *b) {
    return a->first <= b->last && b->first <= a->last;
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

// `placed` is kept sorted by offset.
static void place_fixed(MemoryPlan *plan, Buffer *buffer, Buffers *placed) {
    int64_t bytes = round_up(buffer->bytes->lo, BUFFER_ALIGNMENT);
    int64_t free_from = 0;
    int64_t best_gap = INT64_MAX;
    FOR_EACH (other, *placed) {
        if (!overlap_in_time(buffer, other))
            continue;
        int64_t gap = other->position - free_from;
        if (gap >= bytes && gap < best_gap) {
            best_gap = gap;
            buffer->position = free_from;
        }
        free_from = MAX(free_from, other->position + round_up(other->bytes->lo, BUFFER_ALIGNMENT));
    }
    if (best_gap == INT64_MAX)
        buffer->position = free_from;
    plan->fixed_bytes = MAX(plan->fixed_bytes, checked_add(buffer->position, bytes));
    PUSH(*placed, buffer);
    for (int i = placed->count - 1; i > 0 && placed->at[i - 1]->position > buffer->position; i--) {
        placed->at[i] = placed->at[i - 1];
        placed->at[i - 1] = buffer;
    }
}

static void place_in_slot(MemoryPlan *plan, Buffer *buffer, Buffers *placed) {
    bool *is_taken = NEW_ARRAY(bool, plan->slot_bytes.count + 1);
    FOR_EACH (other, *placed)
        is_taken[other->position] = is_taken[other->position] || overlap_in_time(buffer, other);
    while (is_taken[buffer->position])
        buffer->position++;
    if (buffer->position == plan->slot_bytes.count)
        PUSH(plan->slot_bytes, buffer->bytes);
    Expr **bytes = &plan->slot_bytes.at[buffer->position];
    *bytes = maximum(*bytes, buffer->bytes);
    PUSH(*placed, buffer);
}

void place_buffers(MemoryPlan *plan) {
    Buffers sorted = {0};
    FOR_EACH (buffer, plan->buffers)
        PUSH(sorted, buffer);
    if (sorted.count)
        qsort(sorted.at, (size_t)sorted.count, sizeof(Buffer *), compare_by_size);
    Buffers fixed = {0};
    Buffers slotted = {0};
    FOR_EACH (buffer, sorted) {
        buffer->place = !buffer->bytes               ? PLACE_POOL
                        : is_constant(buffer->bytes) ? PLACE_FIXED
                                                     : PLACE_SLOT;
        if (buffer->place == PLACE_POOL)
            buffer->position = plan->pool_blocks++;
        else if (buffer->place == PLACE_FIXED)
            place_fixed(plan, buffer, &fixed);
        else
            place_in_slot(plan, buffer, &slotted);
    }
}

MemoryPlan *plan_memory(const Graph *graph, bool owns_ports) {
    Tracer tracer = {.graph = graph, .plan = NEW(MemoryPlan), .owns_ports = owns_ports};
    FOR_EACH (port, graph->inputs)
        touch(&tracer, port.tensor, graph->body);
    Table ends = {0};
    trace_region(&tracer, graph->body, &ends);
    FOR_EACH (buffer, tracer.plan->buffers)
        if (buffer->last_user)
            buffer->last = (int)((const Expr *)table_get(&ends, buffer->last_user))->lo;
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
