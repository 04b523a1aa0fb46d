// Weights that are stored narrow. The factor is the formula that widens them, and each load in it
// is packed by itself. A block's scale and zero point are loaded once, outside the innermost loop.
#include "targets/cpu/microkernels/microkernels.h"

static bool serves(const Node *node, const Machine *machine) {
    (void)machine;
    return widens_factor(node) && !node->packs_at_run_time;
}

static Expr *pack_load(const Node *node, const Tile *tile, Expr *part) {
    return part->op == OP_LOAD ? pack_panels(node, tile, part, false) : NULL;
}

static Expr *pack(const Node *node, const Tile *tile) {
    return pack_parts(node, tile, node->factor, pack_load);
}

// Blocks take four instructions for each vector. Other weights take two, which a tall tile hides.
double cycles_of_widening(const Node *node, int rows) {
    enum { TALL = 8 };
    if (node->term->type != TYPE_F32)
        return 0;
    return node->factor->op == OP_MUL ? 1.2 : rows < TALL ? 0.5 : 0;
}

Widening widening_of(const Job *job, Expr *factor) {
    unsigned moving = ~0U << (MAX_RANK + MAX(looped_axes(job) - 1, 0));
    Widening widening = {factor};
    if (factor->op != OP_MUL || factor->type != TYPE_F32 || factor->args[1]->axes & moving)
        return widening;
    widening = (Widening){factor->args[0], NULL, factor->args[1]};
    if (widening.code->op == OP_SUB && !(widening.code->args[1]->axes & moving))
        widening = (Widening){widening.code->args[0], widening.code->args[1], widening.scale};
    return widening;
}

// A nibble needs no shift if it is converted where it lies, and the product is scaled by `*unit`.
static Expr *unshifted(Expr *code, Expr **unit) {
    enum { TOP_NIBBLE = 28 };
    *unit = like(code, 1);
    const Expr *nibble = code->op == OP_CAST ? code->args[0] : code;
    const Expr *shifted = nibble->op == OP_AND ? nibble->args[0] : nibble;
    if (nibble->op != OP_AND || shifted->op != OP_SHR || shifted->args[1]->hi >= TOP_NIBBLE ||
        !is_constant(shifted->args[1]))
        return code;
    int64_t weight = (int64_t)1 << shifted->args[1]->lo;
    *unit = like(code, 1 / (double)weight);
    return cast(code->type, binary(OP_AND, shifted->args[0],
                                   mul(nibble->args[1], like(nibble, (double)weight))));
}

static void add_products(const Job *job, const Products *products, const Widening *widenings,
                         const AxisValues *k) {
    Expr *weights[MOST_VECTORS];
    for (int v = 0; v < job->tile->vectors; v++) {
        Widening widening = widenings[v];
        Expr *unit = like(widening.code, 1);
        weights[v] = substitute(widening.code, k);
        if (widening.zero) {
            weights[v] = unshifted(weights[v], &unit);
            weights[v] = multiply_add(weights[v], unit, widening.zero);
        }
        weights[v] = widening.scale ? mul(weights[v], widening.scale) : weights[v];
        if (weights[v]->flags & HAS_MUTABLE)
            weights[v] = let(job->code, "weight", weights[v]);
    }
    for (int r = 0; r < products->rows; r++)
        for (int v = 0; v < job->tile->vectors; v++)
            assign(
                job->code, products->sums[r][v],
                multiply_add(substitute(products->data[r], k), weights[v], products->sums[r][v]));
}

// One row has no use for a widened weight but one product. So it sums the products of a block's
// bare codes, and the data for the zero point's sake, and scales those once.
typedef struct {
    Expr *codes[MOST_VECTORS];
    Expr *data;
} BlockSums;

static void add_bare_products(const Job *job, const Products *products, const Widening *widenings,
                              const BlockSums *block, const AxisValues *k) {
    Expr *data = substitute(products->data[0], k);
    for (int v = 0; v < job->tile->vectors; v++) {
        Expr *unit;
        Expr *code = unshifted(substitute(widenings[v].code, k), &unit);
        assign(job->code, block->codes[v], multiply_add(mul(data, unit), code, block->codes[v]));
    }
    if (widenings[0].zero)
        assign(job->code, block->data, add(block->data, data));
}

// At the start of a block. The zero point is negated, to be added.
static void name_parameters(const Job *job, Widening *widenings, const AxisValues *k) {
    for (Widening *w = widenings; w < widenings + job->tile->vectors && w->scale; w++) {
        w->scale = let(job->code, "scale", substitute(w->scale, k));
        w->zero = w->zero ? let(job->code, "offset", negate(substitute(w->zero, k))) : NULL;
    }
}

static void add_block(const Job *job, const Products *products, const Widening *widenings,
                      const BlockSums *block) {
    for (int v = 0; v < job->tile->vectors; v++) {
        Widening w = widenings[v];
        Expr *centred =
            w.zero ? multiply_add(w.zero, block->data, block->codes[v]) : block->codes[v];
        assign(job->code, products->sums[0][v],
               multiply_add(centred, w.scale, products->sums[0][v]));
    }
}

void reduce_widening(const Job *job, const Products *products) {
    int vectors = job->tile->vectors;
    Widening widenings[MOST_VECTORS] = {0};
    for (int v = 0; v < vectors; v++)
        widenings[v] = widening_of(job, products->weights[v]);
    bool sums_blocks = widenings[0].scale && products->rows == 1;
    AxisValues k = {0};
    int outer_loops = begin_outer_steps(job, &k);
    BlockSums block = {0};
    for (int v = 0; v < vectors && sums_blocks; v++)
        block.codes[v] = new_accumulator(job);
    if (sums_blocks)
        block.data = mutable(job->code, "data", like(job->term, 0));
    else
        name_parameters(job, widenings, &k);

    int inner_loops = begin_inner_steps(job, products, &k);
    for (int place = 0; place < job->tile->microkernel->depth_group; place++) {
        k = place_in_step(job, k, place);
        if (sums_blocks)
            add_bare_products(job, products, widenings, &block, &k);
        else
            add_products(job, products, widenings, &k);
    }
    end_loops(job, inner_loops);
    if (sums_blocks) {
        name_parameters(job, widenings, &k);
        add_block(job, products, widenings, &block);
    }
    end_loops(job, outer_loops);
}

Expr *widen_panel(const Job *job, AxisValues at, Expr *column) {
    const Tile *tile = job->tile;
    Dims extents = job->node->extents;
    int64_t width = tile->granule[tile->vector_axis];
    Tensor *wide = scratch_array(job->kernel, "wide", element_count(extents)->lo * width);
    Expr *place =
        axis_variable(tile->vector_axis, result_of(job->node)->shape.at[tile->vector_axis]);
    Expr *element =
        load(wide, DIMS(add(times(flatten_index(reduction_over(extents), extents), width),
                            sub(place, column))));
    int opened = begin_reduction(job, looped_axes(job), &at);
    for (int step = 0; step < tile->microkernel->depth_group; step++) {
        at = place_in_step(job, at, step);
        for (int v = 0; v < tile->vectors; v++) {
            at.at[tile->vector_axis] =
                lanes_from(job, plus(column, (int64_t)v * tile->lanes), NULL);
            Expr *target = substitute(element, &at);
            at.at[tile->vector_axis] = packed_columns(job, column, v);
            assign(job->code, target, substitute(job->factor, &at));
        }
    }
    end_loops(job, opened);
    return element;
}

const Microkernel widening_microkernel = {.name = "widening",
                                          .serves = serves,
                                          .depth_group = 1,
                                          .products_per_instruction = 1,
                                          .most_row_vectors = MOST_VECTORS,
                                          .has_narrow_weights = true,
                                          .pack = pack,
                                          .widening_cycles = cycles_of_widening,
                                          .reduce = reduce_widening};
