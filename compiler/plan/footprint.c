#include "compiler/plan/footprint.h"

#include "compiler/ir/polynomial.h"
#include "compiler/passes/access.h"
#include "compiler/plan/microkernel.h"
#include "runtime/core/bundle_scalar.h"

Access access_of(Expr *index) {
    Access access = {0};
    Expr *leading = NULL;
    Terms terms = terms_of(index);
    FOR_EACH (term, terms) {
        bool divides = term.product->op == OP_DIV && is_constant(term.product->args[1]) &&
                       term.product->args[1]->lo > 0;
        const Expr *axis = divides ? term.product->args[0] : term.product;
        if (is_variable(axis, VARIABLE_AXIS) && axis->variable->position < MAX_RANK &&
            term.coefficient > access.scale) {
            access = (Access){axis->variable->position, term.coefficient,
                              divides ? term.product->args[1]->lo : 1};
            leading = term_value(term);
        }
    }
    const Expr *rest = leading ? sub(index, leading) : index;
    access.lo = rest->lo;
    access.hi = rest->hi;
    return rest->lo > -MAX_EXTENT / 2 && rest->hi < MAX_EXTENT / 2 && access.scale < MAX_EXTENT
               ? access
               : (Access){0};
}

static Access merge_accesses(Access a, Access b) {
    if (a.axis != b.axis || a.scale != b.scale || a.divisor != b.divisor)
        return (Access){0};
    return (Access){a.axis, a.scale, a.divisor, MIN(a.lo, b.lo), MAX(a.hi, b.hi)};
}

// An open batch cannot be counted on to give threads their tasks, so it is taken as 1; except in a
// matrix, whose rows must share their pass over the weights.
static Operand describe_operand(const Tensor *tensor) {
    int real_axes = 0;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        real_axes += !is_value(tensor->shape.at[axis], 1);
    Operand operand = {.tensor = tensor, .bytes = type_bytes(tensor->type)};
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        Expr *extent = tensor->shape.at[axis];
        operand.extents[axis] =
            real_axes <= 2 ? planned_extent(extent) : MAX(typical_value(extent), 1);
        operand.bytes *= (double)operand.extents[axis];
    }
    return operand;
}

static void note_load(Footprint *footprint, const Expr *part) {
    int known = 0;
    while (known < footprint->operands.count &&
           footprint->operands.at[known].tensor != part->tensor)
        known++;
    bool is_first = known == footprint->operands.count;
    if (is_first)
        PUSH(footprint->operands, describe_operand(part->tensor));
    Operand *operand = &footprint->operands.at[known];
    operand->is_reread =
        operand->is_reread || (footprint->node->factor && part == main_load(footprint->node));
    for (int axis = 0; axis < part->count - 1; axis++) {
        Access access = access_of(part->args[axis]);
        operand->along[axis] = is_first ? access : merge_accesses(operand->along[axis], access);
    }
}

// Indices are free. A hash, as of a random number, is computed one lane at a time.
static double formula_cycles(Expr *e, Table *seen) {
    enum { TYPICAL_LANES = 8 };
    bool is_hash = e->type == TYPE_U64 || (e->op == OP_CAST && e->args[0]->type == TYPE_U64);
    if (!(is_float(e->type) || has_vectors(e->type) || is_hash) || is_constant(e) ||
        !table_add(seen, e))
        return 0;
    double cycles = op_info(e->op)->cycles * (is_hash ? TYPICAL_LANES : 1);
    for (int i = 0; i < e->count; i++)
        cycles += formula_cycles(e->args[i], seen);
    return cycles;
}

// Returns whether that makes a difference.
static bool resize(Operand *operand, const SizeProfile *profile) {
    bool differs = false;
    for (int axis = 0; axis < operand->tensor->shape.rank; axis++) {
        Expr *extent = operand->tensor->shape.at[axis];
        Expr *resized = at_profile(profile, extent);
        if (resized == extent)
            continue;
        operand->bytes /= (double)operand->extents[axis];
        operand->extents[axis] = MAX(typical_value(resized), 1);
        operand->bytes *= (double)operand->extents[axis];
        differs = true;
    }
    return differs;
}

static const Footprint *footprint_at(const Footprint *typical, const SizeProfile *profile) {
    Footprint *footprint = NEW(Footprint);
    *footprint = *typical;
    if (!resize(&footprint->result, profile))
        return typical;
    footprint->operands.at = NEW_ARRAY(Operand, typical->operands.count);
    FOR_EACH (operand, typical->operands) {
        resize(&operand, profile);
        footprint->operands.at[operand_index] = operand;
    }
    return footprint;
}

static double vector_cycles(const Node *node, const Tile *tile, int64_t depth) {
    double shared_by = 1;
    for (int axis = 0; node->kind == NODE_MAP && axis < MAX_RANK; axis++)
        shared_by *= tile->granule[axis];
    double cycles =
        1 + formula_cycles(node->value, &(Table){0}) * (shared_by > 1 ? 2 / shared_by : 1);
    if (node->kind != NODE_REDUCE)
        return cycles;
    double steps = (double)depth / (tile->form == TILE_ROW ? tile->lanes : 1);
    return cycles + (4 + steps * 0.6 * (0.5 + formula_cycles(node->term, &(Table){0})));
}

const Footprint *footprint_of(const Graph *graph, const Node *node, const Tile *tile) {
    Footprint *footprint = NEW(Footprint);
    *footprint = (Footprint){.node = node,
                             .tile = tile,
                             .result = describe_operand(result_of(node)),
                             .depth = depth_in_instructions(node, tile->microkernel)};
    Exprs loads = node_loads(node);
    FOR_EACH (part, loads)
        note_load(footprint, part);
    footprint->vector_cycles = vector_cycles(node, tile, footprint->depth);
    FOR_EACH (profile, graph->profiles)
        PUSH(footprint->profiles, footprint_at(footprint, &profile));
    return footprint;
}

static const Span whole_axis = {0};

Span span_read(Access access, const Stage *reader) {
    Span span = reader->spans[access.axis];
    if (!access.scale || !span.step || span.step % access.divisor)
        return whole_axis;
    int64_t first = floor_div(span.offset, access.divisor) * access.scale + access.lo;
    int64_t last =
        floor_div(span.offset + span.size - 1, access.divisor) * access.scale + access.hi;
    return (Span){span.source, span.step / access.divisor * access.scale, first, last - first + 1};
}

static Span merge_spans(Span a, Span b) {
    if (a.source != b.source || a.step != b.step)
        return whole_axis;
    int64_t first = MIN(a.offset, b.offset);
    return (Span){a.source, a.step, first, MAX(a.offset + a.size, b.offset + b.size) - first};
}

static Span align_span(Span span, int granule, const Expr *extent) {
    if (!span.step || span.step % granule)
        return whole_axis;
    int64_t first = floor_div(span.offset, granule) * granule;
    span.size = round_up(span.offset + span.size - first, granule);
    span.offset = first;
    return span.size >= extent->hi ? whole_axis : span;
}

int find_producer(const Run *run, int count, const Tensor *tensor) {
    while (--count >= 0 && run->at[count]->result.tensor != tensor)
        continue;
    return count;
}

void infer_stages(const Run *run, const int64_t *block, Stage *stages) {
    bool is_read[MOST_STAGES] = {0};
    for (int s = 0; s < run->count; s++)
        stages[s] = (Stage){run->at[s]->node, run->at[s]->tile};
    for (int axis = 0; axis < LAST(*run)->result.tensor->shape.rank; axis++)
        stages[run->count - 1].spans[axis] = (Span){axis, block[axis], 0, block[axis]};
    for (int s = run->count - 1; s >= 0; s--) {
        Stage *stage = &stages[s];
        const Dims *shape = &run->at[s]->result.tensor->shape;
        for (int axis = 0; axis < shape->rank; axis++)
            stage->spans[axis] =
                align_span(stage->spans[axis], stage->tile->granule[axis], shape->at[axis]);
        for (int i = 0; i < run->at[s]->operands.count; i++) {
            const Operand *operand = &run->at[s]->operands.at[i];
            int source = find_producer(run, s, operand->tensor);
            if (source < 0)
                continue;
            for (int axis = 0; axis < operand->tensor->shape.rank; axis++) {
                Span span = span_read(operand->along[axis], stage);
                Span *needed = &stages[source].spans[axis];
                *needed = is_read[source] ? merge_spans(*needed, span) : span;
            }
            is_read[source] = true;
        }
    }
}

void set_stages(KernelPlan *kernel, const Run *run, const int64_t *block) {
    kernel->stages.at = NEW_ARRAY(Stage, run->count);
    kernel->stages.count = kernel->stages.capacity = run->count;
    infer_stages(run, block, kernel->stages.at);
}
