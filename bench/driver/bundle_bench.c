// Runs and times the model through its generic interface. `dnnc run`, `verify` and `bench` build
// this very file, and `make bench` builds it where the bundle is deployed.
#include "bench/driver/bundle_bench.h"

#ifdef BUNDLE_IS_SPLIT
#include "runtime/split/bundle_split_job.h"
#endif

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "options:\n"
    "  --threads N        by default, all\n"
    "  --flush-subnormals compute with zero for subnormal floats\n"
    "  --runs N           timed runs; by default, as many as fit in two seconds; 0 only runs once\n"
    "  --dim NAME=N       the size of a dimension that no input file decides; by default 1\n"
    "  --device DEVICE    for OpenCL: gpu, cpu, a number or part of a name\n"
    "  --schedules SET    an instruction set, or for OpenCL gpu, small, direct or cpu\n"
    "  --devices          only list the OpenCL devices\n"
    "  --weights FILE     where the weights file is\n"
    "  --skip-weights-check  do not read that file through to check it\n"
    "  --max-memory BYTES the most to give the pool and each output\n"
    "  --stall-limit SECONDS  the longest that a split model waits for another process\n"
    "  --inputs FILE      tensors to use instead of seeded ones\n"
    "  --outputs FILE     where to write the results\n"
    "  --profile          also time each kernel\n"
    "  --json             print one JSON object\n";

typedef struct {
    bundle_options options;
    long long runs, max_memory;
    double stall_seconds; // 0 for the default
    const char *inputs_path, *outputs_path;
    bool profiles, prints_json, lists_devices;
    const bundle_info *info;
    int64_t *dims; // of the inputs; then, with room for the state to grow, of the context
    bundle_tensor *inputs, *outputs;
    bundle_context *context;
} Bench;

void bench_stop(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(status);
}

void *bench_allocate(size_t bytes) {
    void *memory = bundle_os_allocate(bytes);
    if (!memory)
        bench_stop(1, "out of memory: could not get %zu bytes", bytes);
    return memset(memory, 0, bytes);
}

static long long parse_count(const char *text) {
    char *rest;
    const long long count = strtoll(text, &rest, 10);
    if (rest == text || *rest || count < 0)
        bench_stop(2, "'%s' is not a count", text);
    return count;
}

static void parse_dim(Bench *bench, const char *text) {
    const char *equals = strrchr(text, '=');
    for (int i = 0; equals && i < bench->info->dim_count; i++) {
        const char *name = bench->info->dims[i].name;
        if (strlen(name) == (size_t)(equals - text) && !strncmp(name, text, strlen(name))) {
            bench->dims[i] = parse_count(equals + 1);
            return;
        }
    }
    bench_stop(2, "'%s' does not name a dimension and its size", text);
}

static void parse_value(Bench *bench, const char *flag, const char *value) {
    if (!strcmp(flag, "--threads"))
        bench->options.threads = (int32_t)fmin((double)parse_count(value), INT32_MAX);
    else if (!strcmp(flag, "--runs"))
        bench->runs = parse_count(value);
    else if (!strcmp(flag, "--max-memory"))
        bench->max_memory = parse_count(value);
    else if (!strcmp(flag, "--stall-limit"))
        bench->stall_seconds = strtod(value, NULL);
    else if (!strcmp(flag, "--dim"))
        parse_dim(bench, value);
    else if (!strcmp(flag, "--device"))
        bench->options.device = value;
    else if (!strcmp(flag, "--schedules"))
        bench->options.schedules = value;
    else if (!strcmp(flag, "--weights"))
        bench->options.weights_path = value;
    else if (!strcmp(flag, "--inputs"))
        bench->inputs_path = value;
    else if (!strcmp(flag, "--outputs"))
        bench->outputs_path = value;
    else
        bench_stop(2, "unknown option '%s'\n%s", flag, usage);
}

static void parse_arguments(Bench *bench, char **arguments) {
    for (; *arguments; arguments++) {
        if (!strcmp(*arguments, "--profile")) {
            bench->profiles = true;
        } else if (!strcmp(*arguments, "--json")) {
            bench->prints_json = true;
        } else if (!strcmp(*arguments, "--devices")) {
            bench->lists_devices = true;
        } else if (!strcmp(*arguments, "--flush-subnormals")) {
            bench->options.flush_subnormals = true;
        } else if (!strcmp(*arguments, "--skip-weights-check")) {
            bench->options.skip_weights_check = true;
        } else if (arguments[1]) {
            parse_value(bench, arguments[0], arguments[1]);
            arguments++;
        } else {
            bench_stop(2, "'%s' is unknown or needs a value\n%s", *arguments, usage);
        }
    }
}

static void create_context(Bench *bench) {
    static char message[16384];
    bench->options.message = message;
    bench->options.message_bytes = sizeof message;
    bench->options.max_dims = bench->dims;
    bundle_destroy(bench->context);
    if (BUNDLE_FREESTANDING) {
        // The pool may have to outgrow the static memory.
        bundle_os_free(bench->options.context_memory);
        bench->options.context_bytes = bundle_context_bytes(&bench->options);
        bench->options.context_memory = bench_allocate(bench->options.context_bytes);
        bench->options.read_clock = bundle_os_seconds;
    }
    if (bundle_create(&bench->context, &bench->options) != BUNDLE_OK)
        bench_stop(1, "%s", message);
    bench_load_state(bench->context, bench->inputs + bench->info->input_count);
}

static bool grow_output(const Bench *bench, bundle_tensor *output, double bytes) {
    if (bytes <= (double)output->capacity || bytes > (double)bench->max_memory)
        return false;
    bundle_os_free(output->data);
    output->capacity = (size_t)bytes;
    output->data = bench_allocate(output->capacity);
    return true;
}

// If this fails, so does the run, which then tells why.
static void foresee_outputs(Bench *bench) {
    enum { MOST_SPARE_BYTES = 1 << 20 };
    const int count = bench->info->output_count;
    bundle_shape *shapes = bench_allocate((size_t)count * sizeof *shapes);
    const bundle_status status = bundle_infer_shapes_tensors(bench->context, bench->inputs, shapes);
    for (int i = 0; status == BUNDLE_OK && i < count; i++) {
        const double bytes =
            (double)shapes[i].elements * (double)bundle_type_bytes(bench->info->outputs[i].type);
        grow_output(bench, &bench->outputs[i],
                    shapes[i].kind == BUNDLE_SHAPE_EXACT ? bytes : fmin(bytes, MOST_SPARE_BYTES));
    }
    bundle_os_free(shapes);
}

static bool grow_outputs(Bench *bench) {
    bool grew = false;
    for (int i = 0; i < bench->info->output_count; i++)
        grew |= grow_output(bench, &bench->outputs[i], bench_tensor_bytes(&bench->outputs[i]));
    return grew;
}

static bool grow_pool(Bench *bench) {
    const size_t wanted = bundle_pool_bytes_wanted(bench->context);
    const size_t most = (size_t)fmin((double)bench->max_memory, (double)(SIZE_MAX / 2));
    if (wanted > most)
        return false;
    bench->options.pool_bytes = wanted < most / 2 ? 2 * wanted : most;
    create_context(bench);
    return true;
}

// The first run also learns how much memory the pool needs, and the outputs that data decide.
static void run_model(Bench *bench) {
    for (;;) {
        const bundle_status status = bench_run(bench->context, bench->inputs, bench->outputs);
        if (status == BUNDLE_OK)
            return;
        if (status == BUNDLE_ERROR_FULL && bench_make_room(bench->dims, false)) {
            create_context(bench);
            continue;
        }
        const bool lacks_memory = status == BUNDLE_ERROR_CAPACITY || status == BUNDLE_ERROR_POOL;
        if (lacks_memory && (status == BUNDLE_ERROR_POOL ? grow_pool(bench) : grow_outputs(bench)))
            continue;
        bench_stop(1, "%s%s", bundle_error(bench->context),
                   lacks_memory         ? "; raise --max-memory"
                   : bench->inputs_path ? ""
                                        : "\nThe inputs were seeded; give real ones with --data, "
                                          "or other sizes with --dim");
    }
}

static double seconds_of_run(Bench *bench) {
    bench_rewind_state(bench->context, bench->inputs + bench->info->input_count);
    const double start = bundle_os_seconds();
    run_model(bench);
    return bundle_os_seconds() - start;
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void time_runs(Bench *bench, BenchReport *report) {
    const double warm_until = bundle_os_seconds() + 0.2;
    double last;
    do {
        last = seconds_of_run(bench);
    } while (bundle_os_seconds() < warm_until);
    report->runs = bench->runs > 0 ? bench->runs : (long long)fmin(fmax(2 / last, 5), 100000);
    double *times = bench_allocate((size_t)fmin((double)report->runs, 1e15) * sizeof *times);
    for (long long i = 0; i < report->runs; i++)
        times[i] = 1e3 * seconds_of_run(bench);
    qsort(times, (size_t)report->runs, sizeof *times, compare_times);
    report->min_ms = times[0];
    report->median_ms = (times[(report->runs - 1) / 2] + times[report->runs / 2]) / 2;
    report->p99_ms = times[(99 * report->runs + 99) / 100 - 1];
    bundle_os_free(times);
}

// Each step's time is its median, which a busy machine disturbs less than its mean.
static void profile_runs(Bench *bench, BenchReport *report) {
    const size_t runs = (size_t)fmin((double)report->runs, 1000);
    size_t steps = 0;
    while (bundle_get_step((int)steps))
        steps++;
    double *by_run = bench_allocate(runs * steps * sizeof *by_run);
    double *of_step = bench_allocate(runs * sizeof *of_step);
    for (size_t run = 0; run < runs; run++) {
        bundle_profile(bench->context, by_run + run * steps);
        seconds_of_run(bench);
    }
    bundle_profile(bench->context, NULL);
    report->step_seconds = bench_allocate(steps * sizeof *report->step_seconds);
    for (size_t step = 0; step < steps; step++) {
        for (size_t run = 0; run < runs; run++)
            of_step[run] = by_run[run * steps + step];
        qsort(of_step, runs, sizeof *of_step, compare_times);
        report->step_seconds[step] = of_step[runs / 2];
    }
    bundle_os_free(of_step);
    bundle_os_free(by_run);
    if (!strcmp(bench->info->target, "cpu"))
        report->peak_gflops = bench_peak_gflops() * report->threads;
}

int main(int count, char **arguments) {
    (void)count;
    const double start = bundle_os_seconds();
    const bundle_info *info = bundle_describe();
    Bench bench = {
        .options = BUNDLE_OPTIONS_INIT, .runs = -1, .max_memory = 4LL << 30, .info = info};
    bench.dims = bench_allocate((size_t)info->dim_count * sizeof *bench.dims);
    const int input_count = info->input_count + info->state_count;
    const int output_count = info->output_count + info->state_count;
    bench.inputs = bench_allocate((size_t)input_count * sizeof *bench.inputs);
    bench.outputs = bench_allocate((size_t)output_count * sizeof *bench.outputs);
    for (int i = 0; i < info->dim_count; i++)
        bench.dims[i] = info->dims[i].min > 1 ? info->dims[i].min : 1;
    bench_empty_caches(bench.dims);
    parse_arguments(&bench, bundle_os_arguments(arguments) + 1);
#ifdef BUNDLE_IS_SPLIT
    bench.options.transport = join_split_job(bench.stall_seconds);
#endif
    if (bench.lists_devices && !bench_print_devices(bench.prints_json))
        bench_stop(1, "this bundle finds no OpenCL device");
    if (bench.lists_devices)
        exit(!bench_flush_output());
    if (bench.inputs_path)
        bench_read_inputs(bench.inputs_path, bench.inputs, bench.dims);
    bench_seed_inputs(bench.inputs, bench.dims);
    bench_make_room(bench.dims, true);

    create_context(&bench);
    foresee_outputs(&bench);
    run_model(&bench);
    BenchReport report = {.first_result_ms = 1e3 * (bundle_os_seconds() - start),
                          .threads = bundle_thread_count(bench.context),
                          .context_bytes = bundle_context_bytes(&bench.options)};
    if (bench.outputs_path) {
        bench_save_state(bench.context, bench.outputs + info->output_count);
        bench_write_outputs(bench.outputs_path, bench.outputs);
    }
    if (bench.runs) {
        time_runs(&bench, &report);
        if (bench.profiles)
            profile_runs(&bench, &report);
        report.context = bench.context;
        (bench.prints_json ? bench_print_json : bench_print_text)(&report);
    }

    bundle_destroy(bench.context);
    bundle_os_free(bench.options.context_memory);
    for (int i = 0; i < input_count; i++)
        bundle_os_free(bench.inputs[i].data);
    for (int i = 0; i < output_count; i++)
        bundle_os_free(bench.outputs[i].data);
    bundle_os_free(report.step_seconds);
    bundle_os_free(bench.inputs);
    bundle_os_free(bench.outputs);
    bundle_os_free(bench.dims);
    return !bench_flush_output();
}
