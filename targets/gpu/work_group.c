#include "targets/gpu/work_group.h"

#include "compiler/support/text.h"

static bool is_alone(const Job *job) {
    return job->kernel->plan->stages.count == 1;
}

Expr *begin_tiles(const Job *job, Expr *count) {
    if (!is_alone(job))
        return begin_for(job->code, "tile", integer(0), count);
    count_tasks(job->kernel, count);
    return let_index(job->code, "tile", job->kernel->task, count);
}

void end_tiles(const Job *job) {
    if (is_alone(job))
        return;
    barrier(job);
    end(job->code);
}

Tensor *shared_array(const Job *job, Type type, int64_t count) {
    Kernel *kernel = job->kernel;
    for (int i = 0; i < kernel->buffers.count; i++) {
        KernelBuffer *buffer = &kernel->buffers.at[i];
        if (!buffer->owner && buffer->flat->type == type) {
            buffer->local_count = MAX(buffer->local_count, count);
            return buffer->flat;
        }
    }
    Tensor *flat = new_tensor(type, DIMS(integer(MAX_EXTENT)));
    flat->name = format("shared_%s", type_name(type));
    flat->storage = STORAGE_LOCAL;
    flat->is_mutable = true;
    PUSH(kernel->buffers, (KernelBuffer){.flat = flat, .is_written = true, .local_count = count});
    return flat;
}

Tensor *shared_halves(const Job *job, int64_t count) {
    Tensor *halves = NEW(Tensor);
    *halves = *shared_array(job, TYPE_F32, count);
    halves->name = "shared_halves";
    halves->storage = STORAGE_LOCAL_HALVES;
    PUSH(job->kernel->buffers, (KernelBuffer){.flat = halves, .is_written = true});
    return halves;
}

void barrier(const Job *job) {
    emit(job->code, (Stmt){.kind = STMT_BARRIER, .fences_global = has_scratch(job->kernel)});
}

void keep_rolled(Code *code) {
    Stmts *outer = code->open.count > 1 ? code->open.at[code->open.count - 2] : &code->top;
    LAST(*outer)->text = "unroll 1";
}

static int unit_size(const Job *job, int axis) {
    return axis == job->tile->vector_axis ? job->tile->lanes : 1;
}

Dims units_of_box(const Job *job) {
    int order[MAX_RANK];
    loop_order(job->node, job->tile, order);
    Dims counts = result_of(job->node)->shape;
    for (int i = 0; i < counts.rank; i++)
        counts.at[i] =
            ceil_divide(range_size(job->box[order[i]]), integer(unit_size(job, order[i])));
    return counts;
}

AxisValues place_of_unit(const Job *job, Expr *unit) {
    int order[MAX_RANK];
    loop_order(job->node, job->tile, order);
    Dims digits = unflatten_index(unit, units_of_box(job));
    AxisValues at = {0};
    for (int i = 0; i < digits.rank; i++)
        at.at[order[i]] =
            add(job->box[order[i]].start, times(digits.at[i], unit_size(job, order[i])));
    return at;
}

// Where a work-item leaves the `position`-th of its totals.
static Expr *partial_total(const Job *job, const Expr *total, int count, int position, Expr *item) {
    int lanes = total->flags & IS_VECTOR ? job->tile->lanes : 1;
    int64_t size = job->tile->group.size;
    Expr *start = times(plus(item, position * size), lanes);
    return load(shared_array(job, total->type, count * size * lanes),
                DIMS(lanes > 1 ? lanes_from(job, start, NULL) : start));
}

// Adds to each total those of `others` more work-items, which lie `distance` apart.
static void gather_totals(const Job *job, Expr **totals, int count, int others, int distance) {
    enum { MOST_UNROLLED_LOADS = 32 };
    Expr *other = add(job->kernel->item,
                      times(begin_for(job->code, "s", integer(1), integer(others + 1)), distance));
    if (others > 1 && count * others > MOST_UNROLLED_LOADS)
        keep_rolled(job->code);
    for (int i = 0; i < count; i++)
        assign(
            job->code, totals[i],
            binary(job->node->combine, totals[i], partial_total(job, totals[i], count, i, other)));
    end(job->code);
}

static void publish_totals(const Job *job, Expr **totals, int count) {
    for (int i = 0; i < count; i++)
        assign(job->code, partial_total(job, totals[i], count, i, job->kernel->item), totals[i]);
}

// Two short loops need fewer barriers than a tree.
void begin_joined(const Job *job, Expr **totals, int count, Expr *slice, int distance) {
    enum { LONGEST_LOOP = 16 };
    int slices = job->tile->group.slices;
    if (slices > 1) {
        publish_totals(job, totals, count);
        barrier(job);
    }
    if (slices > LONGEST_LOOP) {
        int left = LONGEST_LOOP / 2;
        begin_if(job->code, less(slice, integer(left)));
        gather_totals(job, totals, count, slices / left - 1, left * distance);
        publish_totals(job, totals, count);
        end(job->code);
        barrier(job);
        slices = left;
    }
    begin_when(job->code, equal(slice, integer(0)));
    if (slices > 1)
        gather_totals(job, totals, count, slices - 1, distance);
}
