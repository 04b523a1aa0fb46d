// Runs a bundle named `model` the way a strict caller would. Every buffer touches a page that may
// not be read, inputs are read-only, and all that the model may write starts as NaNs.
//
// usage: driver REQUEST RESULT THREADS CONTEXTS REPEATS POOL_BYTES
//
// Each context has a thread of its own and goes through the request's runs REPEATS times. The first
// results are written to RESULT, and all later ones must have the same bits.
#define _DEFAULT_SOURCE
#include "model_api.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { POISON = 0xff, MOST_RUNS = 64, MOST_CONTEXTS = 64, GUARD_BYTES = 1 << 20 };

// Both files are lists of tensors: this header, then the bytes. A request lists each run's inputs
// and then its outputs, of which only the headers are there.
typedef struct {
    int64_t type, rank, shape[MODEL_MAX_RANK];
} Header;

typedef struct {
    model_tensor *inputs, *outputs;
    model_status status;
} Run;

typedef struct {
    const model_model *model;
    model_options options;
    Run runs[MOST_RUNS];
    int run_count;
    long contexts, repeats;
    pthread_barrier_t ready;
} Job;

// A program that links allocations.c has this.
__attribute__((weak)) void watch_allocations(bool watches);

static void require(bool holds, const char *complaint) {
    if (holds)
        return;
    fprintf(stderr, "%s\n", complaint);
    _exit(1);
}

static size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t whole_pages(size_t bytes) {
    return (bytes + page_bytes() - 1) / page_bytes() * page_bytes();
}

// The memory either ends or starts at a guard, since it cannot do both.
static void *guarded_memory(size_t bytes, bool guards_end) {
    const size_t room = whole_pages(bytes);
    char *start =
        mmap(NULL, room + 2 * (size_t)GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(start != MAP_FAILED, "out of memory");
    start += GUARD_BYTES;
    require(!mprotect(start, room, PROT_READ | PROT_WRITE), "out of memory");
    memset(start, POISON, room);
    return guards_end ? start + room - bytes : start;
}

static void make_read_only(const model_tensor *tensor) {
    char *page = (char *)tensor->data - (uintptr_t)tensor->data % page_bytes();
    require(!mprotect(page, whole_pages(tensor->capacity), PROT_READ), "cannot protect an input");
}

static size_t bytes_of(const model_tensor *tensor) {
    size_t bytes = model_type_bytes(tensor->type);
    for (int axis = 0; axis < tensor->rank; axis++)
        bytes *= (size_t)tensor->shape[axis];
    return bytes;
}

static model_tensor *read_tensors(FILE *file, int count, bool are_inputs, bool guards_end) {
    model_tensor *tensors = guarded_memory((size_t)count * sizeof *tensors, true);
    for (model_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        Header header;
        require(fread(&header, sizeof header, 1, file) == 1, "the request is truncated");
        *tensor = (model_tensor){.type = (int32_t)header.type, .rank = (int32_t)header.rank};
        memcpy(tensor->shape, header.shape, sizeof header.shape);
        tensor->capacity = bytes_of(tensor);
        tensor->data = guarded_memory(tensor->capacity, guards_end);
        if (!are_inputs)
            continue;
        require(fread(tensor->data, 1, tensor->capacity, file) == tensor->capacity,
                "the request is truncated");
        make_read_only(tensor);
    }
    return tensors;
}

static void read_request(Job *job, const char *path) {
    const model_info *info = model_describe();
    FILE *file = fopen(path, "rb");
    require(file, "cannot read the request");
    for (int next; (next = getc(file)) != EOF; job->run_count++) {
        ungetc(next, file);
        require(job->run_count < MOST_RUNS, "too many runs");
        const bool guards_end = job->run_count % 3 != 1;
        Run *run = &job->runs[job->run_count];
        run->inputs = read_tensors(file, info->input_count, true, guards_end);
        run->outputs = read_tensors(file, info->output_count, false, guards_end);
    }
    fclose(file);
}

// The largest sizes of any run, as far as the model allows them.
static int64_t *largest_dims(const Job *job) {
    const model_info *info = model_describe();
    int64_t *largest = guarded_memory((size_t)info->dim_count * sizeof *largest, true);
    for (int dim = 0; dim < info->dim_count; dim++)
        largest[dim] = info->dims[dim].min;
    for (const Run *run = job->runs; run < job->runs + job->run_count; run++)
        for (int i = 0; i < info->input_count; i++)
            for (int axis = 0; axis < info->inputs[i].rank; axis++) {
                const int dim = MODEL_EXTENT_DIM(info->inputs[i].shape[axis]);
                const int64_t size = run->inputs[i].shape[axis];
                if (dim >= 0 && size > largest[dim] && size <= info->dims[dim].max)
                    largest[dim] = size;
            }
    return largest;
}

static model_context *new_context(const Job *job) {
    char message[4096] = "";
    model_options options = job->options;
    options.message = message;
    options.message_bytes = sizeof message;
    const size_t bytes = model_context_bytes(&options);
    require(bytes, message);
    options.context_memory = guarded_memory((bytes + 63) / 64 * 64, true);
    options.context_bytes = bytes - 1;
    model_context *context = NULL;
    require(model_context_create(&context, job->model, &options) == MODEL_ERROR_MEMORY && !context,
            "a short workspace was not refused");
    options.context_bytes = bytes;
    require(model_context_create(&context, job->model, &options) == MODEL_OK, message);
    return context;
}

static model_status run_watched(model_context *context, const Run *run, model_tensor *outputs) {
    if (watch_allocations)
        watch_allocations(true);
    const model_status status = model_run_tensors(context, run->inputs, outputs);
    if (watch_allocations)
        watch_allocations(false);
    return status;
}

// For each run: its status, then its message or its outputs.
static void write_first_results(Job *job, const char *path) {
    FILE *file = fopen(path, "wb");
    require(file, "cannot write the result");
    model_context *context = new_context(job);
    for (Run *run = job->runs; run < job->runs + job->run_count; run++) {
        run->status = run_watched(context, run, run->outputs);
        fprintf(file, "%d %s\n", (int)run->status, model_error(context));
        for (int i = 0; run->status == MODEL_OK && i < model_describe()->output_count; i++) {
            const model_tensor *tensor = &run->outputs[i];
            Header header = {tensor->type, tensor->rank, {0}};
            memcpy(header.shape, tensor->shape, sizeof header.shape);
            fwrite(&header, sizeof header, 1, file);
            fwrite(tensor->data, 1, bytes_of(tensor), file);
        }
    }
    model_destroy(context);
    require(!fclose(file), "cannot write the result");
}

static model_tensor *outputs_like(const Run *run) {
    const int count = model_describe()->output_count;
    model_tensor *outputs = guarded_memory((size_t)count * sizeof *outputs, true);
    for (int i = 0; i < count; i++) {
        const size_t bytes = run->outputs[i].capacity;
        outputs[i] = (model_tensor){.data = guarded_memory(bytes, true), .capacity = bytes};
    }
    return outputs;
}

// The allocator can be watched only while no other context may be starting or ending.
static void repeat_run(model_context *context, const Run *run, model_tensor *outputs,
                       bool is_alone) {
    const model_status status = is_alone ? run_watched(context, run, outputs)
                                         : model_run_tensors(context, run->inputs, outputs);
    require(status == run->status, "a repeat gave another status");
    for (int i = 0; run->status == MODEL_OK && i < model_describe()->output_count; i++) {
        const size_t bytes = bytes_of(&run->outputs[i]);
        require(bytes_of(&outputs[i]) == bytes &&
                    !memcmp(outputs[i].data, run->outputs[i].data, bytes),
                "a repeat gave other bits");
        memset(outputs[i].data, POISON, bytes);
    }
}

static long resident_bytes(void) {
    char text[256] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    require(file && fgets(text, sizeof text, file), "cannot read /proc/self/statm");
    fclose(file);
    return strtol(text + strcspn(text, " "), NULL, 10) * (long)page_bytes();
}

// Prints the resident memory after a tenth of the repeats, and after all.
static void *repeat_runs(void *argument) {
    Job *job = argument;
    model_context *context = new_context(job);
    const int run_count = job->run_count;
    model_tensor *outputs[MOST_RUNS] = {0};
    for (int i = 0; i < run_count; i++)
        outputs[i] = outputs_like(&job->runs[i]);
    pthread_barrier_wait(&job->ready);
    long early = 0;
    for (long repeat = 0; repeat < job->repeats; repeat++) {
        for (int i = 0; i < run_count; i++)
            repeat_run(context, &job->runs[i], outputs[i], job->contexts == 1);
        early = repeat == job->repeats / 10 ? resident_bytes() : early;
    }
    printf("resident %ld %ld\n", early, resident_bytes());
    model_destroy(context);
    return NULL;
}

int main(int count, char **arguments) {
    require(count == 7, "usage: driver REQUEST RESULT THREADS CONTEXTS REPEATS POOL_BYTES");
    static Job job = {.options = MODEL_OPTIONS_INIT};
    job.contexts = strtol(arguments[4], NULL, 10);
    require(job.contexts <= MOST_CONTEXTS, "too many contexts");
    job.options.threads = (int32_t)strtol(arguments[3], NULL, 10);
    job.repeats = strtol(arguments[5], NULL, 10);
    job.options.pool_bytes = strtoul(arguments[6], NULL, 10);
    read_request(&job, arguments[1]);
    job.options.max_dims = largest_dims(&job);

    static char message[16384];
    job.options.message = message;
    job.options.message_bytes = sizeof message;
    model_model *model = NULL;
    require(model_model_load(&model, &job.options) == MODEL_OK, message);
    job.model = model;
    write_first_results(&job, arguments[2]);

    pthread_t threads[MOST_CONTEXTS];
    if (job.contexts)
        pthread_barrier_init(&job.ready, NULL, (unsigned)job.contexts);
    for (long i = 0; i < job.contexts; i++)
        require(!pthread_create(&threads[i], NULL, repeat_runs, &job), "cannot start a thread");
    for (long i = 0; i < job.contexts; i++)
        pthread_join(threads[i], NULL);
    model_model_free(model);
    return 0;
}
