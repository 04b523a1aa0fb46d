// The report's account of the compiled program: for each set of kernels, the steps of a run and
// the tensors that pass between them.
#include "compiler/tools/inspect/inspect.h"

#include "targets/bundle/split.h"

#include <math.h>
#include <string.h>

typedef struct {
    const KernelSet *set;
    Json *steps, *tensors;
    int step_count;
    Table numbers; // tensor -> its position in `tensors`, as an expression
    Tensors listed;

    // For each tick of the memory plan's clock, how many steps have been listed before it. That
    // clock ticks at every node and at the end of every region.
    Integers steps_before;
} Listing;

static bool is_shared(const Tensor *tensor) {
    return tensor->storage == STORAGE_WORKSPACE || tensor->storage == STORAGE_INPUT ||
           tensor->storage == STORAGE_OUTPUT || tensor->storage == STORAGE_STATE;
}

// A loop's value without a buffer is shown as the first tensor in which it lies.
static Tensor *holder_of(const Listing *listing, Tensor *piece) {
    const Tensors *hosts = table_get(&listing->set->memory->hosts, tensor_owner(piece));
    return hosts ? holder_of(listing, hosts->at[0]) : tensor_owner(piece);
}

static void put_tensor_numbers(Listing *listing, Json *step, const char *key, Tensors tensors) {
    Json *array = put_array(step, key);
    Table seen = {0};
    FOR_EACH (piece, tensors) {
        Tensor *tensor = holder_of(listing, piece);
        if (!is_shared(tensor) || !table_add(&seen, tensor))
            continue;
        if (!table_get(&listing->numbers, tensor)) {
            table_set(&listing->numbers, tensor, integer(listing->listed.count));
            PUSH(listing->listed, tensor);
        }
        put_number(array, NULL, (double)((const Expr *)table_get(&listing->numbers, tensor))->lo);
    }
}

static Json *add_step(Listing *listing, const char *kind, const Node *node, Tensors reads,
                      Tensors writes) {
    Json *step = put_object(listing->steps, NULL);
    listing->step_count++;
    put_text(step, "kind", kind);
    const KernelPlan *kernel = table_get(&listing->set->plan->kernel_of, node);
    put_texts(step, "nodes", kernel ? kernel->origins : node->origins);
    put_tensor_numbers(listing, step, "reads", reads);
    put_tensor_numbers(listing, step, "writes", writes);
    return step;
}

// The planner's estimate of all the tasks on one core. It has none for a program, which is taken to
// be bound by the bytes that it touches.
static double cycles_on_one_core(const KernelSet *set, const Kernel *kernel) {
    Machine alone = *set->backend->machine;
    CostModel *costs = &alone.costs;
    if (!is_compute(root_of(kernel->plan)))
        return kernel->bytes / costs->l3_bytes_per_cycle;
    memset(costs->thread_mix, 0, sizeof costs->thread_mix);
    costs->launch_cycles = costs->rendezvous_cycles = 0;
    return set->backend->planner->cycles(kernel->plan, set->plan->graph, &alone);
}

static void add_kernel(Listing *listing, const Node *node, const Launch *launch) {
    Tensors operands = step_operands(listing->set->plan, node);
    Json *step = add_step(listing, "kernel", node, operands, node->results);
    double weight_bytes = 0;
    FOR_EACH (operand, operands)
        if (operand->storage == STORAGE_WEIGHTS)
            weight_bytes += (double)tensor_bytes(operand)->lo;
    put_text(step, "name", launch->name);
    put_text(step, "function", launch->function->name);
    put_text(step, "type", type_name(result_of(node)->type));
    put_shape(step, result_of(node)->shape);
    put_number(step, "trips", launch->trips);
    if (!is_true(launch->condition))
        put_text(step, "condition", expr_text(launch->condition));
    put_number(step, "flops", launch->is_typical * launch->trips * launch->kernel->flops);
    put_number(step, "weight_bytes", weight_bytes);
    if (!launch->is_typical)
        return;
    put_number(step, "tasks", (double)typical_value(launch->kernel->task_count));
    if (listing->set->backend->planner->cycles)
        put_number(step, "cycles", round(cycles_on_one_core(listing->set, launch->kernel)));
}

static void tick(Listing *listing) {
    PUSH(listing->steps_before, listing->step_count);
}

static void list_region(Listing *listing, const Region *region);

static void list_control(Listing *listing, const Node *node) {
    bool is_loop = node->kind == NODE_LOOP;
    Tensors carried = node->results;
    carried.count = is_loop ? node->operands.count : 0;
    add_step(listing, is_loop ? "loop" : "if", node, node_operands(node), carried);
    FOR_EACH (inner, regions_of(node)) {
        list_region(listing, inner);
        add_step(listing, is_loop || inner_index ? "end" : "else", node, inner->yields,
                 node->results);
    }
}

static bool reads_shared(const Node *node) {
    Tensors operands = node_operands(node);
    FOR_EACH (operand, operands)
        if (is_shared(operand))
            return true;
    return false;
}

static void list_region(Listing *listing, const Region *region) {
    Nodes steps = steps_of(listing->set->plan, region);
    FOR_EACH (node, steps) {
        tick(listing);
        const Launch *launch = table_get(&listing->set->launch_of, node);
        for (; launch; launch = launch->next)
            add_kernel(listing, node, launch);
        if (regions_of(node).count)
            list_control(listing, node);
        else if (node->kind == NODE_CALL ||
                 ((node->kind == NODE_DIM || node->kind == NODE_CHECK) && reads_shared(node)))
            add_step(listing, "host", node, node_operands(node), node->results);
    }
    tick(listing);
}

static int64_t slot_offset(const MemoryPlan *plan, int64_t slot) {
    int64_t offset = plan->fixed_bytes;
    for (int i = 0; i < slot; i++)
        offset = checked_add(offset, typical_value(aligned_bytes(plan->slot_bytes.at[i])));
    return offset;
}

static void put_buffer(const Listing *listing, Json *entry, const Buffer *buffer) {
    static const char *const places[] = {
        [PLACE_FIXED] = "fixed", [PLACE_SLOT] = "slot", [PLACE_POOL] = "pool"};
    put_text(entry, "place", places[buffer->place]);
    if (buffer->place != PLACE_POOL) {
        put_number(entry, "bytes", (double)typical_value(buffer->bytes));
        put_number(entry, "offset",
                   (double)(buffer->place == PLACE_FIXED
                                ? buffer->position
                                : slot_offset(listing->set->memory, buffer->position)));
    }
    ASSERT(buffer->last + 1 < listing->steps_before.count);
    put_number(entry, "first_step", (double)listing->steps_before.at[buffer->first]);
    put_number(entry, "last_step", (double)listing->steps_before.at[buffer->last + 1] - 1);
}

static void put_tensor(const Listing *listing, const Tensor *tensor) {
    Json *entry = put_object(listing->tensors, NULL);
    put_text(entry, "role",
             tensor->storage == STORAGE_INPUT    ? "input"
             : tensor->storage == STORAGE_OUTPUT ? "output"
             : tensor->storage == STORAGE_STATE  ? "state"
                                                 : "intermediate");
    put_text(entry, "name", tensor->storage == STORAGE_WORKSPACE ? NULL : tensor->name);
    put_text(entry, "type", type_name(tensor->type));
    put_shape(entry, tensor->shape);
    const Buffer *buffer = table_get(&listing->set->memory->by_tensor, tensor);
    if (buffer)
        put_buffer(listing, entry, buffer);
    else
        put_text(entry, "place", tensor->storage == STORAGE_STATE ? "state" : "caller");
}

static void put_kernel_set(Json *entry, const KernelSet *set) {
    const MemoryPlan *plan = set->memory;
    double flops = 0;
    FOR_EACH (launch, set->launches)
        flops += launch->is_typical * launch->trips * launch->kernel->flops;
    put_text(entry, "machine", name_of_set(set));
    put_number(entry, "kernels", set->launches.count);
    put_number(entry, "distinct_kernels", set->functions.count);
    put_number(entry, "flops", flops);
    put_number(entry, "workspace_bytes", (double)slot_offset(plan, plan->slot_bytes.count));
    put_number(entry, "scratch_bytes", (double)typical_value(set->scratch_bytes));
    int64_t shared;
    int64_t scratch;
    if (bounded_workspace(set, &shared, &scratch)) {
        put_number(entry, "max_workspace_bytes", (double)shared);
        put_number(entry, "max_scratch_bytes", (double)scratch);
    }
    if (plan->state_slots) {
        put_number(entry, "state_offset", (double)plan->fixed_bytes);
        put_number(entry, "state_bytes",
                   (double)(slot_offset(plan, plan->state_slots) - plan->fixed_bytes));
    }
    put_bool(entry, "uses_pool", plan->pool_blocks > 0);

    Listing listing = {set, put_array(entry, "steps")};
    listing.tensors = put_array(entry, "tensors");
    tick(&listing);
    list_region(&listing, set->plan->graph->body);
    tick(&listing);
    FOR_EACH (tensor, listing.listed)
        put_tensor(&listing, tensor);
}

void put_build(Json *report, const Bundle *bundle) {
    const Executable *executable = bundle->executable;
    put_text(report, "target", executable->target->name);
    put_text(report, "isa", executable->target->isa);
    Bundles parts = parts_of_bundle(bundle);
    double bytes = 0;
    bool are_embedded = true;
    FOR_EACH (part, parts) {
        bytes += (double)part->executable->weights->bytes;
        are_embedded &= part->embeds_weights;
    }
    put_number(report, "weights_bytes", bytes);
    put_bool(report, "weights_embedded", are_embedded);
    Json *sets = put_array(report, "kernel_sets");
    FOR_EACH (part, parts) {
        FOR_EACH (set, part->executable->sets) {
            Json *entry = put_object(sets, NULL);
            if (split_of(bundle))
                put_number(entry, "part", part_index);
            put_kernel_set(entry, set);
        }
    }
    if (split_of(bundle))
        put_parts(report, bundle);
}
