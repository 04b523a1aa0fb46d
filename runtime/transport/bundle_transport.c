// Waiting, and the small collectives, from the table's sends and receives.
#include "runtime/transport/bundle_transport.h"

#include "runtime/core/bundle_runtime.h"

#include <stdio.h>
#include <string.h>

enum { TAG_BROADCAST = BUNDLE_FIRST_OWN_TAG, TAG_GATHER, TAG_DESCRIPTION };

bundle_status bundle_await(bundle_transport *transport, bundle_transfer *transfers, int count) {
    for (bundle_transfer *it = transfers; it < transfers + count; it++)
        if (it->is_pending && !transport->wait(transport, it, transport->stall_seconds))
            return bundle_explain(BUNDLE_ERROR_TRANSPORT, transport->error, sizeof transport->error,
                                  "process %d has waited %g seconds for process %d, which has "
                                  "stalled or waits for one that has",
                                  (int)transport->rank, transport->stall_seconds, (int)it->peer);
    return BUNDLE_OK;
}

bundle_status bundle_send(bundle_transport *transport, int peer, int tag, const void *data,
                          size_t bytes) {
    bundle_transfer transfer;
    transport->send(transport, &transfer, peer, tag, data, bytes);
    return bundle_await(transport, &transfer, 1);
}

bundle_status bundle_receive(bundle_transport *transport, int peer, int tag, void *data,
                             size_t bytes) {
    bundle_transfer transfer;
    transport->receive(transport, &transfer, peer, tag, data, bytes);
    return bundle_await(transport, &transfer, 1);
}

// In each round, the processes that have the data double in number.
bundle_status bundle_broadcast(bundle_transport *transport, void *data, size_t bytes) {
    const int rank = transport->rank;
    for (int have = 1; have < transport->process_count; have *= 2) {
        if (rank < have && rank + have < transport->process_count)
            TRY(bundle_send(transport, rank + have, TAG_BROADCAST, data, bytes));
        else if (rank >= have && rank < 2 * have)
            TRY(bundle_receive(transport, rank - have, TAG_BROADCAST, data, bytes));
    }
    return BUNDLE_OK;
}

// The items go up the tree that the broadcast then comes down.
bundle_status bundle_gather_shares(bundle_transport *transport, void *items, int64_t count,
                                   size_t bytes) {
    const int rank = transport->rank;
    const int processes = transport->process_count;
    for (int width = 1; width < processes && rank % width == 0; width *= 2) {
        const bool sends = rank % (2 * width);
        const int sender = sends ? rank : rank + width;
        if (sender >= processes)
            continue;
        const int next = sender + width < processes ? sender + width : processes;
        const int64_t first = bundle_share_start(count, sender, processes);
        char *part = (char *)items + (size_t)first * bytes;
        const size_t length = (size_t)(bundle_share_start(count, next, processes) - first) * bytes;
        TRY(sends ? bundle_send(transport, rank - width, TAG_GATHER, part, length)
                  : bundle_receive(transport, sender, TAG_GATHER, part, length));
    }
    return bundle_broadcast(transport, items, (size_t)count * bytes);
}

bundle_status bundle_gather_all(bundle_transport *transport, void *items, size_t bytes) {
    return bundle_gather_shares(transport, items, transport->process_count, bytes);
}

static void quote_difference(bundle_transport *transport, const char *own, const char *other,
                             int peer) {
    size_t line = 0;
    for (size_t i = 0; own[i] == other[i]; i++)
        line = own[i] == '\n' ? i + 1 : line;
    bundle_explain(BUNDLE_ERROR_TRANSPORT, transport->error, sizeof transport->error,
                   "the processes were started differently: process 0 has \"%.*s\", but process %d "
                   "has \"%.*s\"",
                   (int)strcspn(own + line, "\n"), own + line, peer,
                   (int)strcspn(other + line, "\n"), other + line);
}

bundle_status bundle_expect_agreement(bundle_transport *transport, const char *description) {
    enum { MOST_BYTES = 2048 };
    char own[MOST_BYTES] = "";
    char other[MOST_BYTES];
    snprintf(own, sizeof own, "%s", description);
    memset(transport->error, 0, sizeof transport->error);
    if (transport->rank)
        TRY(bundle_send(transport, 0, TAG_DESCRIPTION, own, sizeof own));
    for (int peer = 1; !transport->rank && peer < transport->process_count; peer++) {
        TRY(bundle_receive(transport, peer, TAG_DESCRIPTION, other, sizeof other));
        if (!*transport->error && strcmp(own, other) != 0)
            quote_difference(transport, own, other, peer);
    }
    TRY(bundle_broadcast(transport, transport->error, sizeof transport->error));
    return *transport->error ? BUNDLE_ERROR_TRANSPORT : BUNDLE_OK;
}
