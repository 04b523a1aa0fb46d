#include "compiler/tools/run/runner.h"

#include "bench/driver/bundle_bench.h"
#include "compiler/support/terminal.h"
#include "compiler/tools/run/launcher.h"
#include "compiler/tools/run/object_cache.h"
#include "compiler/tools/run/parallel.h"
#include "targets/bundle/kernels.h"
#include "targets/bundle/web.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef enum { PRODUCT_PROGRAM, PRODUCT_MPI_PROGRAM, PRODUCT_SHARED_LIBRARY } Product;

static void append_words(Strings *words, const char *text) {
    Strings added = split(text, " \t");
    FOR_EACH (word, added)
        PUSH(*words, word);
}

// Quotes work as they do in Make's commands. A value that as a whole names a program is one word.
static void append_variable(Strings *words, const char *name, const char *fallback) {
    const char *value = environment(name, fallback);
    if (strchr(value, '/') && !access(value, X_OK) && !is_folder(value)) {
        PUSH(*words, value);
        return;
    }
    Strings added = {0};
    if (!split_shell_words(value, &added))
        fail("$%s has a quote that is not closed: %s", name, value);
    if (!added.count)
        append_words(words, fallback);
    FOR_EACH (word, added)
        PUSH(*words, word);
}

static Strings compiler_command(const Target *target, Product product) {
    Strings command = {0};
    append_variable(&command, "CC", target->compiler ? target->compiler : "cc");
    append_words(&command, target->compiler_flags ? target->compiler_flags : "");
    append_words(&command, product == PRODUCT_SHARED_LIBRARY ? "-O2 -fPIC" : "-O2");
    append_variable(&command, "CPPFLAGS", "");
    append_variable(&command, "CFLAGS", "");
    return command;
}

// What tells one build of a program from another, if `name` is that of a program.
static const char *program_identity(const char *name) {
    const char *folders = strchr(name, '/') ? "" : environment("PATH", "/bin:/usr/bin");
    do {
        int length = (int)strcspn(folders, ":");
        const char *path = length ? format("%.*s/%s", length, folders, name) : name;
        struct stat status;
        if (!access(path, X_OK) && !stat(path, &status) && S_ISREG(status.st_mode))
            return format("%jd %jd", (intmax_t)status.st_size, (intmax_t)status.st_mtime);
        folders += length;
    } while (*folders++);
    return "";
}

Strings mpi_tool(const char *variable, const char *usual) {
    Strings command = {0};
    append_variable(&command, variable, usual);
    if (!*program_identity(command.at[0]))
        fail("several processes need MPI, but there is no program '%s'; install Open MPI or MPICH, "
             "or set $%s",
             command.at[0], variable);
    return command;
}

static ObjectKey compiler_key(const Target *target, Product product) {
    ObjectKey key = {0};
    Strings command = compiler_command(target, product);
    FOR_EACH (word, command)
        add_to_key(&key, format("%s %s", word, *word == '-' ? "" : program_identity(word)));
    return key;
}

static const char *file_text(const char *path) {
    Bytes contents = read_file(path);
    int length = (int)MIN(contents.count, 4000);
    while (length && contents.at[length - 1] == '\n')
        length--;
    return format("%.*s", length, (const char *)contents.at);
}

static void expect_built(int status, Strings command, const char *log) {
    if (status)
        fail("the C compiler failed: %s\n%s", join(command, " "), file_text(log));
}

// Hashes a source file and, recursively, the bundle's headers that it includes.
static void hash_source(const Bundle *bundle, const char *text, ObjectKey *key, Table *seen) {
    add_to_key(key, text);
    FOR_EACH (file, bundle->files)
        if (ends_with(file.name, ".h") && strstr(text, format("#include \"%s\"", file.name)) &&
            table_add(seen, file.name))
            hash_source(bundle, bundle_text(bundle, file.name), key, seen);
}

typedef struct {
    ObjectKey key;
    const char *path;
} Object;

static Process compilation_of(const Runner *runner, Product product, const char *source,
                              const char *object) {
    Strings command = compiler_command(runner->bundle->executable->target, product);
    append_words(&command, format("%s -c -o", separate_kernels_flag(runner->bundle)));
    PUSH(command, object);
    PUSH(command, path_join(runner->folder, source));
    return (Process){format("building %s", source), command, format("%s.log", object)};
}

static bool is_built_for(Product product, Part part) {
    return part == PART_OF_LIBRARY ||
           (part == PART_OF_BENCH && product != PRODUCT_SHARED_LIBRARY) ||
           (part == PART_OF_ONE_PROCESS && product == PRODUCT_PROGRAM);
}

// Appends the paths of the program's objects, and compiles those that the cache lacks.
static void build_objects(const Runner *runner, Product product, Strings *objects) {
    const Bundle *bundle = runner->bundle;
    ObjectKey compiler = compiler_key(bundle->executable->target, product);
    Processes compilations = {0};
    LIST(Object) missing = {0};
    FOR_EACH (file, bundle->files) {
        if (!is_built_for(product, file.part))
            continue;
        ObjectKey key = compiler;
        hash_source(bundle, bundle_text(bundle, file.name), &key, &(Table){0});
        const char *path = path_join(runner->folder, format("%s.o", path_stem(file.name)));
        PUSH(*objects, path);
        if (fetch_object(key, path))
            continue;
        PUSH(compilations, compilation_of(runner, product, file.name, path));
        PUSH(missing, (Object){key, path});
    }
    run_in_parallel(compilations);
    FOR_EACH (compilation, compilations) {
        expect_built(compilation.status, compilation.command, compilation.log_path);
        store_object(missing.at[compilation_index].key, missing.at[compilation_index].path);
    }
}

// The MPI file is compiled as the program is linked: the cache could not tell which MPI it was for.
static Strings mpi_link_command(const Runner *runner) {
    Strings command = mpi_tool("MPICC", "mpicc");
    PUSH(command, "-O2");
    PUSH(command, mpi_flag(runner->bundle));
    append_variable(&command, "CFLAGS", "");
    FOR_EACH (file, runner->bundle->files)
        if (file.part == PART_OF_MPI)
            PUSH(command, path_join(runner->folder, file.name));
    return command;
}

// A program that runs in an emulator is for another system, which has a loader of its own.
static void append_libraries(Strings *command, const Target *target) {
    const char *loader =
        environment("DNNC_EMULATOR", NULL) ? NULL : environment("DNNC_OPENCL_LOADER", NULL);
    Strings libraries = split(target->libraries, " ");
    FOR_EACH (library, libraries) {
        bool is_replaced = loader && same_text(library, "-lOpenCL");
        PUSH(*command, is_replaced ? loader : library);
        if (is_replaced)
            PUSH(*command, format("-Wl,-rpath,%s", path_folder(loader)));
    }
}

static Runner build_program(const Bundle *bundle, Product product) {
    bool is_library = product == PRODUCT_SHARED_LIBRARY;
    Runner runner = {bundle,
                     make_temporary_folder(path_join(environment("TMPDIR", "/tmp"), "dnnc-"))};
    runner.program =
        path_join(runner.folder, is_library ? format("lib%s.so", bundle->name) : "bench");
    FOR_EACH (file, bundle->files)
        if (!is_library || !ends_with(file.name, ".weights"))
            write_file(path_join(runner.folder, file.name), file.contents);
    Strings command = product == PRODUCT_MPI_PROGRAM
                          ? mpi_link_command(&runner)
                          : compiler_command(bundle->executable->target, product);
    build_objects(&runner, product, &command);
    append_variable(&command, "LDFLAGS", "");
    append_libraries(&command, bundle->executable->target);
    append_words(&command, is_library ? "-shared -o" : "-o");
    PUSH(command, runner.program);
    const char *log = path_join(runner.folder, "link.log");
    expect_built(run_process(command, log), command, log);
    if (!path_exists(runner.program)) // a compiler for Windows adds to the name
        runner.program = format("%s.exe", runner.program);
    return runner;
}

Runner build_runner(const Bundle *bundle) {
    return build_program(bundle, PRODUCT_PROGRAM);
}

Runner build_mpi_runner(const Bundle *bundle) {
    return build_program(bundle, PRODUCT_MPI_PROGRAM);
}

const Bundle *with_shared_library(const Bundle *bundle) {
    const char *path = build_program(bundle, PRODUCT_SHARED_LIBRARY).program;
    BundleFile library = {path_name(path), .part = PART_OF_NONE};
    PUSH(library.contents, read_file(path));
    Bundle *larger = NEW(Bundle);
    *larger = *bundle;
    PUSH(larger->files, library);
    return larger;
}

// The driver numbers the ports that a run takes, and then the states.
static int driver_position(const Graph *graph, bool is_output, int port) {
    Ports ports = is_output ? graph->outputs : graph->inputs;
    FOR_EACH (state, graph->states)
        if ((is_output ? state.output : state.input) == port)
            return ports.count - graph->states.count + state_index;
    return graph->states.count ? passed_ports((Ports){ports.at, port}).count : port;
}

Strings program_command(const Runner *runner) {
    Strings command = {0};
    FOR_EACH (word, runner->launcher)
        PUSH(command, word);
    append_variable(&command, "DNNC_EMULATOR", "");
    if (!command.count && runner->bundle->executable->target->is_webassembly) {
        PUSH(command, "node");
        PUSH(command, path_join(runner->folder, wasi_launcher(runner->bundle)));
    }
    PUSH(command, runner->program);
    PUSH(command, "--weights");
    PUSH(command, path_join(runner->folder, format("%s.weights", runner->bundle->name)));
    return command;
}

Strings driver_command(const Runner *runner, Tensor **inputs, Strings flags) {
    Pieces pieces = {0};
    for (int port = 0; port < runner->bundle->executable->graph->inputs.count; port++) {
        const Tensor *tensor = inputs[port];
        if (!tensor)
            continue;
        BenchTensorHeader *header = NEW(BenchTensorHeader);
        int position = driver_position(runner->bundle->executable->graph, false, port);
        *header = (BenchTensorHeader){position, tensor->type, tensor->shape.rank, {0}};
        for (int axis = 0; axis < tensor->shape.rank; axis++)
            header->shape[axis] = tensor->shape.at[axis]->lo;
        PUSH(pieces, (Bytes){(const uint8_t *)header, sizeof *header});
        PUSH(pieces, (Bytes){tensor->data, (size_t)tensor_bytes(tensor)->lo});
    }
    Strings command = program_command(runner);
    if (pieces.count) {
        PUSH(command, "--inputs");
        PUSH(command, path_join(runner->folder, "inputs"));
        write_file(LAST(command), pieces);
    }
    FOR_EACH (flag, flags)
        PUSH(command, flag);
    // What the user has pinned comes last, and so prevails.
    FOR_EACH (dim, runner->bundle->executable->graph->seeded_dims) {
        PUSH(command, "--dim");
        PUSH(command, dim);
    }
    return command;
}

static int run_program(const Runner *runner, Strings command, const char *log_path) {
    enum { FAILED = 1 };
    if (!runner->launcher.count)
        return run_process(command, log_path);
    // A launcher's status may be its own, or that of any process.
    return run_launcher(command, log_path) ? FAILED : 0;
}

static void expect_success(int status, const char *log) {
    enum { SIGNALLED = 128 };
    if (status == SIGNALLED + SIGPIPE)
        fail("cannot write to standard output: %s", strerror(EPIPE));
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
    Tensor **ordered = NEW_ARRAY(Tensor *, count);
    for (int i = 0; i < count; i++)
        ordered[i] = outputs[driver_position(runner->bundle->executable->graph, true, i)];
    return ordered;
}

Tensor **run_once(const Runner *runner, Tensor **inputs, Strings flags) {
    Strings command = driver_command(runner, inputs, flags);
    append_words(&command, "--runs 0 --outputs");
    PUSH(command, path_join(runner->folder, "outputs"));
    const char *log_path = path_join(runner->folder, "run.log");
    if (!runner->shows_no_progress)
        show_progress("running the model");
    int status = run_program(runner, command, log_path);
    if (!runner->shows_no_progress)
        clear_progress();
    const char *log = file_text(log_path);
    expect_success(status, log);
    if (*log && !runner->is_quiet)
        say(log);
    return read_outputs(runner, LAST(command));
}

void run_timed(const Runner *runner, Tensor **inputs, Strings flags) {
    expect_success(run_program(runner, driver_command(runner, inputs, flags), NULL), "");
}
