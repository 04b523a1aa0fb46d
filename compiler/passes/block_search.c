// Estimates a kernel's cycles on a processor, and searches for the block that takes fewest.
#include "compiler/passes/stage.h"
#include "compiler/passes/tuning.h"
#include "compiler/support/text.h"

#include <math.h>
#include <string.h>

static int64_t span_size(Span span, int64_t extent) {
    return span.step ? MIN(span.size, extent) : extent;
}

static double box_bytes(const Operand *result, const Box *box) {
    double bytes = type_bytes(result->tensor->type);
    for (int axis = 0; axis < result->tensor->shape.rank; axis++)
        bytes *= (double)span_size(box->along[axis], result->extents[axis]);
    return bytes;
}

// Neighbouring tasks that read the same place, as heads that share their keys do, split its cost.
static double bytes_read(const Operand *operand, const Box *reader) {
    Box box;
    double share = 1;
    for (int axis = 0; axis < operand->tensor->shape.rank; axis++) {
        Access access = operand->along[axis];
        box.along[axis] = span_read(access, reader);
        Span span = reader->along[access.axis];
        if (access.scale == 1 && access.lo == access.hi && span.step % access.divisor)
            share *= MIN((double)span.size / (double)(access.divisor * operand->extents[axis]), 1);
    }
    return share * box_bytes(operand, &box);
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
    if (tile->form == TILE_CONTRACTION) {
        int64_t panels = (int64_t)count_panels(stage, box);
        int together = rows == 1 ? panels_for_one_row(stage->node, panels) : 1;
        int64_t passes = panels / together + panels % together;
        cycles +=
            (double)passes * panel_cycles(machine, tile->rows, tile->vectors, rows, stage->depth);
        if (rows > 1 && stage->widens)
            cycles += (double)panels * widening_cycles(stage->node, machine, rows);
    }
    return outer * cycles;
}

// A tensor that is small enough is still in L2 from the kernel, or the task, before.
static double transfer_cycles(const Operand *operand, double bytes, const Machine *machine) {
    if (operand->bytes < 0.3 * (double)machine->l2_bytes)
        return bytes / (2 * L2_BYTES_PER_CYCLE);
    return bytes / L3_BYTES_PER_CYCLE;
}

// Whatever reshapes hide which part of its data a contraction's block reads, it is these many.
static double most_data_read(const Stage *stage, const Box *box) {
    double count = (double)stage->depth;
    for (int axis = 0; axis < stage->result.tensor->shape.rank; axis++)
        if (uses_axis(stage->node->term, axis))
            count *= (double)span_size(box->along[axis], stage->result.extents[axis]);
    return count;
}

static double stage_cycles(Stage **stages, int position, const Box *box, const Machine *machine) {
    const Stage *stage = stages[position];
    double transfer = 0;
    for (int i = 0; i < stage->operands.count; i++) {
        const Operand *operand = &stage->operands.at[i];
        double bytes = bytes_read(operand, box);
        if (operand->is_reread)
            bytes = MIN(bytes, most_data_read(stage, box) * type_bytes(operand->tensor->type));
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
    Candidates *candidates; // if the runners-up are wanted too
} Search;

static double blocking_cycles(const Search *search, Stage **stages, const int64_t *block,
                              const Box *boxes) {
    const Operand *root = &stages[search->count - 1]->result;
    double tasks = 1;
    double fill = 1; // the last block of an axis may be short
    for (int axis = 0; axis < root->tensor->shape.rank; axis++) {
        int64_t size = MIN(block[axis] ? block[axis] : root->extents[axis], root->extents[axis]);
        int64_t blocks = ceil_quotient(root->extents[axis], size);
        tasks *= (double)blocks;
        fill *= (double)root->extents[axis] / (double)(blocks * size);
    }
    return kernel_cycles(task_cycles(stages, search->count, boxes, search->machine), tasks, fill);
}

// Whether each block of an open axis repeats work that grows with an open size, as the mean over a
// whole sound would. The estimate cannot see that. Attention may, since its own work grows too.
static bool becomes_quadratic(const Search *search, const Box *boxes, int root_axis) {
    bool is_repeated = false;
    for (int s = 0; s < search->count; s++) {
        const Stage *stage = search->stages[s];
        unsigned growing = stage->open_axes;
        bool follows = false;
        for (int axis = 0; axis < stage->result.tensor->shape.rank; axis++) {
            Span span = boxes[s].along[axis];
            growing &= span.step ? ~(1U << axis) : ~0U;
            follows = follows || (span.step && span.source == root_axis);
        }
        if (growing && follows)
            return false;
        is_repeated = is_repeated || growing;
    }
    return is_repeated;
}

// A decoder's one blocking serves its prompt, and then each of the tokens that it generates.
static void consider(Search *search, const int64_t *block) {
    enum { GENERATED_TOKENS = 32 };
    Box boxes[MOST_STAGES];
    infer_boxes(search->stages, search->count, block, boxes);
    const Stage *root = search->stages[search->count - 1];
    int rank = root->result.tensor->shape.rank;
    for (int axis = 0; axis < rank; axis++)
        if (root->open_axes >> axis & 1 && block[axis] && becomes_quadratic(search, boxes, axis))
            return;
    double cycles = blocking_cycles(search, search->stages, block, boxes);
    if (root->one_token) {
        Stage *twins[MOST_STAGES];
        for (int s = 0; s < search->count; s++)
            twins[s] =
                search->stages[s]->one_token ? search->stages[s]->one_token : search->stages[s];
        cycles += GENERATED_TOKENS * blocking_cycles(search, twins, block, boxes);
    }
    if (search->candidates) {
        int values[MAX_RANK];
        for (int axis = 0; axis < rank; axis++)
            values[axis] = (int)MIN(block[axis], MAX_EXTENT);
        add_candidate(search->candidates, values, rank, cycles);
    }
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
    int64_t fewest_smaller = ceil_quotient(extent, (size - 1) / granule * granule);
    blocks = MAX(blocks + MAX(1, blocks / 3), fewest_smaller);
    return round_up(ceil_quotient(extent, blocks), granule);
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
static Blocking search_blocks(Stage **stages, int count, const Machine *machine,
                              Candidates *candidates) {
    Search search = {stages, count, machine, {.cycles = INFINITY}, candidates};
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

Blocking best_blocking(Stage **stages, int count, const Machine *machine) {
    return search_blocks(stages, count, machine, NULL);
}

Blocking tuned_blocking(Stage **stages, int count, const Machine *machine) {
    Candidates candidates = {0};
    Blocking blocking = search_blocks(stages, count, machine, &candidates);
    if (candidates.count < 2)
        return blocking;
    const int *values =
        tuned_choice(stages[count - 1]->node, machine, format("block/%d", count), candidates);
    for (int axis = 0; values != candidates.at[0].values && axis < candidates.at[0].count; axis++)
        blocking.block[axis] = values[axis];
    return blocking;
}
