#include "targets/cpu/microkernels/microkernels.h"

// A contraction gets the first that serves it.
const Microkernel *const processor_microkernels[] = {
    &byte_dots_microkernel,      // uint8 or int8 data, and int8 weights
    &checked_dots_microkernel,   // the same, if the instruction for them saturates
    &shuffled_bytes_microkernel, // the same, if that would be too often
    &split_bytes_microkernel,    // likewise for few columns, or if it has no such instruction
    &crossed_pairs_microkernel,  // int16 data, and int8 weights, with one multiplier
    &dual_multiply_microkernel,  // the same, without vectors
    &pair_dots_microkernel,      // the same, on any other machine
    &bfloat16_dots_microkernel,  // bfloat16 data and weights
    &nibbles_microkernel,        // float32 data, and 4-bit weights
    &widening_microkernel,       // any other weights that are stored narrow
    &doubles_microkernel,        // float64 operands
    &plain_microkernel,          // two operands of one type
    NULL,
};

// Only what it takes to read any weights, so that -O0 is a check on the others.
const Microkernel *const unoptimized_microkernels[] = {&nibbles_microkernel, &widening_microkernel,
                                                       &plain_microkernel, NULL};

int looped_axes(const Job *job) {
    return job->node->extents.rank - (job->tile->microkernel->depth_group > 1);
}

AxisValues place_in_step(const Job *job, AxisValues k, int place) {
    if (job->tile->microkernel->depth_group > 1)
        k.at[MAX_RANK + looped_axes(job)] = integer(place);
    return k;
}

// A tile that reaches past the last of its panels reads that one again, for sums that it drops.
Expr *packed_columns(const Job *job, Expr *first, int vector) {
    const Tile *tile = job->tile;
    int64_t offset = (int64_t)vector * tile->lanes;
    int64_t width = tile->panel_width;
    if (!width)
        return lanes_from(job, plus(first, offset), NULL);
    int64_t columns = result_of(job->node)->shape.at[tile->vector_axis]->lo;
    int64_t span = tile->granule[tile->vector_axis];
    int64_t last = ceil_quotient(columns, width) - 1;
    Expr *panel = plus(span < columns ? divide(first, integer(width)) : integer(0), offset / width);
    if (offset >= width && round_up(columns, span) > round_up(columns, width))
        panel = minimum(panel, integer(last));
    return lanes_from(job, plus(times(panel, width), offset % width), NULL);
}

int begin_outer_steps(const Job *job, AxisValues *k) {
    return begin_reduction(job, looped_axes(job) - 1, k);
}

// Taps are not unrolled: the C compiler would keep what they share, and spill the sums for it.
int begin_inner_steps(const Job *job, const Products *products, AxisValues *k) {
    int last = looped_axes(job) - 1;
    int opened = 0;
    // Only whole tiles do enough of the work to be worth longer code.
    const char *hint = products->rows == job->tile->rows && job->tile->lanes > 1 &&
                               !job->tile->microkernel->widening_cycles
                           ? job->machine->step_hint
                           : NULL;
    if (products->parts) {
        Expr *length = job->node->extents.at[last];
        Expr *size = ceil_divide(length, integer(products->parts));
        Expr *part = begin_for(job->code, "part", integer(0), integer(products->parts));
        products->begin_part(products->context, part);
        k->at[MAX_RANK + last] = begin_hinted(job->code, hint, "k", mul(part, size),
                                              minimum(mul(plus(part, 1), size), length));
        opened = 2;
    } else if (last >= 0) {
        k->at[MAX_RANK + last] =
            begin_hinted(job->code, hint, "k", integer(0), job->node->extents.at[last]);
        opened = 1;
    }
    products->begin_step(products->context, k);
    *k = place_in_step(job, *k, 0);
    return opened;
}

void reduce_by_steps(const Job *job, const Products *products) {
    AxisValues k = {0};
    int opened = begin_outer_steps(job, &k);
    opened += begin_inner_steps(job, products, &k);
    job->tile->microkernel->step(job, products, &k);
    end_loops(job, opened);
}
