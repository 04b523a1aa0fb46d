// How the processes of one job reach each other. The bundle knows only this table. bundle_mpi.c
// fills it with MPI, and a program may fill it with anything else that keeps these rules:
//
// - Messages from one process to another that have the same tag arrive in the order of sending.
// - A message has as many bytes as the receive that takes it. Tags are from 0 to 32767.
// - A transfer, and its data, stay in place until `wait` has found it done.
// - Only the thread that calls the bundle calls these functions.
#ifndef BUNDLE_TRANSPORT_H
#define BUNDLE_TRANSPORT_H

#include "runtime/core/bundle_api.h"

#ifdef __cplusplus
extern "C" {
#endif

// One message on its way. With all its bytes zero, it is done.
typedef struct bundle_transfer {
    int32_t is_pending;
    int32_t peer;
    int64_t handle[2]; // for the transport
} bundle_transfer;

#define BUNDLE_STALL_SECONDS 600

typedef struct bundle_transport bundle_transport;
struct bundle_transport {
    int32_t rank, process_count;
    int32_t sharing_count; // the processes that run on the same processors as this one, with it
    double stall_seconds;  // the longest that the bundle waits for a transfer

    // These return at once, and fill in the transfer. The peer is never this process.
    void (*send)(bundle_transport *self, bundle_transfer *transfer, int peer, int tag,
                 const void *data, size_t bytes);
    void (*receive)(bundle_transport *self, bundle_transfer *transfer, int peer, int tag,
                    void *data, size_t bytes);

    // Moves all pending messages along, until this one is done or the time is over. With 0 seconds
    // it only looks. Returns whether the transfer is done, and then clears `is_pending`.
    int (*wait)(bundle_transport *self, bundle_transfer *transfer, double seconds);

    // Prints the message, unless it is NULL, and ends every process. The bundle's library never
    // calls this. A program must after BUNDLE_ERROR_TRANSPORT, since transfers are still pending.
    void (*abort)(bundle_transport *self, int exit_status, const char *message);

    void *state;     // for the functions above
    char error[512]; // why one of the functions below gave BUNDLE_ERROR_TRANSPORT
};

// bundle_mpi.c defines these if it is built with -DBUNDLE_WITH_MPI. Without that flag,
// bundle_one_process.c does, for a job of one. Joining never fails, except by ending the job.
// Leaving waits for the others.
bundle_transport *bundle_join_processes(void);
void bundle_leave_processes(bundle_transport *transport);

// ---- What the bundle builds on the table. These use the tags from BUNDLE_FIRST_OWN_TAG up.

#define BUNDLE_FIRST_OWN_TAG 32000

// Waits for all of them. It fails if one takes longer than the stall limit, and names its peer.
bundle_status bundle_await(bundle_transport *transport, bundle_transfer *transfers, int count);

// One transfer, from its start to its end.
bundle_status bundle_send(bundle_transport *transport, int peer, int tag, const void *data,
                          size_t bytes);
bundle_status bundle_receive(bundle_transport *transport, int peer, int tag, void *data,
                             size_t bytes);

// Every process calls the rest, in the same order.

// All get the data of process 0.
bundle_status bundle_broadcast(bundle_transport *transport, void *data, size_t bytes);

// `items` has `bytes` for each process. Each fills in its own item, and gets all the others.
bundle_status bundle_gather_all(bundle_transport *transport, void *items, size_t bytes);

// The same for `count` items, of which a process has those from its bundle_share_start.
bundle_status bundle_gather_shares(bundle_transport *transport, void *items, int64_t count,
                                   size_t bytes);

static inline int64_t bundle_share_start(int64_t count, int process, int process_count) {
    return count / process_count * process + count % process_count * process / process_count;
}

// Each process describes what it is about to do, in lines such as "--batch 32\n", of up to 2047
// bytes in all. Unless the texts are the same, all fail, and quote the first line that differs.
bundle_status bundle_expect_agreement(bundle_transport *transport, const char *description);

#ifdef __cplusplus
}
#endif

#endif
