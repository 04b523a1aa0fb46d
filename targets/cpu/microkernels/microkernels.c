#include "targets/cpu/microkernels/microkernels.h"

// A contraction gets the first that serves it.
const Microkernel *const processor_microkernels[] = {
    &byte_dots_microkernel, // uint8 or int8 data, and int8 weights
    &pair_dots_microkernel, // int16 data, and int8 weights
    &nibbles_microkernel,   // float32 data, and 4-bit weights
    &widening_microkernel,  // any other weights that are stored narrow
    &plain_microkernel,     // two operands of one type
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

int begin_outer_steps(const Job *job, AxisValues *k) {
    return begin_reduction(job, looped_axes(job) - 1, k);
}

// Taps are not unrolled: the C compiler would keep what they share, and spill the sums for it.
int begin_inner_steps(const Job *job, const Products *products, AxisValues *k) {
    int last = looped_axes(job) - 1;
    if (last >= 0)
        k->at[MAX_RANK + last] = begin_for(job->code, "k", integer(0), job->node->extents.at[last]);
    products->begin_step(products->context, k);
    *k = place_in_step(job, *k, 0);
    return last >= 0;
}

void reduce_by_steps(const Job *job, const Products *products) {
    AxisValues k = {0};
    int opened = begin_outer_steps(job, &k);
    opened += begin_inner_steps(job, products, &k);
    job->tile->microkernel->step(job, products, &k);
    end_loops(job, opened);
}
