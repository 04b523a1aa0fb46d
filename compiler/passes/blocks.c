#include "passes/blocks.h"

#include "bundle_scalar.h"
#include "ir/polynomial.h"

#include <string.h>

// One index of a load: scale * (axis / divisor) + something in [lo, hi]. A scale of 0: anywhere.
typedef struct {
    int axis;
    int64_t scale, divisor, lo, hi;
} Access;

typedef struct {
    const Tensor *tensor;
    int64_t extents[MAX_RANK];
    double bytes;
    bool is_reread; // once for each panel
    Access along[MAX_RANK];
} Operand;

struct Stage {
    Node *node;
    Operand result;
    LIST(Operand) operands;
    int64_t depth;        // of its reduction
    double vector_cycles; // for one vector of results, a contraction's products aside
};

typedef struct {
    Span along[MAX_RANK];
    bool is_set;
} Box;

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
    operand->is_reread = operand->is_reread || (stage->node->factor && part == stage->node->term);
    for (int axis = 0; axis < part->count - 1; axis++) {
        Access access = analyze_index(part->args[axis]);
        operand->along[axis] = is_first ? access : merge_accesses(operand->along[axis], access);
    }
}

static double formula_cycles(Expr *e, Table *seen) {
    if (!is_float(e->type) || is_constant(e) || !table_add(seen, e))
        return 0;
    double cycles = e->op > OP_ABS || e->op == OP_POW ? 8 : e->op == OP_DIV ? 4 : 0.5;
    for (int i = 0; i < e->count; i++)
        cycles += formula_cycles(e->args[i], seen);
    return cycles;
}

Stage *describe_stage(Node *node) {
    Stage *stage = NEW(Stage);
    *stage = (Stage){.node = node,
                     .result = describe_operand(result_of(node)),
                     .depth = (int64_t)typical_count(node->extents)};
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
    return stage;
}

static const Span whole_axis = {0};

static Span span_read(Access access, const Box *reader) {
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

static int find_stage(Stage **stages, int count, const Tensor *tensor) {
    while (--count >= 0 && stages[count]->result.tensor != tensor)
        continue;
    return count;
}

static void infer_boxes(Stage **stages, int count, const int64_t *block, Box *boxes) {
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

static int64_t span_size(Span span, int64_t extent) {
    return span.step ? MIN(span.size, extent) : extent;
}

static double box_bytes(const Operand *result, const Box *box) {
    double bytes = type_bytes(result->tensor->type);
    for (int axis = 0; axis < result->tensor->shape.rank; axis++)
        bytes *= (double)span_size(box->along[axis], result->extents[axis]);
    return bytes;
}

static double bytes_read(const Operand *operand, const Box *reader) {
    Box box;
    for (int axis = 0; axis < operand->tensor->shape.rank; axis++)
        box.along[axis] = span_read(operand->along[axis], reader);
    return box_bytes(operand, &box);
}

static double count_panels(const Stage *stage, const Box *box) {
    int axis = stage->node->tile->vector_axis;
    return (double)ceil_quotient(span_size(box->along[axis], stage->result.extents[axis]),
                                 stage->node->tile->granule[axis]);
}

static double compute_cycles(const Stage *stage, const Box *box, const Machine *machine) {
    const Tile *tile = stage->node->tile;
    double outer = 1;
    int64_t rows = 1;
    double vectors = 1;
    for (int axis = 0; axis < stage->result.tensor->shape.rank; axis++) {
        int64_t size =
            round_up(span_size(box->along[axis], stage->result.extents[axis]), tile->granule[axis]);
        if (axis == tile->vector_axis)
            vectors = (double)ceil_quotient(size, tile->lanes);
        else if (tile->row_axes >> axis & 1)
            rows = MIN(rows * size, MAX_EXTENT);
        else
            outer *= (double)size;
    }
    double cycles = (double)rows * (vectors * stage->vector_cycles + 1);
    if (tile->form == TILE_CONTRACTION)
        cycles += count_panels(stage, box) *
                  panel_cycles(machine, tile->rows, tile->vectors, rows, stage->depth);
    return outer * cycles;
}

// A tensor that is small enough is still in L2 from the kernel, or the task, before.
static double transfer_cycles(const Operand *operand, double bytes, const Machine *machine) {
    if (operand->bytes < 0.3 * (double)machine->l2_bytes)
        return bytes / (2 * L2_BYTES_PER_CYCLE);
    return bytes / L3_BYTES_PER_CYCLE;
}

static double stage_cycles(Stage **stages, int position, const Box *box, const Machine *machine) {
    const Stage *stage = stages[position];
    double transfer = 0;
    for (int i = 0; i < stage->operands.count; i++) {
        const Operand *operand = &stage->operands.at[i];
        double bytes = bytes_read(operand, box);
        if (find_stage(stages, position, operand->tensor) < 0)
            transfer += transfer_cycles(operand, bytes, machine);
        if (operand->is_reread && bytes > 0.4 * (double)machine->l2_bytes)
            transfer += bytes / L3_BYTES_PER_CYCLE * (count_panels(stage, box) - 1);
    }
    // A contraction's loads partly hide behind its arithmetic.
    double compute = compute_cycles(stage, box, machine);
    return MAX(compute, transfer) + MIN(compute, transfer) * (stage->node->factor ? 0.5 : 1);
}

static double task_cycles(Stage **stages, int count, const Box *boxes, const Machine *machine) {
    const Operand *result = &stages[count - 1]->result;
    double cycles = 100 + transfer_cycles(result, box_bytes(result, &boxes[count - 1]), machine);
    double scratch = 0;
    for (int s = 0; s < count; s++) {
        cycles += stage_cycles(stages, s, &boxes[s], machine);
        scratch += s < count - 1 ? box_bytes(&stages[s]->result, &boxes[s]) : 0;
    }
    return scratch > 0.6 * (double)machine->l2_bytes ? INFINITY
                                                     : cycles + scratch / (2 * L2_BYTES_PER_CYCLE);
}

// Tasks must not depend on the number of threads, so one choice has to suit few and many.
static double kernel_cycles(double task, double tasks, double fill) {
    enum { LAUNCH = 200, RENDEZVOUS = 3000 };
    double total = task * tasks * (0.25 + 0.75 * fill);
    if (tasks == 1)
        return LAUNCH + total * (0.5 + 0.4 * 2 + 0.1 * 4);
    double on_two = MAX(total, 2 * task * ceil(tasks / 2));
    double on_four = MAX(total, 4 * task * ceil(tasks / 4));
    return LAUNCH + RENDEZVOUS + 0.5 * total + 0.4 * on_two + 0.1 * on_four + 0.05 * task;
}

typedef struct {
    Stage **stages;
    int count;
    const Machine *machine;
    Blocking best;
} Search;

static void consider(Search *search, const int64_t *block) {
    const Operand *root = &search->stages[search->count - 1]->result;
    double tasks = 1;
    double fill = 1; // the last block of an axis may be short
    for (int axis = 0; axis < root->tensor->shape.rank; axis++) {
        int64_t size = MIN(block[axis] ? block[axis] : root->extents[axis], root->extents[axis]);
        int64_t blocks = ceil_quotient(root->extents[axis], size);
        tasks *= (double)blocks;
        fill *= (double)root->extents[axis] / (double)(blocks * size);
    }
    Box boxes[MOST_STAGES];
    infer_boxes(search->stages, search->count, block, boxes);
    double cycles = kernel_cycles(
        task_cycles(search->stages, search->count, boxes, search->machine), tasks, fill);
    if (cycles < search->best.cycles) {
        search->best.cycles = cycles;
        memcpy(search->best.block, block, sizeof search->best.block);
    }
}

// The next smaller block worth trying for an axis, or 0.
static int64_t next_size(int64_t extent, int64_t granule, int64_t size) {
    if (size <= granule)
        return 0;
    int64_t blocks = ceil_quotient(extent, size);
    for (blocks += MAX(1, blocks / 3);; blocks++) {
        int64_t smaller = round_up(ceil_quotient(extent, blocks), granule);
        if (smaller < size)
            return smaller;
    }
}

static void try_vector_blocks(Search *search, int64_t *block) {
    const Stage *root = search->stages[search->count - 1];
    const Tile *tile = root->node->tile;
    int axis = tile->vector_axis;
    if (axis < 0 || axis >= MAX_RANK) {
        consider(search, block);
        return;
    }
    // Earlier stages may want their panels whole.
    int64_t extent = root->result.extents[axis];
    int64_t granule = (int64_t)tile->lanes * tile->vectors;
    for (int s = 0; s < search->count - 1; s++) {
        const Tile *other = search->stages[s]->node->tile;
        if (other->form == TILE_CONTRACTION && other->granule[other->vector_axis] % granule == 0)
            granule = other->granule[other->vector_axis];
    }
    block[axis] = 0;
    consider(search, block);
    for (int64_t size = round_up(extent, granule); (size = next_size(extent, granule, size));) {
        block[axis] = size;
        consider(search, block);
    }
}

// A block takes single places of the outer loops, part of one loop, and all of the inner ones.
Blocking best_blocking(Stage **stages, int count, const Machine *machine) {
    Search search = {stages, count, machine, {.cycles = INFINITY}};
    const Stage *root = stages[count - 1];
    const Tile *tile = root->node->tile;
    int rank = root->result.tensor->shape.rank;
    int order[MAX_RANK];
    loop_order(root->node, order);
    int64_t block[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        block[axis] = round_up(root->result.extents[axis], tile->granule[axis]);
    try_vector_blocks(&search, block);
    for (int i = 0; i < rank && order[i] != tile->vector_axis; i++) {
        int axis = order[i];
        bool is_last_row =
            tile->row_axes >> axis & 1 && (i + 1 == rank || order[i + 1] == tile->vector_axis);
        int64_t granule = is_last_row ? tile->rows : tile->granule[axis];
        for (int64_t size = block[axis];
             (size = next_size(root->result.extents[axis], granule, size));) {
            block[axis] = size;
            try_vector_blocks(&search, block);
        }
    }
    return search.best;
}

void apply_blocking(Stage **stages, int count, const int64_t *block) {
    Box boxes[MOST_STAGES];
    infer_boxes(stages, count, block, boxes);
    for (int s = 0; s < count; s++)
        memcpy(stages[s]->node->tile->spans, boxes[s].along, sizeof boxes[s].along);
}
