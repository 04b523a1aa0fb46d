#include "cli/runner.h"

#include "bundle_bench.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *environment(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

static void append_words(Strings *words, const char *text) {
    while (*(text += strspn(text, " \t"))) {
        size_t length = strcspn(text, " \t");
        PUSH(*words, format("%.*s", (int)length, text));
        text += length;
    }
}

static Strings compiler_command(void) {
    Strings command = {0};
    append_words(&command, format("%s -O2 %s", environment("CC", "cc"), environment("CFLAGS", "")));
    return command;
}

static void make_folder(void *path) {
    make_folders(path);
}

// Without a place for the cache, objects last only as long as the build's own folder.
static const char *cache_folder(const char *fallback) {
    const char *home = environment("HOME", NULL);
    const char *caches = environment("XDG_CACHE_HOME", home ? path_join(home, ".cache") : NULL);
    const char *folder = environment("DNNC_CACHE", caches ? path_join(caches, "dnnc") : fallback);
    return attempt(make_folder, (void *)folder) || access(folder, W_OK) ? fallback : folder;
}

static const char *file_text(const char *path) {
    Bytes contents = read_file(path);
    int length = (int)MIN(contents.count, 4000);
    while (length && contents.at[length - 1] == '\n')
        length--;
    return format("%.*s", length, (const char *)contents.at);
}

static void run_compiler(const Runner *runner, Strings command) {
    const char *log = path_join(runner->folder, "build.log");
    if (run_process(command, log))
        fail("the C compiler failed: %s\n%s", join(command, " "), file_text(log));
}

// Hashes a source file and, recursively, the bundle's headers that it includes.
static void hash_source(const Bundle *bundle, const char *text, uint64_t hash[2], Table *seen) {
    for (int i = 0; i < 2; i++)
        hash[i] = hash_bytes(hash[i] + (uint64_t)i, text, strlen(text));
    FOR_EACH (file, bundle->files)
        if (ends_with(file.name, ".h") && strstr(text, format("#include \"%s\"", file.name)) &&
            table_add(seen, file.name))
            hash_source(bundle, bundle_text(bundle, file.name), hash, seen);
}

static const char *object_for(const Runner *runner, const char *cache, const char *source) {
    Strings command = compiler_command();
    uint64_t hash[2] = {0};
    hash_source(runner->bundle, join(command, " "), hash, &(Table){0});
    hash_source(runner->bundle, bundle_text(runner->bundle, source), hash, &(Table){0});
    const char *cached =
        path_join(cache, format("%016" PRIx64 "%016" PRIx64 ".o", hash[0], hash[1]));
    if (path_exists(cached))
        return cached;
    const char *object = path_join(runner->folder, format("%s.o", path_stem(source)));
    append_words(&command, "-c -o");
    PUSH(command, object);
    PUSH(command, path_join(runner->folder, source));
    run_compiler(runner, command);
    write_bytes(cached, read_file(object));
    return cached;
}

Runner build_runner(const Bundle *bundle) {
    Runner runner = {bundle,
                     make_temporary_folder(path_join(environment("TMPDIR", "/tmp"), "dnnc-"))};
    runner.program = path_join(runner.folder, "bench");
    FOR_EACH (file, bundle->files)
        write_file(path_join(runner.folder, file.name), file.contents);
    const char *cache = cache_folder(runner.folder);
    Strings command = compiler_command();
    FOR_EACH (file, bundle->files)
        if (file.part == PART_OF_LIBRARY || file.part == PART_OF_BENCH)
            PUSH(command, object_for(&runner, cache, file.name));
    append_words(&command, format("%s %s -o", environment("LDFLAGS", ""),
                                  bundle->executable->target->libraries));
    PUSH(command, runner.program);
    run_compiler(&runner, command);
    return runner;
}

static void expect_fitting(const Port *port, const Tensor *given) {
    const Tensor *declared = port->tensor;
    bool fits = given->type == declared->type && given->shape.rank == declared->shape.rank;
    for (int axis = 0; fits && axis < declared->shape.rank; axis++)
        fits = !is_constant(declared->shape.at[axis]) ||
               declared->shape.at[axis] == given->shape.at[axis];
    if (!fits)
        fail("input '%s' must be %s%s, but is %s%s", port->name, type_name(declared->type),
             dims_text(declared->shape), type_name(given->type), dims_text(given->shape));
}

static Strings driver_command(const Runner *runner, Tensor **inputs, Strings flags) {
    Pieces pieces = {0};
    FOR_EACH (port, runner->bundle->executable->graph->inputs) {
        const Tensor *tensor = inputs[port_index];
        if (!tensor)
            continue;
        expect_fitting(&port, tensor);
        BenchTensorHeader *header = NEW(BenchTensorHeader);
        *header = (BenchTensorHeader){port_index, tensor->type, tensor->shape.rank, {0}};
        for (int axis = 0; axis < tensor->shape.rank; axis++)
            header->shape[axis] = tensor->shape.at[axis]->lo;
        PUSH(pieces, (Bytes){(const uint8_t *)header, sizeof *header});
        PUSH(pieces, (Bytes){tensor->data, (size_t)tensor_bytes(tensor)->lo});
    }
    Strings command = {0};
    PUSH(command, runner->program);
    PUSH(command, "--weights");
    PUSH(command, path_join(runner->folder, format("%s.weights", runner->bundle->name)));
    if (pieces.count) {
        PUSH(command, "--inputs");
        PUSH(command, path_join(runner->folder, "inputs"));
        write_file(LAST(command), pieces);
    }
    FOR_EACH (flag, flags)
        PUSH(command, flag);
    return command;
}

static void expect_success(int status, const char *log) {
    enum { SIGNALLED = 128 };
    if (status > SIGNALLED)
        fail_as(FAILURE_BUG, "the generated program was stopped by a signal: %s\n%s",
                strsignal(status - SIGNALLED), log);
    if (status)
        fail("the run failed%s%s", *log ? ": " : "", log);
}

static Tensor **read_outputs(const Runner *runner, const char *path) {
    Bytes file = read_file(path);
    int count = runner->bundle->executable->graph->outputs.count;
    Tensor **outputs = NEW_ARRAY(Tensor *, count);
    size_t done = 0;
    for (int i = 0; i < count; i++) {
        BenchTensorHeader header;
        ASSERT(sizeof header <= file.count - done);
        memcpy(&header, file.at + done, sizeof header);
        done += sizeof header;
        Dims shape = {0};
        while (shape.rank < header.rank)
            dims_push(&shape, integer(header.shape[shape.rank]));
        outputs[i] = literal(type_from_number(header.type), shape, NULL);
        size_t bytes = (size_t)tensor_bytes(outputs[i])->lo;
        ASSERT(bytes <= file.count - done);
        outputs[i]->data = memcpy(allocate(bytes, 1), file.at + done, bytes);
        done += bytes;
    }
    return outputs;
}

Tensor **run_once(const Runner *runner, Tensor **inputs, Strings flags) {
    Strings command = driver_command(runner, inputs, flags);
    append_words(&command, "--runs 0 --outputs");
    PUSH(command, path_join(runner->folder, "outputs"));
    const char *log_path = path_join(runner->folder, "run.log");
    int status = run_process(command, log_path);
    const char *log = file_text(log_path);
    expect_success(status, log);
    if (*log)
        fprintf(stderr, "%s\n", as_terminal_text(log));
    return read_outputs(runner, LAST(command));
}

void run_timed(const Runner *runner, Tensor **inputs, Strings flags) {
    expect_success(run_process(driver_command(runner, inputs, flags), NULL), "");
}
