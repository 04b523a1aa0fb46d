// How the programs of a split bundle start: as one process, or as an MPI job.
#ifndef BUNDLE_SPLIT_JOB_H
#define BUNDLE_SPLIT_JOB_H

#include "runtime/split/bundle_split.h"

#include <stdio.h>
#include <stdlib.h>

static bundle_transport *split_job;

static void leave_split_job(void) {
    if (split_job->process_count > 1 && !split_job->rank &&
        bundle_dismiss_parts(split_job) != BUNDLE_OK)
        split_job->abort(split_job, 1, split_job->error);
    bundle_leave_processes(split_job);
}

static inline void end_split_job(bundle_transport *self, int exit_status, const char *message) {
    (void)self;
    if (message)
        fprintf(stderr, "%s\n", message);
    exit(exit_status);
}

// To a training loop, all the parts together are one process.
static inline bundle_transport *as_one_process(void) {
    static bundle_transport alone = {.process_count = 1,
                                     .sharing_count = 1,
                                     .stall_seconds = BUNDLE_STALL_SECONDS,
                                     .abort = end_split_job};
    return &alone;
}

// Returns the transport for the options, and only in process 0. The job ends with the program.
static inline bundle_transport *join_split_job(double stall_seconds) {
    split_job = bundle_join_processes();
    if (stall_seconds > 0)
        split_job->stall_seconds = stall_seconds;
    if (split_job->process_count > 1 && bundle_join_parts(split_job) != BUNDLE_OK)
        split_job->abort(split_job, 1, split_job->error);
    atexit(leave_split_job);
    if (split_job->rank)
        exit(0);
    return split_job;
}

#endif
