// The transport of a program that is built without MPI. Its one process has no peer to send to.
#include "runtime/transport/bundle_transport.h"

#ifndef BUNDLE_WITH_MPI

#include <stdio.h>
#include <stdlib.h>

static void end_process(bundle_transport *self, int exit_status, const char *message) {
    (void)self;
    if (message)
        fprintf(stderr, "%s\n", message);
    exit(exit_status);
}

bundle_transport *bundle_join_processes(void) {
    static bundle_transport transport = {.process_count = 1,
                                         .sharing_count = 1,
                                         .stall_seconds = BUNDLE_STALL_SECONDS,
                                         .abort = end_process};
    return &transport;
}

void bundle_leave_processes(bundle_transport *transport) {
    (void)transport;
}

#endif
