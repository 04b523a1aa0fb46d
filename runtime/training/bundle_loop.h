// The parts of the training program, which `dnnc train` builds and runs, and `make train` builds.
#ifndef BUNDLE_LOOP_H
#define BUNDLE_LOOP_H

#include "runtime/training/bundle_npy.h"
#include "runtime/training/bundle_shards.h"

#include <stdbool.h>

// The processes, of which there may be only one.
extern bundle_transport *loop_job;

// ---- The command line

typedef struct {
    bundle_options context;
    bundle_settings settings;
    const char **input_paths; // for each port; the labels are last
    int64_t batch, micro_batch, epochs, steps, checkpoint_steps; // 0 if they are not given
    int64_t max_memory;
    double validation;
    bool keeps_order, uses_cosine, is_quiet, shows_time;
    enum { SYNC_STEP, SYNC_AVERAGE, SYNC_SERVER } sync;
    int64_t processes, shards, average_steps; // 0 if they are not given
    const char *checkpoint_path, *result_path;
    int64_t parent; // the process without which there is no point in going on, or 0
} LoopOptions;

LoopOptions loop_parse_arguments(char **arguments);

// Ends every process of the job.
#if defined(__GNUC__) && !defined(_WIN32)
__attribute__((format(printf, 2, 3)))
#endif
__attribute__((noreturn)) void
loop_stop(int status, const char *format, ...);
void *loop_allocate(size_t count, size_t size); // zeroed

// Replaces the line that the last call wrote, if standard error is a terminal.
void loop_show_progress(const char *line);

// ---- The examples

typedef struct {
    int port_count;
    const char *const *paths;
    NpyArray *files;      // mapped
    bundle_tensor *batch; // as the ports take it
    int64_t count;
    int64_t fixed_batch; // the only number of examples that the model takes, or 0
    bool has_batch_axis; // or else each example is a whole input
} Examples;

// Maps the files, and checks them against the model and each other. Each process checks the values
// of its share of the examples.
Examples loop_open_examples(const char *const *paths);
void loop_close_examples(Examples *examples);

// Makes room for batches of this size, and gives the dimensions that those have.
void loop_reserve_batch(Examples *examples, int64_t count, int64_t *dims);
const bundle_tensor *loop_gather_batch(Examples *examples, const int64_t *positions, int64_t count);

// Of the shapes, and a sample of the contents.
uint64_t loop_fingerprint(const Examples *examples);

// ---- The loop

enum { MOST_NOTES = 16, NOTE_BYTES = 32 };

typedef struct {
    LoopOptions options;
    Examples examples;
    bundle_context *context;
    int64_t *dims;

    int64_t *split; // the examples that train, and then those that are held out
    int64_t *order; // the former, as the current epoch takes them
    int64_t training_count, held_count;
    int64_t used_count; // of each epoch's examples, since a fixed batch may leave some over
    int64_t batch, micro_batch, unit, steps_per_epoch, steps;
    int64_t first_example; // in `order`, of the current batch

    int64_t shards;       // of the held-out examples, and of each batch unless there is a server
    int64_t saved_shards; // those of the checkpoint to resume from, or 0 if there is none

    bundle_extras extras;
    bundle_note notes[MOST_NOTES];
    char note_values[MOST_NOTES][NOTE_BYTES];
    double start, next_save, next_report;
} Loop;

// These stop unless the status, of the context's or of the transport's, is BUNDLE_OK.
void loop_expect(const bundle_context *context, bundle_status status);
void loop_expect_arrival(bundle_status status);

// Saves the checkpoint first if all processes are here, with the same parameters.
__attribute__((noreturn)) void loop_give_up(Loop *loop, int64_t step, bundle_status status,
                                            bool is_in_all);

void loop_share_out(Loop *loop); // the shards and the threads
void loop_expect_agreement(const Loop *loop);
bundle_context *loop_create_context(const Loop *loop);

bundle_batch loop_batch_of(Loop *loop, int64_t step);

// The gradient of some of a step's examples, in this process alone. With `update`, it is applied.
bundle_status loop_compute(Loop *loop, int64_t step, int64_t first, int64_t stop,
                           bundle_result *update);
void loop_record(Loop *loop, int64_t step, const bundle_result *result);
void loop_validate(Loop *loop, int64_t step);

// The ways to synchronise. Each takes steps from `first`, at most up to `limit`, and returns the
// next one. All processes then have the same parameters, and process 0 has the steps' history.
int64_t loop_step_together(Loop *loop, int64_t first, int64_t limit);
int64_t loop_step_and_average(Loop *loop, int64_t first, int64_t limit);
int64_t loop_step_with_server(Loop *loop, int64_t first, int64_t limit);

#endif
