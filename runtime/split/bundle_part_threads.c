// The parts as threads of one process, with a transport between them that needs no MPI. It serves
// only bundle_links.c, which uses one tag, and has one receive at a time from each peer.
#include "runtime/split/bundle_whole.h"

#include "runtime/os/bundle_os.h"
#include "runtime/os/bundle_os_threads.h"

#include <math.h>
#include <string.h>

// A transfer's handle has its data, which a send loses once they are taken. Then follow a receive's
// bytes, or the next send in the queue.
enum { SENDING = 1, RECEIVING = 2 };
enum { DATA, BYTES, NEXT = BYTES };

typedef struct {
    bundle_transfer *first, *last;
} Queue;

typedef struct {
    bundle_transport transport;
    Links *links;
    bundle_os_thread thread;
    Queue arrivals[MOST_SPLIT_PARTS];
} Member;

struct PartThreads {
    bundle_os_monitor monitor;
    int started; // with the caller's thread
    Member members[];
};

static void start_send(bundle_transport *self, bundle_transfer *transfer, int peer, int tag,
                       const void *data, size_t bytes) {
    (void)tag, (void)bytes;
    PartThreads *threads = self->state;
    Queue *queue = &threads->members[peer].arrivals[self->rank];
    *transfer = (bundle_transfer){SENDING, peer, {ADDRESS(data), 0}};
    bundle_os_lock(&threads->monitor);
    if (queue->first)
        queue->last->handle[NEXT] = ADDRESS(transfer);
    else
        queue->first = transfer;
    queue->last = transfer;
    bundle_os_wake_all(&threads->monitor, ON_NEW_JOB);
    bundle_os_unlock(&threads->monitor);
}

static void start_receive(bundle_transport *self, bundle_transfer *transfer, int peer, int tag,
                          void *data, size_t bytes) {
    (void)self, (void)tag;
    *transfer = (bundle_transfer){RECEIVING, peer, {ADDRESS(data), (int64_t)bytes}};
}

// With the lock, which it lets go while it copies.
static bool try_to_finish(PartThreads *threads, int rank, const bundle_transfer *transfer) {
    Queue *queue = &threads->members[rank].arrivals[transfer->peer];
    bundle_transfer *sent = queue->first;
    if (transfer->is_pending == SENDING || !sent)
        return transfer->is_pending == SENDING && !transfer->handle[DATA];
    queue->first = POINTER(sent->handle[NEXT]);
    bundle_os_unlock(&threads->monitor);
    memcpy(POINTER(transfer->handle[DATA]), POINTER(sent->handle[DATA]),
           (size_t)transfer->handle[BYTES]);
    bundle_os_lock(&threads->monitor);
    sent->handle[DATA] = 0;
    bundle_os_wake_all(&threads->monitor, ON_FINISHED_JOB);
    return true;
}

// A thread cannot stall apart from its process, so any but a brief wait has no limit.
static int wait_for(bundle_transport *self, bundle_transfer *transfer, double seconds) {
    const double spin = 1e-4;
    const double start = bundle_os_seconds();
    PartThreads *threads = self->state;
    bundle_os_lock(&threads->monitor);
    while (transfer->is_pending) {
        const double waited = bundle_os_seconds() - start;
        if (try_to_finish(threads, self->rank, transfer)) {
            transfer->is_pending = 0;
        } else if (waited >= spin && seconds >= 1) {
            bundle_os_wait(&threads->monitor,
                           transfer->is_pending == SENDING ? ON_FINISHED_JOB : ON_NEW_JOB);
        } else if (waited < seconds) {
            bundle_os_unlock(&threads->monitor);
            bundle_os_yield();
            bundle_os_lock(&threads->monitor);
        } else {
            break;
        }
    }
    bundle_os_unlock(&threads->monitor);
    return !transfer->is_pending;
}

static void serve_part(void *argument) {
    Member *member = argument;
    bundle_serve(member->links, &member->transport);
}

PartThreads *bundle_start_part_threads(bundle_transport **transport, Links **links) {
    const int count = bundle_part_count();
    const size_t bytes = sizeof(PartThreads) + (size_t)count * sizeof(Member);
    PartThreads *threads = bundle_os_allocate(bytes);
    if (!threads)
        return NULL;
    memset(threads, 0, bytes);
    bundle_os_create_monitor(&threads->monitor);
    for (; threads->started < count; threads->started++) {
        Member *member = &threads->members[threads->started];
        member->transport = (bundle_transport){.rank = threads->started,
                                               .process_count = count,
                                               .sharing_count = count,
                                               .stall_seconds = INFINITY,
                                               .send = start_send,
                                               .receive = start_receive,
                                               .wait = wait_for,
                                               .state = threads};
        member->links = bundle_open_links(&member->transport);
        member->thread = (bundle_os_thread){.function = serve_part, .argument = member};
        if (!member->links || (threads->started && !bundle_os_start_thread(&member->thread))) {
            bundle_close_links(member->links);
            bundle_stop_part_threads(threads);
            return NULL;
        }
    }
    *transport = &threads->members[0].transport;
    *links = threads->members[0].links;
    return threads;
}

void bundle_stop_part_threads(PartThreads *threads) {
    for (int part = 1; part < threads->started; part++) {
        bundle_dismiss(threads->members[0].links, part);
        bundle_os_join_thread(&threads->members[part].thread);
    }
    bundle_close_links(threads->members[0].links);
    bundle_os_destroy_monitor(&threads->monitor);
    bundle_os_free(threads);
}
