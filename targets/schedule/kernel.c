// Lowers a node, with its stages, to a kernel: finds the task's boxes, turns indices into offsets,
// and hands each stage to its loop builder.
#include "targets/schedule/kernel.h"

#include "compiler/passes/gpu.h"
#include "compiler/passes/memory.h"

#include "compiler/support/text.h"
#include "targets/schedule/schedule.h"

typedef struct {
    Kernel *kernel;
    const Machine *machine;
    Code code;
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
    bool is_written = writes(lowering->kernel->node, owner);
    int kind = owner->storage == STORAGE_SCRATCH ? 3
               : is_written                      ? 2
                                                 : owner->storage == STORAGE_WEIGHTS;
    flat = new_tensor(owner->type, DIMS(integer(MAX_EXTENT)));
    flat->name = format("%s%d", names[kind], lowering->name_counts[kind]++);
    flat->is_mutable = is_written && owner->is_mutable;
    table_set(&lowering->flat_of, owner, flat);
    PUSH(lowering->kernel->buffers, (KernelBuffer){flat, owner, is_written || kind == 3});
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
    return load_if(load_guard(part), flat_buffer(lowering, tensor_owner(tensor)),
                   DIMS(tensor_offset(tensor, load_index(part))));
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
    const Node *root = lowering->kernel->node;
    Dims shape = result_of(root)->shape;
    int order[MAX_RANK];
    loop_order(root, order);
    Dims counts = {0};
    Expr *is_empty = boolean(false);
    for (int i = 0; i < shape.rank; i++) {
        int64_t step = root->tile->spans[order[i]].step;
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

static void place_in_scratch(Lowering *lowering, const Node *stage, Dims position) {
    Tensor *result = result_of(stage);
    Dims shape = result->shape;
    Tensor *piece = new_tensor(result->type, shape);
    piece->origin = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        Span span = stage->tile->spans[axis];
        shape.at[axis] = span.step ? integer(span.size) : shape.at[axis];
        piece->origin.at[axis] = negate(span_origin(span, position));
    }
    piece->whole = new_tensor(result->type, shape);
    piece->whole->storage = STORAGE_SCRATCH;
    for (int i = 0; i < shape.rank; i++)
        piece->whole->order[i] = result->order[i];
    table_set(&lowering->window_of, result, piece);
    Kernel *kernel = lowering->kernel;
    Tensor **array = &lowering->local_arrays[stage->tile->local_array];
    if (*array) {
        table_set(&lowering->flat_of, piece->whole, *array);
        return;
    }
    Tensor *flat = flat_buffer(lowering, piece->whole);
    if (stage->tile->local_array) {
        *array = flat;
        flat->storage = STORAGE_LOCAL;
        flat->is_mutable = true;
        LAST(kernel->buffers).local_count = (int64_t)largest_box(stage);
        return;
    }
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

static void lower_stage(Lowering *lowering, const Node *node, Dims position) {
    Tensor *result = result_of(node);
    Job job = {.kernel = lowering->kernel,
               .code = &lowering->code,
               .node = node,
               .tile = node->tile,
               .machine = lowering->machine};
    job.term = flattened(lowering, node->term);
    job.factor = flattened(lowering, node->factor);
    job.value = flattened(lowering, node->value);
    job.destination = flattened(lowering, load(result, index_over(result->shape)));
    for (int axis = 0; axis < result->shape.rank; axis++)
        job.box[axis] = span_range(node->tile->spans[axis], position, result->shape.at[axis],
                                   node->tile->granule[axis]);

    if (lowering->kernel->node->stages.count)
        comment(job.code, format("%s %s",
                                 node == lowering->kernel->node ? "result"
                                 : node->label                  ? node->label
                                                                : "copy",
                                 dims_text(result->shape)));
    switch (node->tile->form) {
    case TILE_WINDOW: schedule_window(&job); break;
    case TILE_ROW: schedule_row(&job); break;
    case TILE_CONTRACTION: schedule_contraction(&job); break;
    case TILE_SHARED_MAP: schedule_shared_map(&job); break;
    case TILE_SHARED_ROW:
    case TILE_SHARED_COLUMN: schedule_shared_reduction(&job); break;
    case TILE_SHARED_CONTRACTION: schedule_shared_contraction(&job); break;
    }
    lowering->kernel->multiplies_bytes |= node->tile->has_dots && node->tile->depth_group == 4;
    lowering->kernel->flops += typical_count(result->shape) * typical_count(node->extents) *
                               (node->term && reduced_term(node)->op == OP_MUL ? 2 : 1);
}

static void lower_compute(Lowering *lowering) {
    const Node *root = lowering->kernel->node;
    Kernel *kernel = lowering->kernel;
    kernel->group_size = root->tile->team.size;
    if (kernel->group_size)
        kernel->item = new_variable((Variable){.kind = VARIABLE_FIXED,
                                               .type = TYPE_I64,
                                               .name = "item",
                                               .hi = kernel->group_size - 1});
    Dims position = locate_task(lowering);
    FOR_EACH (stage, root->stages)
        place_in_scratch(lowering, stage, position);
    FOR_EACH (stage, root->stages)
        lower_stage(lowering, stage, position);
    lower_stage(lowering, root, position);
}

static Expr *place_axis(Expr *part, void *index) {
    return is_variable(part, VARIABLE_AXIS) ? ((const Dims *)index)->at[part->variable->position]
                                            : part;
}

static void lower_program(Lowering *lowering) {
    enum { MOST_TASKS = 16 };
    Kernel *kernel = lowering->kernel;
    Code *code = &lowering->code;
    Dims extents = kernel->node->extents;
    Expr *total = element_count(extents);
    count_tasks(kernel, lowering->machine->is_gpu ? total : minimum(total, integer(MOST_TASKS)));
    Expr *item = kernel->task;
    if (kernel->task_count != total)
        item = begin_for(code, "item", divide(mul(kernel->task, total), kernel->task_count),
                         divide(mul(plus(kernel->task, 1), total), kernel->task_count));
    Dims index = unflatten_index(item, extents);
    for (int axis = 0; axis < index.rank; axis++)
        index.at[axis] = let_index(code, "i", index.at[axis], extents.at[axis]);
    Stmts body = rewrite_stmts(&lowering->flattener, kernel->node->body);
    body = rewrite_stmts(&(Rewriter){place_axis, &index, HAS_COUNTER, {0}}, body);
    FOR_EACH (stmt, body)
        emit(code, *stmt);
    if (kernel->task_count != total)
        end(code);
}

bool is_parameter(const KernelBuffer *buffer) {
    return !buffer->scratch_offset && buffer->flat->storage != STORAGE_LOCAL;
}

bool has_scratch(const Kernel *kernel) {
    return !is_value(kernel->scratch_bytes, 0);
}

// Keeps the buffers that the body still uses, and finds the scalars that it needs.
static void find_parameters(Kernel *kernel) {
    Exprs exprs = {0};
    stmts_exprs(kernel->body, &exprs);
    Exprs loads = {0};
    Table seen = {0};
    FOR_EACH (e, exprs)
        collect(e, OP_LOAD, &seen, &loads);
    Table used = {0};
    FOR_EACH (part, loads)
        table_add(&used, part->tensor);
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
    seen = (Table){0};
    FOR_EACH (e, exprs)
        collect(e, OP_VARIABLE, &seen, &variables);
    FOR_EACH (variable, variables)
        if (variable->flags & (HAS_INPUT_DIM | HAS_SYMBOL))
            PUSH(kernel->scalars, variable);
}

Kernel *lower_kernel(const Node *node, const Machine *machine) {
    Lowering *lowering = NEW(Lowering);
    Kernel *kernel = NEW(Kernel);
    *kernel = (Kernel){.node = node, .scratch_bytes = integer(0)};
    *lowering = (Lowering){
        .kernel = kernel, .machine = machine, .flattener = {flatten_load, lowering, HAS_LOAD, {0}}};
    if (node->kind == NODE_PROGRAM)
        lower_program(lowering);
    else
        lower_compute(lowering);
    kernel->body = without_unused_variables(lowering->code.top);
    find_parameters(kernel);
    return kernel;
}
