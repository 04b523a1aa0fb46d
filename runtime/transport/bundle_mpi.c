// The transport on MPI 3, and the only file that needs it. Build it and link the program with
// `mpicc -DBUNDLE_WITH_MPI`. Without that macro it is empty, so a build may compile every file.
// MPI's own handler of errors stays in place, so a failure inside MPI ends the job.
#define _GNU_SOURCE
#include "runtime/transport/bundle_transport.h"

#ifdef BUNDLE_WITH_MPI

#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

_Static_assert(sizeof(MPI_Request) <= sizeof(((bundle_transfer *)0)->handle), "no room for it");

typedef struct {
    bundle_transport table;
    MPI_Comm processes; // a copy of the world, so that the program may use any tag in that
    int was_running;    // the program has started MPI, and so will end it
    int is_crowded;     // there are more processes than processors
} Job;

static MPI_Request *request_of(bundle_transfer *transfer) {
    return (void *)transfer->handle;
}

static MPI_Comm processes_of(const bundle_transport *transport) {
    return ((const Job *)transport->state)->processes;
}

// MPI counts in an int, so a longer message is one element of a type of its own.
static MPI_Datatype type_of(size_t bytes, int *count) {
    enum { BLOCK = 1 << 30 };
    *count = bytes < BLOCK ? (int)bytes : 1;
    if (bytes < BLOCK)
        return MPI_BYTE;
    MPI_Datatype parts[] = {MPI_BYTE, MPI_BYTE};
    MPI_Datatype whole;
    MPI_Type_contiguous(BLOCK, MPI_BYTE, &parts[0]);
    MPI_Type_create_struct(2, (int[]){(int)(bytes / BLOCK), (int)(bytes % BLOCK)},
                           (MPI_Aint[]){0, (MPI_Aint)(bytes / BLOCK * BLOCK)}, parts, &whole);
    MPI_Type_commit(&whole);
    MPI_Type_free(&parts[0]);
    return whole;
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): `wait_for` completes these requests
static void start_send(bundle_transport *self, bundle_transfer *transfer, int peer, int tag,
                       const void *data, size_t bytes) {
    int count;
    MPI_Datatype type = type_of(bytes, &count);
    *transfer = (bundle_transfer){.is_pending = 1, .peer = peer};
    MPI_Isend(data, count, type, peer, tag, processes_of(self), request_of(transfer));
    if (type != MPI_BYTE)
        MPI_Type_free(&type);
}

static void start_receive(bundle_transport *self, bundle_transfer *transfer, int peer, int tag,
                          void *data, size_t bytes) {
    int count;
    MPI_Datatype type = type_of(bytes, &count);
    *transfer = (bundle_transfer){.is_pending = 1, .peer = peer};
    MPI_Irecv(data, count, type, peer, tag, processes_of(self), request_of(transfer));
    if (type != MPI_BYTE)
        MPI_Type_free(&type);
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

// MPI_Wait has no limit, and spins. This spins only briefly, and then sleeps for a small part of
// the time that it has waited, which leaves the processor to a process that has work.
static int wait_for(bundle_transport *self, bundle_transfer *transfer, double seconds) {
    const double longest_sleep = 5e-4;
    const double start = MPI_Wtime();
    const double longest_spin = ((const Job *)self->state)->is_crowded ? 0 : 5e-4;
    const double spin = seconds / 8 < longest_spin ? seconds / 8 : longest_spin;
    while (transfer->is_pending) {
        int is_done;
        MPI_Test(request_of(transfer), &is_done, MPI_STATUS_IGNORE);
        transfer->is_pending = !is_done;
        const double waited = MPI_Wtime() - start;
        if (is_done || waited >= seconds)
            break;
        const double pause = waited / 32 < longest_sleep ? waited / 32 : longest_sleep;
        if (waited < spin)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = 1 + (long)(1e9 * pause)}, NULL);
    }
    return !transfer->is_pending;
}

static void abort_job(bundle_transport *self, int exit_status, const char *message) {
    (void)self;
    if (message)
        fprintf(stderr, "%s\n", message);
    fflush(NULL);
    MPI_Abort(MPI_COMM_WORLD, exit_status);
    _Exit(exit_status);
}

// A launcher binds processes to sets of processors that are either the same or apart.
static void find_processors(int *first, int *count) {
    *first = 0;
    *count = (int)sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed))
        return;
    *count = CPU_COUNT(&allowed);
    while (!CPU_ISSET(*first, &allowed))
        ++*first;
#endif
}

static int count_sharers(MPI_Comm processes, int first_processor) {
    MPI_Comm machine;
    MPI_Comm sharers;
    int count;
    MPI_Comm_split_type(processes, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_split(machine, first_processor, 0, &sharers);
    MPI_Comm_size(sharers, &count);
    MPI_Comm_free(&sharers);
    MPI_Comm_free(&machine);
    return count;
}

bundle_transport *bundle_join_processes(void) {
    static Job job;
    int level;
    int rank;
    int count;
    int first_processor;
    int processor_count;
    find_processors(&first_processor, &processor_count);
    MPI_Initialized(&job.was_running);
    if (!job.was_running)
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_dup(MPI_COMM_WORLD, &job.processes);
    MPI_Comm_rank(job.processes, &rank);
    MPI_Comm_size(job.processes, &count);
    job.table = (bundle_transport){.rank = rank,
                                   .process_count = count,
                                   .sharing_count = count_sharers(job.processes, first_processor),
                                   .stall_seconds = BUNDLE_STALL_SECONDS,
                                   .send = start_send,
                                   .receive = start_receive,
                                   .wait = wait_for,
                                   .abort = abort_job,
                                   .state = &job};
    job.is_crowded = job.table.sharing_count > processor_count;
    return &job.table;
}

// MPI_Finalize would wait without a limit for a process that has stalled.
void bundle_leave_processes(bundle_transport *transport) {
    Job *job = transport->state;
    bundle_transfer barrier = {.is_pending = 1};
    MPI_Ibarrier(job->processes, request_of(&barrier));
    if (!wait_for(transport, &barrier, transport->stall_seconds))
        abort_job(transport, 1, "a process has stalled at the end of the job");
    MPI_Comm_free(&job->processes);
    if (!job->was_running)
        MPI_Finalize();
}

#endif
