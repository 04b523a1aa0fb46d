// One process of four, with a transport whose peers send only zeros. It prints when the first
// bucket leaves, which examples are read, and how much memory the context takes.
#include "learner_shards.h"

#include <stdio.h>
#include <string.h>

enum { PROCESSES = 4, SHARD = 4, IMAGE = 72 };

static learner_context *context;
static int64_t first_send = -1, last_fetch[2];

static void send(learner_transport *self, learner_transfer *transfer, int peer, int tag,
                 const void *data, size_t bytes) {
    (void)self, (void)peer, (void)tag, (void)data, (void)bytes;
    first_send = first_send < 0 ? learner_launch_count(context) : first_send;
    *transfer = (learner_transfer){0};
}

// Process 0 sends the reports of all the shards. Without them, the step ends before its update.
static void receive(learner_transport *self, learner_transfer *transfer, int peer, int tag,
                    void *data, size_t bytes) {
    (void)self, (void)peer, (void)tag;
    memset(data, 0, bytes);
    *transfer = (learner_transfer){0};
}

static const learner_tensor *fetch(void *state, int64_t first, int64_t count) {
    static float images[SHARD * IMAGE];
    static int64_t labels[SHARD];
    static const learner_tensor tensors[] = {
        {LEARNER_FLOAT32, 4, {SHARD, 2, 6, 6}, images, sizeof images, NULL, 0},
        {LEARNER_INT64, 1, {SHARD}, labels, sizeof labels, NULL, 0}};
    ++*(int *)state;
    last_fetch[0] = first;
    last_fetch[1] = count;
    return tensors;
}

int main(void) {
    learner_transport transport = {
        .rank = 1, .process_count = PROCESSES, .send = send, .receive = receive};
    learner_options options = LEARNER_OPTIONS_INIT;
    options.threads = 1;
    const size_t alone = learner_context_bytes(&options);
    options.transport = &transport;
    options.shards = PROCESSES;
    if (learner_create(&context, &options) != LEARNER_OK)
        return 1;
    int fetches = 0;
    const int64_t count = (int64_t)PROCESSES * SHARD;
    const learner_batch batch = {count, count, 1, SHARD, fetch, &fetches};
    if (learner_train_shards(context, &batch, NULL) != LEARNER_ERROR_NOT_FINITE)
        return 2;
    printf("%lld %lld %d %lld %lld %zu\n", (long long)first_send,
           (long long)learner_launch_count(context), fetches, (long long)last_fetch[0],
           (long long)last_fetch[1], alone - learner_context_bytes(&options));
    learner_destroy(context);
    return 0;
}
