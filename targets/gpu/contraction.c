// Contractions for a work-group. It stages one step of both operands in local memory, from where
// each work-item feeds its register tile, while the next step is on its way into registers. Rows
// and depth are each one run over several axes, so a convolution is an implicit matrix product, and
// an operand may be any formula. Slices of the work-group split each step, when there are few
// results.
#include "targets/gpu/work_group.h"

enum { MOST_FETCHES = 32 };

// An operand's part of one step: `breadth` rows or columns by the step's depth.
typedef struct {
    Expr *formula;
    bool is_factor;
    int breadth;
    Expr *first; // row or column
    bool runs_along_depth;
    int lanes;                                   // of a fetch
    int64_t start, breadth_stride, depth_stride; // in local memory
    Expr *fetched[MOST_FETCHES];
} SharedOperand;

typedef struct {
    const Job *job;
    AxisValues batch;
    int row_axes[MAX_RANK];
    Dims row_extents;
    Tensor *shared;
    SharedOperand operands[2];
} Product;

static AxisValues place_of_row(const Product *product, Expr *row) {
    return move_to_row(product->job, product->batch, product->row_axes, product->row_extents, row);
}

static Expr *column_count(const Job *job) {
    return result_of(job->node)->shape.at[job->tile->vector_axis];
}

// Work-items fetch along the direction in which the operand lies. They take vectors where that is
// also its direction in local memory.
static void choose_fetch(const Product *product, SharedOperand *operand) {
    const Node *node = product->job->node;
    int lanes = product->job->tile->lanes;
    Expr *formula = operand->is_factor ? node->factor : node->term;
    int across = operand->is_factor ? product->job->tile->vector_axis
                                    : product->row_axes[product->row_extents.rank - 1];
    Expr *breadth = result_of(node)->shape.at[across];
    int last = node->extents.rank - 1;
    bool is_packed = operand->is_factor && has_packed_factor(node);
    operand->runs_along_depth = !is_packed && last >= 0 &&
                                least_stride(formula, MAX_RANK + last, node->extents.at[last]) <=
                                    least_stride(formula, across, breadth);
    bool takes_vectors =
        operand->runs_along_depth
            ? !operand->is_factor &&
                  loads_vectors_along(formula, MAX_RANK + last, node->extents.at[last], lanes)
            : is_packed ||
                  (operand->is_factor && loads_vectors_along(formula, across, breadth, lanes));
    operand->lanes = takes_vectors ? lanes : 1;
}

// One of a work-item's fetches, within the step.
typedef struct {
    Expr *across, *depth, *exists;
} Spot;

static int fetch_count(const Job *job, const SharedOperand *operand) {
    const WorkGroup *group = &job->tile->group;
    return (int)ceil_quotient(operand->breadth * group->depth_step / operand->lanes, group->size);
}

static Spot spot_of(const Job *job, const SharedOperand *operand, int fetch) {
    const WorkGroup *group = &job->tile->group;
    int length =
        (operand->runs_along_depth ? group->depth_step : operand->breadth) / operand->lanes;
    Expr *unit = plus(job->kernel->item, (int64_t)fetch * group->size);
    Expr *along = times(modulo(unit, integer(length)), operand->lanes);
    Expr *line = divide(unit, integer(length));
    Expr *exists = less(unit, integer(operand->breadth * group->depth_step / operand->lanes));
    return operand->runs_along_depth ? (Spot){line, along, exists} : (Spot){along, line, exists};
}

// Rows and columns past the end repeat the last, and depth past the end is zero.
static Expr *fetched_value(const Product *product, const SharedOperand *operand, Spot spot,
                           Expr *step) {
    const Job *job = product->job;
    Expr *across = add(operand->first, spot.across);
    AxisValues at = product->batch;
    if (operand->is_factor) {
        Expr *lanes = integer(operand->lanes);
        Expr *last = plus(ceil_divide(column_count(job), lanes), -1);
        at.at[job->tile->vector_axis] = mul(minimum(divide(across, lanes), last), lanes);
    } else {
        at = place_of_row(product, minimum(across, plus(element_count(product->row_extents), -1)));
    }
    Expr *depth = add(times(step, job->tile->group.depth_step), spot.depth);
    Dims k = unflatten_index(depth, job->node->extents);
    for (int axis = 0; axis < k.rank; axis++)
        at.at[MAX_RANK + axis] = k.at[axis];
    if (operand->lanes > 1) {
        Expr **moving = &at.at[operand->is_factor ? job->tile->vector_axis : MAX_RANK + k.rank - 1];
        *moving = lanes_from(job, *moving, NULL);
    }
    Expr *value = substitute(operand->formula, &at);
    return choose_guarded(both(spot.exists, less(depth, element_count(job->node->extents))), value,
                          like(value, 0));
}

static void fetch_step(Product *product, Expr *step) {
    const Job *job = product->job;
    for (SharedOperand *operand = product->operands; operand < product->operands + 2; operand++) {
        ASSERT(fetch_count(job, operand) <= MOST_FETCHES);
        for (int i = 0; i < fetch_count(job, operand); i++) {
            Expr *value = fetched_value(product, operand, spot_of(job, operand, i), step);
            if (operand->fetched[i])
                assign(job->code, operand->fetched[i], value);
            else
                operand->fetched[i] = (operand->lanes > 1 ? mutable_vector : mutable)(
                    job->code, operand->is_factor ? "columns" : "rows", value);
        }
    }
}

static Expr *staged(const Product *product, const SharedOperand *operand, Spot spot,
                    bool is_vector) {
    Expr *offset = plus(
        add(times(spot.across, operand->breadth_stride), times(spot.depth, operand->depth_stride)),
        operand->start);
    return load_if(spot.exists, product->shared,
                   DIMS(is_vector ? lanes_from(product->job, offset, NULL) : offset));
}

static void stage_step(const Product *product) {
    const Job *job = product->job;
    for (const SharedOperand *operand = product->operands; operand < product->operands + 2;
         operand++)
        for (int i = 0; i < fetch_count(job, operand); i++)
            assign(job->code,
                   staged(product, operand, spot_of(job, operand, i), operand->lanes > 1),
                   operand->fetched[i]);
}

// A work-item's rows and vectors are interleaved with its neighbours', which spares the banks.
typedef struct {
    Expr *slice;
    Expr *rows[MOST_ROWS], *columns[MOST_VECTORS]; // within the group's tile
    Expr *sums[MOST_ROWS * MOST_VECTORS];
} Share;

static Share share_of_item(const Job *job) {
    const Tile *tile = job->tile;
    int64_t column_items = tile->group.column_items;
    int64_t row_items = tile->group.size / tile->group.slices / column_items;
    Dims place =
        unflatten_index(job->kernel->item, DIMS(integer(tile->group.slices), integer(row_items),
                                                integer(column_items)));
    Share share = {let(job->code, "slice", place.at[0])};
    Expr *row = let(job->code, "row", place.at[1]);
    Expr *column = let(job->code, "column", place.at[2]);
    for (int r = 0; r < tile->rows; r++)
        share.rows[r] = plus(row, r * row_items);
    for (int v = 0; v < tile->vectors; v++)
        share.columns[v] = times(plus(column, v * column_items), tile->lanes);
    for (int i = 0; i < tile->rows * tile->vectors; i++)
        share.sums[i] = new_accumulator(job);
    return share;
}

static void multiply_step(const Product *product, const Share *share) {
    const Job *job = product->job;
    const Tile *tile = job->tile;
    int length = tile->group.depth_step / tile->group.slices;
    Expr *sums[MOST_ROWS * MOST_VECTORS] = {0};
    for (int i = 0; i < tile->rows * tile->vectors; i++)
        sums[i] = product->shared->storage == STORAGE_LOCAL_HALVES
                      ? mutable_halves(job->code, "part")
                      : share->sums[i];
    Expr *k =
        add(times(share->slice, length), begin_for(job->code, "k", integer(0), integer(length)));
    Expr *weights[MOST_VECTORS] = {0};
    for (int v = 0; v < tile->vectors; v++)
        weights[v] = let(job->code, "b",
                         staged(product, &product->operands[1],
                                (Spot){share->columns[v], k, boolean(true)}, true));
    for (int r = 0; r < tile->rows; r++) {
        Expr *data = let(job->code, "a",
                         staged(product, &product->operands[0],
                                (Spot){share->rows[r], k, boolean(true)}, false));
        for (int v = 0; v < tile->vectors; v++)
            add_product(job, sums[r * tile->vectors + v], data, weights[v]);
    }
    end(job->code);
    for (int i = 0;
         product->shared->storage == STORAGE_LOCAL_HALVES && i < tile->rows * tile->vectors; i++)
        assign(job->code, share->sums[i],
               add(share->sums[i], expr_make(OP_FROM_HALF, TYPE_F32, 1, &sums[i])));
}

static void finish_share(const Product *product, Share *share) {
    const Job *job = product->job;
    const Tile *tile = job->tile;
    begin_joined(job, share->sums, tile->rows * tile->vectors, share->slice,
                 tile->group.size / tile->group.slices);
    for (int r = 0; r < tile->rows; r++) {
        Expr *row = add(product->operands[0].first, share->rows[r]);
        begin_when(job->code, less(row, element_count(product->row_extents)));
        AxisValues at = place_of_row(product, row);
        for (int v = 0; v < tile->vectors; v++) {
            Expr *column = add(product->operands[1].first, share->columns[v]);
            begin_when(job->code, less(column, column_count(job)));
            at.at[tile->vector_axis] = lanes_within(job, column);
            finish(job, &at, let(job->code, "total", share->sums[r * tile->vectors + v]));
            end(job->code);
        }
        end(job->code);
    }
    end(job->code);
}

// Opens the loop over tiles: the batch axes, then the rows, then the columns.
static void begin_product(Product *product) {
    const Job *job = product->job;
    int order[MAX_RANK];
    loop_order(job->node, job->tile, order);
    Dims counts = {0};
    for (int i = 0; i < result_of(job->node)->shape.rank - 1; i++) {
        bool is_row = job->tile->row_axes >> order[i] & 1;
        if (is_row)
            product->row_axes[product->row_extents.rank] = order[i];
        dims_push(is_row ? &product->row_extents : &counts, range_size(job->box[order[i]]));
    }
    Expr *extents[] = {element_count(product->row_extents), column_count(job)};
    int batch_rank = counts.rank;
    for (int i = 0; i < 2; i++)
        dims_push(&counts, ceil_divide(extents[i], integer(product->operands[i].breadth)));
    Dims place = unflatten_index(begin_tiles(job, element_count(counts)), counts);
    for (int i = 0; i < counts.rank; i++)
        place.at[i] = let_index(job->code, "block", place.at[i], counts.at[i]);
    for (int i = 0; i < batch_rank; i++)
        product->batch.at[order[i]] = add(job->box[order[i]].start, place.at[i]);
    for (int i = 0; i < 2; i++)
        product->operands[i].first = times(place.at[batch_rank + i], product->operands[i].breadth);
}

void emit_shared_contraction(const Job *job) {
    const WorkGroup *group = &job->tile->group;
    int height = job->tile->rows * (group->size / group->slices / group->column_items);
    int width = job->tile->vectors * job->tile->lanes * group->column_items;
    int64_t row_pitch = group->depth_step + BANK_PADDING;
    int64_t depth_pitch = width + BANK_PADDING;
    int64_t count = height * row_pitch + group->depth_step * depth_pitch;
    // Widening the sums after a shorter step would cost what float16 saves.
    bool uses_halves = job->node->may_multiply_halves && group->depth_step / group->slices >= 8;
    Product product = {
        .job = job,
        .shared =
            uses_halves ? shared_halves(job, count) : shared_array(job, job->term->type, count),
        .operands = {{job->term, false, height, .breadth_stride = row_pitch, .depth_stride = 1},
                     {job->factor, true, width, .start = height * row_pitch, .breadth_stride = 1,
                      .depth_stride = depth_pitch}}};
    begin_product(&product);
    for (int i = 0; i < 2; i++)
        choose_fetch(&product, &product.operands[i]);
    Share share = share_of_item(job);
    Expr *steps = ceil_divide(element_count(job->node->extents), integer(group->depth_step));
    fetch_step(&product, integer(0));
    Expr *next = plus(begin_for(job->code, "step", integer(0), steps), 1);
    stage_step(&product);
    barrier(job);
    begin_when(job->code, less(next, steps));
    fetch_step(&product, let_index(job->code, "next", next, steps));
    end(job->code);
    multiply_step(&product, &share);
    barrier(job);
    end(job->code);
    finish_share(&product, &share);
    end_tiles(job);
}
