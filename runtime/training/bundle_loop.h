// The parts of the training program, which `dnnc train` builds and runs, and `make train` builds.
#ifndef BUNDLE_LOOP_H
#define BUNDLE_LOOP_H

#include "runtime/core/bundle_training.h"
#include "runtime/training/bundle_npy.h"

#include <stdbool.h>

// ---- The command line

typedef struct {
    bundle_options context;
    bundle_settings settings;
    const char **input_paths; // for each port; the labels are last
    int64_t batch, micro_batch, epochs, steps, checkpoint_steps; // 0 if they are not given
    int64_t max_memory;
    double validation;
    bool keeps_order, uses_cosine, is_quiet;
    const char *checkpoint_path, *result_path;
    int64_t parent; // the process without which there is no point in going on, or 0
} LoopOptions;

LoopOptions loop_parse_arguments(char **arguments);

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

// Maps the files, and checks them against the model and each other.
Examples loop_open_examples(const char *const *paths);
void loop_close_examples(Examples *examples);

// Makes room for batches of this size, and gives the dimensions that those have.
void loop_reserve_batch(Examples *examples, int64_t count, int64_t *dims);
const bundle_tensor *loop_gather_batch(Examples *examples, const int64_t *positions, int64_t count);

// Of the shapes, and a sample of the contents.
uint64_t loop_fingerprint(const Examples *examples);

#endif
