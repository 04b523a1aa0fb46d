// Lowers a kernel's plan to statements: finds the task's boxes, turns indices into offsets, and
// hands each stage to the target's loop builder.
#include "targets/lower/kernel.h"

#include "compiler/plan/memory.h"
#include "compiler/plan/microkernel.h"
#include "compiler/support/text.h"
#include "targets/lower/long_sums.h"
#include "targets/lower/loops.h"
#include "targets/lower/stage_names.h"
#include "targets/lower/starts.h"

typedef struct {
    Kernel *kernel;
    const Stage *root;
    const Machine *machine;
    StageEmitter *emit_stage;
    Code code;
    Table starts;    // owner -> the element at which its flat tensor starts
    Table flat_of;   // owner -> flat tensor
    Table window_of; // a stage's result -> the part of it that scratch holds, as a piece
    int name_counts[4];
    Tensor *local_arrays[MOST_STAGES];
    Rewriter flattener;
} Lowering;

static bool writes(const Node *node, const Tensor *owner) {
    FOR_EACH (result, node->results)
        if (tensor_owner(result) == owner)
            return true;
    return false;
}

static Tensor *flat_buffer(Lowering *lowering, Tensor *owner) {
    Tensor *flat = table_get(&lowering->flat_of, owner);
    if (flat)
        return flat;
    static const char *const names[] = {"in", "weights", "out", "stage"};
    bool is_written = writes(lowering->root->node, owner);
    int kind = owner->storage == STORAGE_SCRATCH ? 3
               : is_written                      ? 2
                                                 : owner->storage == STORAGE_WEIGHTS;
    flat = new_tensor(owner->type, DIMS(integer(MAX_EXTENT)));
    flat->name = format("%s%d", names[kind], lowering->name_counts[kind]++);
    flat->layout.is_unaligned = owner->layout.is_unaligned;
    flat->is_mutable = is_written && !is_compute(lowering->root->node);
    table_set(&lowering->flat_of, owner, flat);
    PUSH(lowering->kernel->buffers, (KernelBuffer){flat, owner, is_written || kind == 3,
                                                   .start = table_get(&lowering->starts, owner)});
    return flat;
}

static Expr *flatten_load(Expr *part, void *context) {
    Lowering *lowering = context;
    if (part->op != OP_LOAD)
        return part;
    Tensor *tensor = part->tensor;
    if (tensor->storage == STORAGE_SCRATCH && !tensor->producer)
        return part; // a program's local array
    if (table_get(&lowering->window_of, tensor))
        tensor = table_get(&lowering->window_of, tensor);
    Expr *offset = tensor_offset(tensor, load_index(part));
    Expr *start = table_get(&lowering->starts, tensor_owner(tensor));
    return load_if(load_guard(part), flat_buffer(lowering, tensor_owner(tensor)),
                   DIMS(start ? sub(offset, start) : offset));
}

static Expr *flattened(Lowering *lowering, Expr *e) {
    return e ? rewrite(&lowering->flattener, e) : NULL;
}

void count_tasks(Kernel *kernel, Expr *count) {
    kernel->task_count = count;
    kernel->task = new_variable((Variable){
        .kind = VARIABLE_FIXED, .type = TYPE_I64, .name = "task", .hi = MAX(count->hi, 2) - 1});
}

// Counts the tasks, and returns this one's position among the blocks of each of the root's axes.
static Dims locate_task(Lowering *lowering) {
    const Stage *root = lowering->root;
    Dims shape = result_of(root->node)->shape;
    int order[MAX_RANK];
    loop_order(root->node, root->tile, order);
    Dims counts = {0};
    Expr *is_empty = boolean(false);
    for (int i = 0; i < shape.rank; i++) {
        int64_t step = root->spans[order[i]].step;
        dims_push(&counts, step ? ceil_divide(shape.at[order[i]], integer(step)) : integer(1));
        is_empty = step ? is_empty : either(is_empty, at_most(shape.at[order[i]], integer(0)));
    }
    Expr *count = element_count(counts);
    count_tasks(lowering->kernel, count);
    lowering->kernel->task_count = choose(is_empty, integer(0), count);
    Dims digits = unflatten_index(lowering->kernel->task, counts);
    Dims position = shape;
    for (int i = 0; i < shape.rank; i++)
        position.at[order[i]] = let_index(&lowering->code, "block", digits.at[i], counts.at[i]);
    return position;
}

static Expr *span_origin(Span span, Dims position) {
    return span.step ? plus(times(position.at[span.source], span.step), span.offset) : integer(0);
}

static Range span_range(Span span, Dims position, Expr *extent, int granule) {
    if (!span.step)
        return (Range){integer(0), extent};
    Expr *origin = span_origin(span, position);
    Expr *start = times(maximum(divide(origin, integer(granule)), integer(0)), granule);
    return (Range){start, minimum(plus(origin, span.size), extent)};
}

// Returns the offset of the new bytes.
static Expr *reserve_scratch(Kernel *kernel, Expr *bytes) {
    Expr *offset = kernel->scratch_bytes;
    kernel->scratch_bytes = add(offset, aligned_bytes(bytes));
    return offset;
}

static void place_in_scratch(Lowering *lowering, const Stage *stage, Dims position,
                             const char *name) {
    Tensor *result = result_of(stage->node);
    Dims shape = result->shape;
    Tensor *piece = new_tensor(result->type, shape);
    piece->origin = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        Span span = stage->spans[axis];
        shape.at[axis] = span.step ? integer(span.size) : shape.at[axis];
        piece->origin.at[axis] = negate(span_origin(span, position));
    }
    piece->whole = new_tensor(result->type, shape);
    piece->whole->storage = STORAGE_SCRATCH;
    for (int i = 0; i < shape.rank; i++)
        piece->whole->layout.order[i] = result->layout.order[i];
    table_set(&lowering->window_of, result, piece);
    Kernel *kernel = lowering->kernel;
    Tensor **array = &lowering->local_arrays[stage->local_array];
    if (*array) {
        table_set(&lowering->flat_of, piece->whole, *array);
        return;
    }
    Tensor *flat = flat_buffer(lowering, piece->whole);
    if (stage->local_array) {
        *array = flat;
        flat->storage = STORAGE_LOCAL;
        flat->is_mutable = true;
        LAST(kernel->buffers).local_count = (int64_t)largest_box(stage);
        return;
    }
    flat->name = format("%s_result", name);
    LAST(kernel->buffers).scratch_offset = reserve_scratch(kernel, tensor_bytes(piece->whole));
}

Tensor *scratch_array(Kernel *kernel, const char *name, int64_t count) {
    Tensor *flat = new_tensor(TYPE_F32, DIMS(integer(MAX_EXTENT)));
    flat->name = format("%s%d", name, kernel->buffers.count);
    flat->is_mutable = true;
    Expr *offset = reserve_scratch(kernel, integer(count * type_bytes(TYPE_F32)));
    PUSH(kernel->buffers, (KernelBuffer){flat, NULL, true, offset});
    return flat;
}

static void lower_stage(Lowering *lowering, const Stage *stage, Dims position) {
    const Node *node = stage->node;
    Tensor *result = result_of(node);
    Job job = {.kernel = lowering->kernel,
               .node = node,
               .tile = stage->tile,
               .spans = stage->spans,
               .machine = lowering->machine,
               .flattener = &lowering->flattener};
    job.term = flattened(lowering, node->term);
    job.factor = flattened(lowering, node->factor);
    job.value = flattened(lowering, node->value);
    job.destination = flattened(lowering, load(result, index_over(result->shape)));
    for (int axis = 0; axis < result->shape.rank; axis++)
        job.box[axis] = span_range(stage->spans[axis], position, result->shape.at[axis],
                                   stage->tile->granule[axis]);
    Code loops = {0};
    job.code = &loops;
    lowering->emit_stage(&job);
    Stmts stmts = with_carried_sums(loops.top, stage->node, stage->tile->lanes);
    FOR_EACH (stmt, stmts)
        emit(&lowering->code, *stmt);
    lowering->kernel->features |= stage->tile->microkernel ? stage->tile->microkernel->features : 0;
    lowering->kernel->flops += typical_count(result->shape) * typical_count(node->extents) *
                               (node->term && reduced_term(node)->op == OP_MUL ? 2 : 1);
}

static void lower_fused(Lowering *lowering, Dims position) {
    const Stage *stages = lowering->kernel->plan->stages.at;
    Nodes nodes = {0};
    FOR_EACH (stage, lowering->kernel->plan->stages)
        PUSH(nodes, (Node *)stage.node);
    Strings names = stage_names_of(nodes);
    for (int i = 0; i < nodes.count - 1; i++)
        place_in_scratch(lowering, &stages[i], position, names.at[i]);
    FOR_EACH (name, names) {
        begin_stage(&lowering->code, name);
        comment(&lowering->code, stage_comment(nodes.at[name_index]));
        lower_stage(lowering, &stages[name_index], position);
        end(&lowering->code);
    }
}

static void lower_compute(Lowering *lowering) {
    const Stage *root = lowering->root;
    Kernel *kernel = lowering->kernel;
    kernel->group_size = root->tile->group.size;
    if (kernel->group_size)
        kernel->item = new_variable((Variable){.kind = VARIABLE_FIXED,
                                               .type = TYPE_I64,
                                               .name = "item",
                                               .hi = kernel->group_size - 1});
    lowering->starts = find_starts(kernel->plan, lowering->machine);
    Dims position = locate_task(lowering);
    if (kernel->plan->stages.count == 1 || root->tile->attention)
        lower_stage(lowering, root, position);
    else
        lower_fused(lowering, position);
}

static Expr *place_axis(Expr *part, void *index) {
    return is_variable(part, VARIABLE_AXIS) ? ((const Dims *)index)->at[part->variable->position]
                                            : part;
}

static void lower_program(Lowering *lowering) {
    Kernel *kernel = lowering->kernel;
    Code *code = &lowering->code;
    ProgramNode program = lowering->root->node->program;
    Dims extents = program.extents;
    Expr *total = element_count(extents);
    int64_t most_tasks = lowering->machine->most_program_tasks;
    count_tasks(kernel, most_tasks ? minimum(total, integer(most_tasks)) : total);
    Expr *item = kernel->task;
    if (kernel->task_count != total)
        item = begin_for(code, "item", divide(mul(kernel->task, total), kernel->task_count),
                         divide(mul(plus(kernel->task, 1), total), kernel->task_count));
    Dims index = unflatten_index(item, extents);
    for (int axis = 0; axis < index.rank; axis++)
        index.at[axis] = let_index(code, "i", index.at[axis], extents.at[axis]);
    Stmts body = rewrite_stmts(&lowering->flattener, program.body);
    body = rewrite_stmts(&(Rewriter){place_axis, &index, HAS_COUNTER, {0}}, body);
    FOR_EACH (stmt, body)
        emit(code, *stmt);
    if (kernel->task_count != total)
        end(code);
}

bool is_parameter(const KernelBuffer *buffer) {
    return !buffer->scratch_offset && !is_local(buffer->flat);
}

int64_t local_bytes_of(const Kernel *kernel) {
    int64_t bytes = 0;
    FOR_EACH (buffer, kernel->buffers)
        if (buffer.flat->storage == STORAGE_LOCAL)
            bytes += buffer.local_count * type_bytes(buffer.flat->type);
    return bytes;
}

bool has_scratch(const Kernel *kernel) {
    return !is_value(kernel->scratch_bytes, 0);
}

// Keeps the buffers that the body still uses, and finds the scalars that it needs.
static void find_parameters(Kernel *kernel) {
    Exprs exprs = {0};
    stmts_exprs(kernel->body, &exprs);
    Table used = tensors_in(kernel->body);
    int kept = 0;
    FOR_EACH (buffer, kernel->buffers) {
        if ((buffer.owner || buffer.scratch_offset) && !table_get(&used, buffer.flat))
            continue;
        kernel->buffers.at[kept++] = buffer;
        if (buffer.scratch_offset)
            PUSH(exprs, buffer.scratch_offset);
        else if (is_parameter(&buffer))
            kernel->bytes += typical_count(buffer.owner->shape) * type_bytes(buffer.owner->type);
    }
    kernel->buffers.count = kept;
    Exprs variables = {0};
    Table seen = {0};
    FOR_EACH (e, exprs)
        collect(e, OP_VARIABLE, &seen, &variables);
    FOR_EACH (variable, variables)
        if (variable->flags & (HAS_INPUT_DIM | HAS_SYMBOL))
            PUSH(kernel->scalars, variable);
}

static bool uses_float64(const Expr *e, Table *seen) {
    if (e->type == TYPE_F64)
        return true;
    if (!e->count || !table_add(seen, e))
        return false;
    for (int i = 0; i < e->count; i++)
        if (uses_float64(e->args[i], seen))
            return true;
    return false;
}

static void find_features(Kernel *kernel) {
    Exprs exprs = {0};
    stmts_exprs(kernel->body, &exprs);
    Table seen = {0};
    FOR_EACH (e, exprs)
        kernel->features |= uses_float64(e, &seen) ? KERNEL_FLOAT64 : 0;
}

Kernel *lower_kernel(const KernelPlan *plan, const Machine *machine, StageEmitter *emit_stage) {
    Lowering *lowering = NEW(Lowering);
    Kernel *kernel = NEW(Kernel);
    *kernel = (Kernel){.plan = plan, .scratch_bytes = integer(0)};
    *lowering = (Lowering){.kernel = kernel,
                           .root = &LAST(plan->stages),
                           .machine = machine,
                           .emit_stage = emit_stage,
                           .flattener = {flatten_load, lowering, HAS_LOAD, {0}}};
    if (is_compute(root_of(plan)))
        lower_compute(lowering);
    else
        lower_program(lowering);
    kernel->body = without_unused_variables(lowering->code.top);
    find_parameters(kernel);
    find_features(kernel);
    return kernel;
}
