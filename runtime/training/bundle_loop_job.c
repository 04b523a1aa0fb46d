// What the processes of a job settle before the first step.
#include "runtime/core/bundle_runtime.h"
#include "runtime/os/bundle_os.h"
#include "runtime/training/bundle_checkpoint.h"
#include "runtime/training/bundle_loop.h"

#include <errno.h>

bundle_transport *loop_job;

void loop_expect_arrival(bundle_status status) {
    if (status != BUNDLE_OK)
        loop_stop(1, "%s", loop_job->error);
}

static int64_t read_saved_shards(const char *path) {
    size_t bytes = 0;
    const char *contents = bundle_os_map(path, &bytes);
    if (!contents)
        loop_stop(1, "cannot read '%s': %s", path, strerror(errno));
    const int64_t shards = checkpoint_shards(contents, bytes);
    bundle_os_unmap(contents, bytes);
    return shards;
}

void loop_share_out(Loop *loop) {
    LoopOptions *options = &loop->options;
    const int processes = loop_job->process_count;
    if (options->processes && options->processes != processes)
        loop_stop(1,
                  "the job should have %lld processes, but has %d; the program must be built and "
                  "started by the same MPI",
                  (long long)options->processes, processes);
    if (options->sync != SYNC_STEP && (processes == 1 || options->shards))
        loop_stop(2, "that --sync needs at least two processes, and takes no --shards");
    if (options->shards && options->shards < processes)
        loop_stop(2, "each process needs a shard, so --shards must be at least %d", processes);
    if (!loop_job->rank && options->checkpoint_path && bundle_os_exists(options->checkpoint_path))
        loop->saved_shards = read_saved_shards(options->checkpoint_path);
    loop_expect_arrival(bundle_broadcast(loop_job, &loop->saved_shards, sizeof loop->saved_shards));
    loop->shards = options->sync == SYNC_STEP
                       ? shards_of_run(options->shards, loop->saved_shards, processes)
                       : processes;
    if (!options->context.threads && loop_job->sharing_count > 1) {
        const int share = bundle_target_threads(0) / loop_job->sharing_count;
        options->context.threads = share ? share : 1;
    }
}

// Parameters travel as they lie in memory, which may differ between two builds of one model.
static uint64_t build_fingerprint(void) {
    const bundle_training_info *info = bundle_describe_training();
    uint64_t hash = bundle_compiled.fingerprint;
    for (const bundle_parameter *it = info->parameters;
         it < info->parameters + info->parameter_count; it++)
        hash = 3 * hash + (uint64_t)it->offset +
               checksum_of_floats(it->order, sizeof it->order / sizeof(float));
    return hash;
}

// Paths, threads and devices may differ.
void loop_expect_agreement(const Loop *loop) {
    const bundle_training_info *info = bundle_describe_training();
    const LoopOptions *options = &loop->options;
    char text[2048];
    int length = snprintf(
        text, sizeof text,
        "model %016llx\n--loss %s\n--optimizer %s\nbuild %016llx\n--sync %s%.0lld\n"
        "--checkpoint %s\n--checkpoint-every %lld\n--result %s\n--max-memory %lld\n",
        (unsigned long long)info->fingerprint, info->loss, info->optimizer,
        (unsigned long long)build_fingerprint(),
        (const char *[]){"step", "average:", "server"}[options->sync],
        (long long)options->average_steps, options->checkpoint_path ? "given" : "not given",
        (long long)options->checkpoint_steps, options->result_path ? "given" : "not given",
        (long long)options->max_memory);
    for (int i = 0; i < loop->extras.note_count; i++)
        length += snprintf(text + length, sizeof text - (size_t)length, "%s %s\n",
                           loop->notes[i].key, loop->notes[i].value);
    snprintf(text + length, sizeof text - (size_t)length, "%lld steps\n", (long long)loop->steps);
    loop_expect_arrival(bundle_expect_agreement(loop_job, text));
}
