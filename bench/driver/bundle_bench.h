// The parts of the bench driver.
#ifndef BUNDLE_BENCH_H
#define BUNDLE_BENCH_H

#include "runtime/core/bundle_api.h"
#include "runtime/core/bundle_config.h"
#include "runtime/os/bundle_os.h"

#include <stdbool.h>
#include <stdio.h>

#ifdef __GNUC__
__attribute__((noreturn))
#endif
void bench_stop(int status, const char *format, ...);

// Zeroed, and aligned as a careful caller would. It is freed with bundle_os_free.
void *bench_allocate(size_t bytes);

// What is timed: a run, or in a bundle that trains, a step.
#ifdef BUNDLE_TRAINS
bundle_status bench_run(bundle_context *context, const bundle_tensor *inputs,
                        bundle_tensor *outputs);
#else
#define bench_run bundle_run_tensors
#endif

// A file of tensors is private to dnnc and this driver: for each, this header and then its bytes.
typedef struct {
    int64_t port, type, rank, shape[BUNDLE_MAX_RANK];
} BenchTensorHeader;

double bench_tensor_bytes(const bundle_tensor *tensor); // 0 while its shape is unknown

// The driver's lists of inputs and of outputs go on with one tensor for each state.
const bundle_port *bench_port(int position);

// Also sets the dimensions that those inputs decide.
void bench_read_inputs(const char *path, bundle_tensor *inputs, int64_t *dims);

// Fills the inputs that have no data yet: floats are normal, strings random, and all else 1.
void bench_seed_inputs(bundle_tensor *inputs, const int64_t *dims);
void bench_write_outputs(const char *path, const bundle_tensor *outputs);

void bench_empty_caches(int64_t *dims);
bool bench_has_state(const bundle_tensor *states,
                     const int64_t *dims); // other than a new context's
bool bench_make_room(int64_t *largest,
                     bool only_caches); // for the state; false if bounds forbid it
void bench_load_state(bundle_context *context, const bundle_tensor *states);
void bench_rewind_state(bundle_context *context, const bundle_tensor *states);
void bench_save_state(bundle_context *context, bundle_tensor *states);

typedef struct {
    long long runs;
    int threads;
    const bundle_context *context;
    double median_ms, p99_ms, min_ms, first_result_ms;
    size_t context_bytes;
    double *step_seconds; // in one run; NULL without --profile
    double peak_gflops;   // 0 if it is not known
} BenchReport;

// Of one core, in float32 multiply-adds on the bundle's vectors.
double bench_peak_gflops(void);

void bench_print_name(FILE *file, const char *name); // without what a terminal would obey
bool bench_flush_output(void); // false, with a message, if any of it could not be written
void bench_print_json_string(const char *text);
int bench_print_devices(bool as_json); // returns how many there are
void bench_print_text(const BenchReport *report);
void bench_print_json(const BenchReport *report);

#endif
