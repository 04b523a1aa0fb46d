// The training program's command line, and its messages.
#include "runtime/os/bundle_os.h"
#include "runtime/os/bundle_process.h"
#include "runtime/training/bundle_loop.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Trains the model, and writes a checkpoint, which `dnnc merge` turns into an ONNX file.\n"
    "  -i NAME=FILE           an input's examples, as a .npy file\n"
    "  --labels FILE          their labels\n"
    "  --checkpoint FILE      saved as training goes, and resumed if it exists\n"
    "  --result FILE          a checkpoint that is saved only at the end\n"
    "  --quiet                do not print a line for each epoch\n"
    "  --weights FILE         where the weights file is\n"
    "  --max-memory BYTES     the most to give the pool\n"
    "  --processes N          stop unless the launcher has started this many\n"
    "These are as for `dnnc train`:\n"
    "  --batch --micro-batch --epochs --steps --seed --no-shuffle --validate --checkpoint-every\n"
    "  --lr --momentum --weight-decay --clip --warmup --schedule --threads --device --schedules\n"
    "  --shards --sync --stall-limit --show-time\n";

// dnnc reads a failure's cause from this file, and prints it as its own.
static const char *error_path;

void loop_show_progress(const char *line) {
    static bool shows_line;
    const int width = *line || shows_line ? bundle_os_terminal_width() : 0;
    if (!width)
        return;
    fprintf(stderr, "\r\033[K%.*s", width - 1, line);
    shows_line = *line;
}

// Most failures are the same in every process. Process 0 gets a moment to report it, and so to end
// the others, which wait for a message that nobody sends.
static void let_process_0_speak(void) {
    enum { UNUSED_TAG = BUNDLE_FIRST_OWN_TAG - 1 };
    static bundle_transfer nothing;
    if (!loop_job->rank)
        return;
    loop_job->receive(loop_job, &nothing, 0, UNUSED_TAG, NULL, 0);
    loop_job->wait(loop_job, &nothing, 2);
}

// The first cause stays: a later process may be killed when it has only emptied the file.
static bool leave_cause(const char *message) {
    if (!error_path)
        return false;
    if (bundle_os_exists(error_path))
        return true;
    FILE *file = bundle_os_open(error_path, "w");
    const bool is_written = file && fputs(message, file) >= 0;
    return file && !fclose(file) && is_written;
}

void loop_stop(int status, const char *format, ...) {
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    for (char *c = message; *c; c++)
        *c = ((unsigned char)*c < ' ' && *c != '\n') || *c == 127 ? '?' : *c;
    loop_show_progress("");
    let_process_0_speak();
    loop_job->abort(loop_job, status, leave_cause(message) ? NULL : message);
    abort(); // the transport's does not return
}

void *loop_allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        loop_stop(1, "out of memory: could not get %zu times %zu bytes", count, size);
    return memory;
}

static int64_t parse_count(const char *flag, const char *text, int64_t least, int64_t most) {
    char *rest;
    errno = 0;
    const long long count = strtoll(text, &rest, 10);
    if (errno || rest == text || *rest || count < least || count > most)
        loop_stop(2, "%s needs a whole number from %lld to %lld, not '%s'", flag, (long long)least,
                  (long long)most, text);
    return count;
}

static double parse_number(const char *flag, const char *text) {
    char *rest;
    const double number = strtod(text, &rest);
    if (rest == text || *rest || !(number >= 0))
        loop_stop(2, "%s needs a number that is not negative, not '%s'", flag, text);
    return number;
}

static void parse_input(LoopOptions *options, const char *text) {
    const bundle_info *info = bundle_describe();
    for (int i = 0; i < info->input_count; i++) {
        const size_t length = strlen(info->inputs[i].name);
        if (!strncmp(text, info->inputs[i].name, length) && text[length] == '=') {
            options->input_paths[i] = text + length + 1;
            return;
        }
    }
    loop_stop(2, "-i %s: the model has no such input", text);
}

static bool parse_from_tables(LoopOptions *it, const char *flag, const char *value) {
    const struct {
        const char *flag;
        int64_t *count, least, most;
        double *number;
        const char **text;
    } rows[] = {
        {.flag = "--batch", .count = &it->batch, .least = 1, .most = INT32_MAX},
        {.flag = "--micro-batch", .count = &it->micro_batch, .least = 1, .most = INT32_MAX},
        {.flag = "--epochs", .count = &it->epochs, .least = 1, .most = INT32_MAX},
        {.flag = "--steps", .count = &it->steps, .least = 1, .most = INT32_MAX},
        {.flag = "--checkpoint-every",
         .count = &it->checkpoint_steps,
         .least = 1,
         .most = INT32_MAX},
        {.flag = "--warmup", .count = &it->settings.warmup_steps, .most = INT32_MAX},
        {.flag = "--max-memory", .count = &it->max_memory, .most = INT64_MAX},
        {.flag = "--parent", .count = &it->parent, .most = INT32_MAX},
        {.flag = "--processes", .count = &it->processes, .least = 1, .most = INT32_MAX},
        {.flag = "--shards", .count = &it->shards, .least = 1, .most = BUNDLE_MOST_SHARDS},
        {.flag = "--stall-limit", .number = &loop_job->stall_seconds},
        {.flag = "--lr", .number = &it->settings.learning_rate},
        {.flag = "--momentum", .number = &it->settings.momentum},
        {.flag = "--weight-decay", .number = &it->settings.weight_decay},
        {.flag = "--clip", .number = &it->settings.clip},
        {.flag = "--validate", .number = &it->validation},
        {.flag = "--labels", .text = &it->input_paths[bundle_describe()->input_count]},
        {.flag = "--checkpoint", .text = &it->checkpoint_path},
        {.flag = "--result", .text = &it->result_path},
        {.flag = "--errors", .text = &error_path},
        {.flag = "--weights", .text = &it->context.weights_path},
        {.flag = "--device", .text = &it->context.device},
        {.flag = "--schedules", .text = &it->context.schedules},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        if (strcmp(flag, rows[i].flag) != 0)
            continue;
        if (rows[i].count)
            *rows[i].count = parse_count(flag, value, rows[i].least, rows[i].most);
        else if (rows[i].number)
            *rows[i].number = parse_number(flag, value);
        else if (rows[i].text)
            *rows[i].text = value;
        return true;
    }
    return false;
}

static void parse_sync(LoopOptions *options, const char *text) {
    static const char average[] = "average:";
    const bool averages = !strncmp(text, average, strlen(average));
    if (!averages && strcmp(text, "step") != 0 && strcmp(text, "server") != 0)
        loop_stop(2, "--sync needs step, average:K or server, not '%s'", text);
    options->sync = averages ? SYNC_AVERAGE : strcmp(text, "step") ? SYNC_SERVER : SYNC_STEP;
    options->average_steps =
        averages ? parse_count("--sync average:K", text + strlen(average), 1, INT32_MAX) : 0;
}

static void parse_value(LoopOptions *options, const char *flag, const char *value) {
    if (!strcmp(flag, "-i"))
        parse_input(options, value);
    else if (!strcmp(flag, "--threads"))
        options->context.threads = (int32_t)parse_count(flag, value, 1, INT32_MAX);
    else if (!strcmp(flag, "--sync"))
        parse_sync(options, value);
    else if (!strcmp(flag, "--seed"))
        options->settings.seed = (uint64_t)parse_count(flag, value, 0, INT64_MAX);
    else if (!strcmp(flag, "--schedule") &&
             (!strcmp(value, "cosine") || !strcmp(value, "constant")))
        options->uses_cosine = !strcmp(value, "cosine");
    else if (!parse_from_tables(options, flag, value))
        loop_stop(2, "unknown option '%s %s'\n%s", flag, value, usage);
}

LoopOptions loop_parse_arguments(char **arguments) {
    LoopOptions options = {.context = BUNDLE_OPTIONS_INIT,
                           .settings = bundle_get_settings(NULL),
                           .max_memory = 4LL << 30};
    options.input_paths =
        loop_allocate((size_t)bundle_describe()->input_count + 1, sizeof *options.input_paths);
    for (; *arguments; arguments++) {
        if (!strcmp(*arguments, "--help")) {
            exit(fputs(usage, stdout) < 0 || fflush(stdout));
        } else if (!strcmp(*arguments, "--no-shuffle")) {
            options.keeps_order = true;
        } else if (!strcmp(*arguments, "--quiet")) {
            options.is_quiet = true;
        } else if (!strcmp(*arguments, "--show-time")) {
            options.shows_time = true;
        } else if (arguments[1]) {
            parse_value(&options, arguments[0], arguments[1]);
            arguments++;
        } else {
            loop_stop(2, "'%s' is unknown or needs a value\n%s", *arguments, usage);
        }
    }
    if (options.epochs && options.steps)
        loop_stop(2, "give --epochs or --steps, not both");
    if (options.validation >= 1)
        loop_stop(2, "--validate needs a fraction that is less than 1");
    if (!options.checkpoint_path && !options.result_path)
        loop_stop(2, "give --checkpoint FILE or --result FILE, or the training would be lost");
    if (loop_job->stall_seconds == 0)
        loop_stop(2, "--stall-limit needs more than 0 seconds");
    options.is_quiet = options.is_quiet || loop_job->rank;
    return options;
}
