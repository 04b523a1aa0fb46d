// The host driver, in the loop IR: launches, checks and control flow. It is the same for both
// targets, because an address is just an int64 that the runtime knows how to use.
#include "targets/executable.h"

#include "compiler/ir/training.h"
#include "compiler/plan/carried.h"
#include "targets/gradient_marks.h"

typedef struct {
    KernelSet *set;
    Code code;
    Code declarations; // what must be in scope for the whole function
    Expr *run;
    Ports inputs, outputs; // without the state
    Table addresses;       // tensor -> its address
    Table declared;        // symbols
    Table reserved;        // outputs and pooled tensors that have their memory
    Table releases;        // node -> the pooled buffers that end with it
} Driver;

static const char too_large[] = "these sizes are too large for the 32-bit indices of GPU kernels";

static Stmt *call(Driver *driver, const char *function, Exprs args, Expr *result) {
    Stmt *stmt =
        emit(&driver->code,
             (Stmt){.kind = STMT_CALL, .text = function, .target = result, .may_fail = true});
    PUSH(stmt->args, driver->run);
    FOR_EACH (arg, args)
        PUSH(stmt->args, arg);
    return stmt;
}

const char *message_about(const Node *node, const char *message) {
    return node->origins.count ? format("%s: %s", LAST(node->origins), message) : message;
}

static void check(Driver *driver, Expr *condition, const Node *node, const char *message) {
    if (is_true(condition))
        return;
    bool is_of_data = spelled_out(condition)->flags & HAS_SYMBOL || is_false(condition) ||
                      (node->kind == NODE_CHECK && node->check.blames_data);
    call(driver, is_of_data ? "check_value" : "check_shape", EXPRS(condition), NULL)->message =
        message_about(node, message);
}

static Expr *declare_symbol(Driver *driver, Expr *symbol) {
    if (table_add(&driver->declared, symbol))
        emit(&driver->declarations,
             (Stmt){.kind = STMT_DECLARE, .target = symbol, .value = like(symbol, 0)});
    return symbol;
}

static const Buffer *buffer_of(const Driver *driver, const Tensor *owner) {
    return table_get(&driver->set->memory->by_tensor, owner);
}

static Expr *named(Driver *driver, AddressKind kind, const char *hint, int64_t position,
                   const Tensor *tensor) {
    return name_address(driver->set->executable->addresses, kind, hint, position, tensor);
}

// The model's own name, or else that of the step which makes it.
static const char *name_for(const Driver *driver, const Tensor *tensor) {
    const Node *producer = tensor->producer;
    if (tensor->name || !producer)
        return tensor->name ? tensor->name : "tensor";
    const Launch *launch = table_get(&driver->set->launch_of, producer);
    return launch ? launch->name : producer->label ? producer->label : "tensor";
}

static Expr *new_address(Driver *driver, Tensor *tensor) {
    const Buffer *buffer = buffer_of(driver, tensor);
    if (tensor->storage == STORAGE_WEIGHTS) {
        const char *source = source_name(tensor);
        return named(driver, ADDRESS_WEIGHT, source ? source : "constant",
                     weight_offset(driver->set->executable->weights, tensor)->lo, tensor);
    }
    const char *name = name_for(driver, tensor);
    if (buffer && buffer->place != PLACE_POOL)
        return named(driver, buffer->place == PLACE_FIXED ? ADDRESS_BUFFER : ADDRESS_SLOT, name,
                     buffer->position, tensor);
    name = format("%s_%s", buffer ? "pooled" : "output", as_identifier(name));
    return declare_symbol(
        driver, new_variable((Variable){.kind = VARIABLE_SYMBOL, .type = TYPE_I64, .name = name}));
}

static Expr *address_of(Driver *driver, Tensor *tensor) {
    tensor = tensor_owner(tensor);
    if (!table_get(&driver->addresses, tensor))
        table_set(&driver->addresses, tensor, new_address(driver, tensor));
    return table_get(&driver->addresses, tensor);
}

// Takes a pooled tensor's memory, keeping its first `kept` bytes. Others have theirs already.
static void reserve(Driver *driver, Tensor *tensor, Expr *bytes, Expr *kept) {
    const Buffer *buffer = buffer_of(driver, tensor);
    if (buffer && buffer->place == PLACE_POOL)
        call(driver, "reserve", EXPRS(integer(buffer->position), bytes, kept),
             address_of(driver, tensor));
}

static int output_position(const Driver *driver, const Tensor *tensor) {
    FOR_EACH (port, driver->outputs)
        if (port.tensor == tensor)
            return port_index;
    return -1;
}

static bool is_sized_by_data(const Tensor *tensor) {
    unsigned flags = 0;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        flags |= spelled_out(tensor->shape.at[axis])->flags;
    return flags & HAS_SYMBOL;
}

static void announce_output(Driver *driver, Tensor *tensor) {
    int position = output_position(driver, tensor);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        if (!is_constant(tensor->shape.at[axis]))
            call(driver, "set_extent",
                 EXPRS(integer(position), integer(axis), spelled_out(tensor->shape.at[axis])),
                 NULL);
}

// The runtime refuses a shape that the state's memory cannot hold, or its input cannot have.
static void announce_state(Driver *driver, const Tensor *owner) {
    const Graph *graph = driver->set->plan->graph;
    FOR_EACH (state, graph->states) {
        Tensor *next = graph->outputs.at[state.output].tensor;
        Dims before = graph->inputs.at[state.input].tensor->shape;
        for (int axis = 0; tensor_owner(next) == owner && axis < before.rank; axis++) {
            Expr *extent = next->shape.at[axis];
            bool is_fixed = is_constant(before.at[axis]) && before.at[axis] == extent;
            if (!is_fixed)
                call(driver, "set_state_extent", EXPRS(integer(state_index), integer(axis), extent),
                     NULL);
        }
    }
}

// Gets memory for a tensor just before its first writer.
static void prepare_result(Driver *driver, Tensor *tensor) {
    Tensor *owner = tensor_owner(tensor);
    if (!table_add(&driver->reserved, owner))
        return;
    reserve(driver, owner, tensor_bytes(owner), integer(0));
    if (owner->storage == STORAGE_STATE)
        announce_state(driver, owner);
    if (owner->storage != STORAGE_OUTPUT)
        return;
    if (is_sized_by_data(owner))
        announce_output(driver, owner);
    Expr *position = integer(output_position(driver, owner));
    if (buffer_of(driver, owner))
        call(driver, "check_output", EXPRS(position), NULL);
    else
        call(driver, "locate_output", EXPRS(position), address_of(driver, owner));
}

static void emit_launch(Driver *driver, const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    if (kernel->plan->origins.count)
        comment(&driver->code, join(kernel->plan->origins, ", "));
    Exprs args = {0};
    FOR_EACH (buffer, kernel->buffers)
        if (is_parameter(&buffer))
            PUSH(args, add(address_of(driver, buffer.owner),
                           times(buffer.start ? buffer.start : integer(0),
                                 type_bytes(buffer.owner->type))));
    FOR_EACH (scalar, kernel->scalars)
        PUSH(args, as_argument(scalar));
    emit(&driver->code,
         (Stmt){
             .kind = STMT_LAUNCH, .text = launch->name, .value = kernel->task_count, .args = args});
}

static void emit_dim(Driver *driver, const Node *node) {
    Expr *symbol = declare_symbol(driver, node->dim.symbol);
    if (node->dim.value->op != OP_LOAD) {
        assign(&driver->code, symbol, node->dim.value);
        return;
    }
    Tensor *source = node->dim.value->tensor;
    int size = type_bytes(source->type);
    Expr *address = add(address_of(driver, source),
                        times(tensor_offset(source, load_index(node->dim.value)), size));
    call(driver, "read", EXPRS(address, integer(size)), symbol);
}

// Sets the extents that a control node owns, from `shape`. `first_axis` skips a stack's trips.
static void set_extents(Driver *driver, const Tensor *result, Dims shape, int first_axis) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (result->shape.at[first_axis + axis] != shape.at[axis])
            assign(&driver->code, declare_symbol(driver, result->shape.at[first_axis + axis]),
                   shape.at[axis]);
}

// Copies values into results as if all at once: their shapes may depend on the results' own.
static void transfer(Driver *driver, Tensors results, Tensors values) {
    int count = results.count;
    Dims *shapes = NEW_ARRAY(Dims, count);
    for (int i = 0; i < count; i++) {
        shapes[i] = values.at[i]->shape;
        for (int axis = 0; axis < shapes[i].rank; axis++)
            if (shapes[i].at[axis] != results.at[i]->shape.at[axis])
                shapes[i].at[axis] = let(&driver->code, "extent", shapes[i].at[axis]);
    }
    for (int i = 0; i < count; i++) {
        Tensor *result = results.at[i];
        set_extents(driver, result, shapes[i], 0);
        reserve(driver, result, tensor_bytes(result), integer(0));
        call(driver, "copy",
             EXPRS(address_of(driver, result), address_of(driver, values.at[i]),
                   tensor_bytes(result)),
             NULL);
    }
}

static void emit_region(Driver *driver, const Region *region);

static void emit_if(Driver *driver, const Node *node) {
    begin_if(&driver->code, node->branch.condition);
    for (int i = 0; i < 2; i++) {
        if (i)
            begin_else(&driver->code);
        emit_region(driver, node->branch.regions[i]);
        transfer(driver, node->results, node->branch.regions[i]->yields);
    }
    end(&driver->code);
}

static void append_to_stack(Driver *driver, const Node *loop, Tensor *stack, Tensor *value) {
    Expr *trip = loop->loop.trip;
    Expr *is_same = boolean(true);
    for (int axis = 0; axis < value->shape.rank; axis++)
        is_same = both(is_same, equal(stack->shape.at[1 + axis], value->shape.at[axis]));
    check(driver, either(equal(trip, integer(0)), is_same), loop,
          "a collected value changes its shape from trip to trip");
    set_extents(driver, stack, value->shape, 1);
    Expr *bytes = tensor_bytes(value);
    Expr *filled = binary(OP_SIZE_PRODUCT, trip, bytes);
    reserve(driver, stack, add(filled, bytes), filled);
    call(driver, "copy",
         EXPRS(add(address_of(driver, stack), filled), address_of(driver, value), bytes), NULL);
}

// Gives a tensor an address that changes from trip to trip, and sets that.
static void move_to(Driver *driver, Tensor *tensor, const char *role, Expr *address) {
    const char *name = format("%s_%s", role, as_identifier(name_for(driver, tensor)));
    Expr *variable =
        new_variable((Variable){.kind = VARIABLE_SYMBOL, .type = TYPE_I64, .name = name});
    assign(&driver->code, declare_symbol(driver, variable), address);
    table_set(&driver->addresses, tensor, variable);
}

// Carried values that must be copied: into `results` from `values`.
typedef struct {
    Tensors results, values;
} Copies;

static void carry_in(Driver *driver, const Node *loop) {
    const Graph *graph = driver->set->plan->graph;
    Copies copies = {0};
    FOR_EACH (operand, loop->operands) {
        Tensor *result = loop->results.at[operand_index];
        Tensor *yield = loop->loop.body->yields.at[operand_index];
        if (!is_carried_in_place(graph, loop, operand_index)) {
            PUSH(copies.results, result);
            PUSH(copies.values, operand);
            continue;
        }
        move_to(driver, result, "carried", address_of(driver, operand));
        if (!stack_holding(graph, loop, yield))
            move_to(driver, yield, "next", address_of(driver, yield));
    }
    transfer(driver, copies.results, copies.values);
}

static void carry_on(Driver *driver, const Node *loop) {
    const Graph *graph = driver->set->plan->graph;
    Code *code = &driver->code;
    Copies copies = {0};
    for (int i = 0; i < loop->operands.count; i++) {
        Tensor *result = loop->results.at[i];
        Tensor *yield = loop->loop.body->yields.at[i];
        if (!is_carried_in_place(graph, loop, i)) {
            PUSH(copies.results, result);
            PUSH(copies.values, yield);
            continue;
        }
        Expr *spare = let(code, "spare", address_of(driver, result));
        assign(code, address_of(driver, result), address_of(driver, yield));
        if (!stack_holding(graph, loop, yield))
            assign(code, address_of(driver, yield), spare);
    }
    transfer(driver, copies.results, copies.values);
}

static void emit_loop(Driver *driver, const Node *node) {
    const Graph *graph = driver->set->plan->graph;
    Code *code = &driver->code;
    int carried = node->operands.count;
    Tensors yields = node->loop.body->yields;
    carry_in(driver, node);
    for (int i = carried; i < yields.count; i++) {
        const Tensor *stack = node->results.at[i];
        for (int axis = 0; axis < yields.at[i]->shape.rank; axis++)
            if (stack->shape.at[1 + axis] != yields.at[i]->shape.at[axis])
                assign(code, declare_symbol(driver, stack->shape.at[1 + axis]), integer(0));
    }
    // The trip's own symbol is known to be below the limit, so it cannot test for the end.
    Expr *done = mutable(code, "done", integer(0));
    Expr *goes_on = is_true(node->loop.condition) && is_true(node->loop.again)
                        ? boolean(true)
                        : mutable(code, "goes_on", node->loop.condition);
    begin_while(code, both(goes_on, is_value(node->loop.limit, INT64_MAX)
                                        ? boolean(true)
                                        : less(done, node->loop.limit)));
    assign(code, declare_symbol(driver, node->loop.trip), done);
    call(driver, "begin_trip", EXPRS(done), NULL);
    for (int i = carried; i < yields.count; i++)
        if (is_stacked_in_place(graph, node, i))
            move_to(driver, yields.at[i], "stacked",
                    add(address_of(driver, node->results.at[i]),
                        mul(node->loop.trip, tensor_bytes(yields.at[i]))));
    emit_region(driver, node->loop.body);
    assign(code, goes_on, node->loop.again);
    for (int i = carried; i < yields.count; i++)
        if (!is_stacked_in_place(graph, node, i))
            append_to_stack(driver, node, node->results.at[i], yields.at[i]);
    carry_on(driver, node);
    assign(code, done, plus(done, 1));
    end(code);
    Expr *trips =
        carried < yields.count ? node->results.at[carried]->shape.at[0] : node->loop.limit;
    if (trips != node->loop.limit)
        assign(code, declare_symbol(driver, trips), done);
}

// A loop may have moved the tensor's address, so this is that of its buffer.
static Exprs whole_buffer(Driver *driver, const Buffer *buffer) {
    Exprs args = {0};
    PUSH(args, (buffer->place == PLACE_POOL ? address_of : new_address)(driver, buffer->tensor));
    PUSH(args, tensor_bytes(buffer->tensor));
    return args;
}

// Another micro-batch may use the workspace during a turn.
static void emit_turn(Driver *driver, const Node *node) {
    const MemoryPlan *memory = driver->set->memory;
    int64_t step = ((const Expr *)table_get(&memory->ends, node))->lo;
    Buffers live = {0};
    FOR_EACH (buffer, memory->buffers)
        if (buffer->first < step && step < buffer->last)
            PUSH(live, buffer);
    FOR_EACH (buffer, live)
        call(driver, "stash", whole_buffer(driver, buffer), NULL);
    call(driver, node->call.function, (Exprs){0}, NULL);
    while (live.count)
        call(driver, "unstash", whole_buffer(driver, live.at[--live.count]), NULL);
}

static void emit_call(Driver *driver, const Node *node) {
    if (node->call.peer == NO_PEER) {
        emit_turn(driver, node);
        return;
    }
    Tensor *tensor = node->results.count ? result_of(node) : node->operands.at[0];
    prepare_result(driver, tensor);
    if (node->origins.count)
        comment(&driver->code, format("The result of %s", LAST(node->origins)));
    call(driver, node->call.function,
         EXPRS(integer(node->call.peer), address_of(driver, tensor), tensor_bytes(tensor)), NULL);
}

static void emit_node(Driver *driver, const Node *node) {
    const Launch *launch = table_get(&driver->set->launch_of, node);
    switch (node->kind) {
    case NODE_DIM: emit_dim(driver, node); break;
    case NODE_CHECK: check(driver, node->check.condition, node, node->check.message); break;
    case NODE_CALL: emit_call(driver, node); break;
    case NODE_IF: emit_if(driver, node); break;
    case NODE_LOOP: emit_loop(driver, node); break;
    default:
        FOR_EACH (result, node->results)
            prepare_result(driver, result);
        for (; launch; launch = launch->next) {
            begin_when(&driver->code, launch->condition);
            check(driver, launch->check, node, too_large);
            emit_launch(driver, launch);
            end(&driver->code);
        }
    }
    const Buffers *ended = table_get(&driver->releases, node);
    for (int i = 0; ended && i < ended->count; i++)
        call(driver, "release", EXPRS(integer(ended->at[i]->position)), NULL);
}

static void emit_region(Driver *driver, const Region *region) {
    Nodes steps = steps_of(driver->set->plan, region);
    FOR_EACH (node, steps)
        emit_node(driver, node);
    FOR_EACH (port, driver->outputs)
        if (buffer_of(driver, port.tensor) && port.tensor->producer->region == region)
            call(driver, "download", EXPRS(integer(port_index), address_of(driver, port.tensor)),
                 NULL);
}

static void note_releases(Driver *driver) {
    FOR_EACH (buffer, driver->set->memory->buffers) {
        if (buffer->place != PLACE_POOL || !buffer->last_user)
            continue;
        if (!table_get(&driver->releases, buffer->last_user))
            table_set(&driver->releases, buffer->last_user, NEW(Buffers));
        Buffers *ended = table_get(&driver->releases, buffer->last_user);
        PUSH(*ended, buffer);
    }
}

void declare_dims(Code *code, const Graph *graph, const char *array) {
    FOR_EACH (dim, graph->dims)
        emit(code, (Stmt){.kind = STMT_DECLARE,
                          .target = dim,
                          .value = verbatim(TYPE_I64, format("%s[%d]", array, dim_index))});
}

static void locate_state(Driver *driver) {
    const Graph *graph = driver->set->plan->graph;
    FOR_EACH (state, graph->states) {
        Tensor *sides[] = {graph->inputs.at[state.input].tensor,
                           graph->outputs.at[state.output].tensor};
        const char *names[] = {graph->inputs.at[state.input].name,
                               graph->outputs.at[state.output].name};
        for (int side = 0; side < (state.capacity ? 1 : 2); side++)
            table_set(
                &driver->addresses, tensor_owner(sides[side]),
                named(driver, ADDRESS_SLOT, names[side], 2 * state_index + side, sides[side]));
        if (!state.capacity || !table_add(&driver->declared, state.capacity))
            continue;
        const char *largest = format("run->max_dims[%d]", state.capacity->variable->position);
        emit(&driver->declarations, (Stmt){.kind = STMT_DECLARE,
                                           .target = state.capacity,
                                           .value = verbatim(TYPE_I64, largest)});
    }
}

static void locate_variables(Driver *driver, const Training *training) {
    FOR_EACH (it, training->placements) {
        const char *name = it.tensor->name;
        Expr *address =
            it.slot == SLOT_VALUES ? named(driver, ADDRESS_PARAMETER, name, it.offset, it.tensor)
            : it.slot == SLOT_GRADIENTS
                ? named(driver, ADDRESS_GRADIENT, name, it.offset, it.tensor)
                : plus(named(driver, ADDRESS_SLOT, name, it.slot, it.tensor), it.offset);
        table_set(&driver->addresses, it.tensor, address);
    }
}

static Exprs gradient_addresses(Driver *driver, const Training *training) {
    Exprs addresses = {0};
    FOR_EACH (parameter, training->parameters)
        PUSH(addresses, address_of(driver, parameter.gradient));
    return addresses;
}

static Stmts build_planner(const KernelSet *set) {
    Code code = {0};
    declare_dims(&code, set->plan->graph, "largest");
    Exprs sizes = {0};
    PUSH(sizes, set->scratch_bytes);
    FOR_EACH (bytes, set->memory->slot_bytes)
        PUSH(sizes, bytes);
    Tensor *array = new_tensor(TYPE_I64, DIMS(integer(sizes.count)));
    array->name = "bytes";
    FOR_EACH (bytes, sizes)
        store(&code, array, DIMS(integer(bytes_index)), bytes);
    return without_unused_variables(code.top);
}

void add_driver(KernelSet *set) {
    const Graph *graph = set->plan->graph;
    Driver driver = {.set = set,
                     .run = verbatim(TYPE_I64, "run"),
                     .inputs = passed_ports(graph->inputs),
                     .outputs = passed_ports(graph->outputs)};
    declare_dims(&driver.declarations, graph, "run->dims");
    locate_state(&driver);
    if (graph->training)
        locate_variables(&driver, graph->training);
    note_releases(&driver);
    // The shapes that the inputs decide are told first, so that one refused run reveals them all.
    FOR_EACH (port, driver.outputs)
        if (!is_sized_by_data(port.tensor))
            announce_output(&driver, port.tensor);
    check(&driver, set->index_check, &(Node){0}, too_large);
    FOR_EACH (port, driver.inputs) {
        if (buffer_of(&driver, port.tensor))
            call(&driver, "upload", EXPRS(integer(port_index), address_of(&driver, port.tensor)),
                 NULL);
        else
            table_set(&driver.addresses, port.tensor,
                      named(&driver, ADDRESS_INPUT, port.name, port_index, port.tensor));
    }
    emit_region(&driver, graph->body);
    if (graph->training && !set->executable->target->is_freestanding)
        mark_gradients(driver.code.top, gradient_addresses(&driver, graph->training));
    FOR_EACH (stmt, driver.code.top)
        PUSH(driver.declarations.top, stmt);
    set->driver = without_unused_variables(driver.declarations.top);
    set->planner = build_planner(set);
}
