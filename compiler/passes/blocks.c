// Describes how each node reads its operands, and infers from that what one task must compute.
#include "compiler/passes/stage.h"

#include "compiler/ir/polynomial.h"
#include "compiler/passes/codes.h"
#include "runtime/core/bundle_scalar.h"

#include <string.h>

static Access analyze_index(Expr *index) {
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

static void note_load(Stage *stage, const Expr *part) {
    int known = 0;
    while (known < stage->operands.count && stage->operands.at[known].tensor != part->tensor)
        known++;
    bool is_first = known == stage->operands.count;
    if (is_first)
        PUSH(stage->operands, describe_operand(part->tensor));
    Operand *operand = &stage->operands.at[known];
    operand->is_reread =
        operand->is_reread || (stage->node->factor && part == main_load(stage->node));
    for (int axis = 0; axis < part->count - 1; axis++) {
        Access access = analyze_index(part->args[axis]);
        operand->along[axis] = is_first ? access : merge_accesses(operand->along[axis], access);
    }
}

static double formula_cycles(Expr *e, Table *seen) {
    if (!(is_float(e->type) || has_vectors(e->type)) || is_constant(e) || !table_add(seen, e))
        return 0;
    double cycles = op_info(e->op)->cycles;
    for (int i = 0; i < e->count; i++)
        cycles += formula_cycles(e->args[i], seen);
    return cycles;
}

static Expr *assume_one_token(Expr *part, void *context) {
    (void)context;
    return part->op == OP_VARIABLE && part->variable->counts_new_tokens ? like(part, 1) : part;
}

// Returns whether that makes a difference.
static bool shrink_to_one_token(Operand *operand) {
    bool differs = false;
    for (int axis = 0; axis < operand->tensor->shape.rank; axis++) {
        Expr *extent = operand->tensor->shape.at[axis];
        Expr *shrunk = rewrite(&(Rewriter){assume_one_token, NULL, HAS_INPUT_DIM, {0}}, extent);
        if (shrunk == extent)
            continue;
        operand->bytes /= (double)operand->extents[axis];
        operand->extents[axis] = MAX(typical_value(shrunk), 1);
        operand->bytes *= (double)operand->extents[axis];
        differs = true;
    }
    return differs;
}

static Stage *for_one_token(const Stage *stage) {
    Stage *twin = NEW(Stage);
    *twin = *stage;
    if (!shrink_to_one_token(&twin->result))
        return NULL;
    twin->operands.at = NEW_ARRAY(Operand, stage->operands.count);
    for (int i = 0; i < stage->operands.count; i++) {
        twin->operands.at[i] = stage->operands.at[i];
        shrink_to_one_token(&twin->operands.at[i]);
    }
    return twin;
}

static unsigned open_axes_of(Dims extents) {
    unsigned axes = 0;
    for (int axis = 0; axis < extents.rank; axis++) {
        const Expr *extent = extents.at[axis];
        bool is_batch = extent->op == OP_VARIABLE && extent->variable->typical == 1;
        axes |= (unsigned)(!is_batch && extent->hi / 4 > typical_value(extents.at[axis])) << axis;
    }
    return axes;
}

Stage *describe_stage(Node *node) {
    Stage *stage = NEW(Stage);
    *stage = (Stage){.node = node,
                     .result = describe_operand(result_of(node)),
                     .depth = (int64_t)typical_count(node->extents) /
                              (node->tile->has_dots ? node->tile->depth_group : 1)};
    Exprs loads = node_loads(node);
    FOR_EACH (part, loads)
        note_load(stage, part);
    const Tile *tile = node->tile;
    double shared_by = 1;
    for (int axis = 0; node->kind == NODE_MAP && axis < MAX_RANK; axis++)
        shared_by *= tile->granule[axis];
    stage->vector_cycles =
        1 + formula_cycles(node->value, &(Table){0}) * (shared_by > 1 ? 2 / shared_by : 1);
    if (node->kind == NODE_REDUCE) {
        double steps = (double)stage->depth / (tile->form == TILE_ROW ? tile->lanes : 1);
        stage->vector_cycles += 4 + steps * 0.6 * (0.5 + formula_cycles(node->term, &(Table){0}));
    }
    stage->open_axes = open_axes_of(node->extents) << MAX_RANK;
    stage->open_axes |= open_axes_of(result_of(node)->shape);
    stage->widens = node->kind == NODE_CONTRACT && widens_factor(node);
    stage->one_token = for_one_token(stage);
    return stage;
}

static const Span whole_axis = {0};

Span span_read(Access access, const Box *reader) {
    Span span = reader->along[access.axis];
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

int find_stage(Stage **stages, int count, const Tensor *tensor) {
    while (--count >= 0 && stages[count]->result.tensor != tensor)
        continue;
    return count;
}

void infer_boxes(Stage **stages, int count, const int64_t *block, Box *boxes) {
    memset(boxes, 0, (size_t)count * sizeof *boxes);
    for (int axis = 0; axis < stages[count - 1]->result.tensor->shape.rank; axis++)
        boxes[count - 1].along[axis] = (Span){axis, block[axis], 0, block[axis]};
    for (int s = count - 1; s >= 0; s--) {
        const Dims *shape = &stages[s]->result.tensor->shape;
        for (int axis = 0; axis < shape->rank; axis++)
            boxes[s].along[axis] = align_span(
                boxes[s].along[axis], stages[s]->node->tile->granule[axis], shape->at[axis]);
        for (int i = 0; i < stages[s]->operands.count; i++) {
            const Operand *operand = &stages[s]->operands.at[i];
            int source = find_stage(stages, s, operand->tensor);
            for (int axis = 0; source >= 0 && axis < operand->tensor->shape.rank; axis++) {
                Span span = span_read(operand->along[axis], &boxes[s]);
                boxes[source].along[axis] =
                    boxes[source].is_set ? merge_spans(boxes[source].along[axis], span) : span;
            }
            if (source >= 0)
                boxes[source].is_set = true;
        }
    }
}

void apply_blocking(Stage **stages, int count, const int64_t *block) {
    Box boxes[MOST_STAGES];
    infer_boxes(stages, count, block, boxes);
    for (int s = 0; s < count; s++)
        memcpy(stages[s]->node->tile->spans, boxes[s].along, sizeof boxes[s].along);
}
