// Saves and loads checkpoints. Saving writes a file beside the old one, and then renames it.
// Loading checks the whole file before it changes anything.
#include "runtime/training/bundle_checkpoint.h"
#include "runtime/core/bundle_runtime.h"
#include "runtime/os/bundle_os.h"
#include "runtime/training/bundle_json.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

// One tensor of the file. The history has no position.
typedef struct {
    const char *prefix;
    bundle_parameter parameter;
    int position;
    bundle_aspect aspect;
} Entry;

// Entry 0, 1, ... in the file's order. Returns false past the last.
static bool get_entry(Entry *entry, int number, const bundle_extras *extras, int64_t steps) {
    static const char *const prefixes[] = {"", CHECKPOINT_PREFIX "first_moment.",
                                           CHECKPOINT_PREFIX "second_moment."};
    const bundle_training_info *info = bundle_describe_training();
    int learned = info->parameter_count;
    while (info->parameters[learned - 1].is_statistic)
        learned--;
    for (int group = 0; group <= info->moment_count; group++) {
        const int count = group ? learned : info->parameter_count;
        if (number < count) {
            *entry =
                (Entry){prefixes[group], info->parameters[number], number,
                        group ? (bundle_aspect)(BUNDLE_FIRST_MOMENT + group - 1) : BUNDLE_VALUE};
            return true;
        }
        number -= count;
    }
    const bundle_parameter history = {.name = CHECKPOINT_HISTORY,
                                      .rank = 2,
                                      .shape = {steps, extras->history_columns},
                                      .count = steps * extras->history_columns};
    *entry = (Entry){"", history, -1, BUNDLE_VALUE};
    return !number && extras->history;
}

static int64_t largest_count(void) {
    const bundle_training_info *info = bundle_describe_training();
    int64_t largest = 1;
    for (int i = 0; i < info->parameter_count; i++)
        largest = info->parameters[i].count > largest ? info->parameters[i].count : largest;
    return largest;
}

static bundle_status expect_path_and_notes(bundle_context *context, const char *path,
                                           const bundle_extras *extras) {
    if (!context)
        return BUNDLE_ERROR_ARGUMENT;
    if (context->trainer.absent_moments)
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT,
                        "other processes hold some of the moments; use bundle_save_job and "
                        "bundle_load_job");
    return path && (extras->notes || !extras->note_count) && extras->history_columns >= 0
               ? BUNDLE_OK
               : FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT, "the path or the notes are NULL");
}

// ---- Saving

static void print_escaped(FILE *file, const char *text) {
    for (; *text; text++) {
        if ((unsigned char)*text < ' ')
            fprintf(file, "\\u%04x", (unsigned)*text);
        else
            fprintf(file, "%s%c", *text == '"' || *text == '\\' ? "\\" : "", *text);
    }
}

// Its length does not depend on the checksum, so it can be written again once that is known.
static void print_header(FILE *file, int64_t steps, const bundle_extras *extras,
                         uint64_t checksum) {
    const bundle_training_info *info = bundle_describe_training();
    fprintf(file,
            "{\"__metadata__\":{\"format\":\"" CHECKPOINT_FORMAT
            "\",\"version\":\"" CHECKPOINT_VERSION "\",\"model\":\"%016llx\",\"loss\":\"%s\","
            "\"optimizer\":\"%s\",\"steps\":\"%lld\",\"checksum\":\"%016llx\"",
            (unsigned long long)info->fingerprint, info->loss, info->optimizer, (long long)steps,
            (unsigned long long)checksum);
    for (int i = 0; i < 2 * extras->note_count; i++) {
        fputs(i % 2 ? ":\"" : ",\"", file);
        print_escaped(file, i % 2 ? extras->notes[i / 2].value : extras->notes[i / 2].key);
        fputc('"', file);
    }
    fputc('}', file);
    long long offset = 0;
    Entry entry;
    for (int i = 0; get_entry(&entry, i, extras, steps); i++) {
        fprintf(file, ",\"%s", entry.prefix);
        print_escaped(file, entry.parameter.name);
        fputs("\":{\"dtype\":\"F32\",\"shape\":[", file);
        for (int axis = 0; axis < entry.parameter.rank; axis++)
            fprintf(file, "%s%lld", axis ? "," : "", (long long)entry.parameter.shape[axis]);
        fprintf(file, "],\"data_offsets\":[%lld,%lld]}", offset,
                offset + 4 * entry.parameter.count);
        offset += 4 * entry.parameter.count;
    }
    fputc('}', file);
}

// A failure to write stays in the stream, and in errno.
static bundle_status write_contents(bundle_context *context, FILE *file,
                                    const bundle_extras *extras, float *buffer) {
    const int64_t steps = context->trainer.progress.steps;
    uint64_t header_bytes = 0;
    uint64_t checksum = 0;
    fwrite(&header_bytes, sizeof header_bytes, 1, file);
    print_header(file, steps, extras, checksum);
    fprintf(file, "%*s", (int)(8 - ftell(file) % 8), "");
    header_bytes = (uint64_t)ftell(file) - sizeof header_bytes;
    Entry entry;
    for (int i = 0; !ferror(file) && get_entry(&entry, i, extras, steps); i++) {
        const size_t count = (size_t)entry.parameter.count;
        const float *values = entry.position < 0 ? extras->history : buffer;
        if (entry.position >= 0)
            TRY(bundle_read_parameter(context, entry.position, entry.aspect, buffer, count));
        checksum += checksum_of_floats(values, entry.parameter.count);
        fwrite(values, sizeof *values, count, file);
    }
    if (!ferror(file) && !fflush(file) && !fseek(file, 0, SEEK_SET)) {
        fwrite(&header_bytes, sizeof header_bytes, 1, file);
        print_header(file, steps, extras, checksum);
    }
    return BUNDLE_OK;
}

bundle_status bundle_save_checkpoint(bundle_context *context, const char *path,
                                     const bundle_extras *extras) {
    const bundle_extras none = {0};
    extras = extras ? extras : &none;
    TRY(expect_path_and_notes(context, path, extras));
    if (extras->history && extras->history_rows < context->trainer.progress.steps)
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT, "the history lacks a row for each step");
    char partial[strlen(path) + sizeof ".partial"];
    snprintf(partial, sizeof partial, "%s.partial", path);
    float *buffer = malloc((size_t)largest_count() * sizeof *buffer);
    FILE *file = buffer ? bundle_os_open_draft(partial) : NULL;
    bundle_status status = file ? write_contents(context, file, extras, buffer) : BUNDLE_OK;
    if (status == BUNDLE_OK && (!file || !bundle_os_publish_draft(file, partial, path)))
        status =
            FAIL_RUN(context, BUNDLE_ERROR_FILE, "cannot write '%s': %s", path, strerror(errno));
    if (file && status != BUNDLE_OK)
        bundle_os_remove(partial);
    if (file)
        fclose(file);
    free(buffer);
    return status;
}

// ---- Loading

typedef struct {
    bundle_context *context;
    const char *path;
    const char *header, *metadata, *data;
    int64_t data_bytes;
} Checkpoint;

#define REFUSE(checkpoint, format, ...)                                                            \
    FAIL_RUN((checkpoint)->context, BUNDLE_ERROR_FILE, "the checkpoint '%s' " format,              \
             (checkpoint)->path, __VA_ARGS__)

static bundle_status expect_note(const Checkpoint *it, const char *key, const char *value) {
    const char *own = find_member(it->metadata, "", key);
    if (spells(own, "", value))
        return BUNDLE_OK;
    own = own && *own == '"' ? own : "\"none\"";
    return REFUSE(it, "was made with other options: its %s is %.*s, not \"%s\"", key,
                  (int)(skip_string(own) - own), own, value);
}

static bundle_status expect_metadata(const Checkpoint *it, const bundle_extras *extras) {
    const bundle_training_info *info = bundle_describe_training();
    char model[20];
    snprintf(model, sizeof model, "%016llx", (unsigned long long)info->fingerprint);
    if (!spells(find_member(it->metadata, "", "format"), "", CHECKPOINT_FORMAT))
        return REFUSE(it, "%s", "is a file that dnnc did not write");
    if (!spells(find_member(it->metadata, "", "version"), "", CHECKPOINT_VERSION))
        return REFUSE(it, "has another version of the format than %s", CHECKPOINT_VERSION);
    if (!spells(find_member(it->metadata, "", "model"), "", model))
        return REFUSE(it, "%s", "belongs to another model");
    TRY(expect_note(it, "loss", info->loss));
    TRY(expect_note(it, "optimizer", info->optimizer));
    for (int i = 0; i < extras->note_count; i++)
        TRY(expect_note(it, extras->notes[i].key, extras->notes[i].value));
    return BUNDLE_OK;
}

// Returns the tensor's bytes, or NULL if they lie outside the file.
static const char *locate(const Checkpoint *it, const char *tensor, int64_t *count) {
    int64_t span[2];
    if (read_numbers(find_member(tensor, "", "data_offsets"), span, 2) != 2 || span[0] < 0 ||
        span[0] > span[1] || span[1] > it->data_bytes)
        return NULL;
    *count = (span[1] - span[0]) / 4;
    return it->data + span[0];
}

// Also counts the tensors, without the history.
static bool is_intact(const Checkpoint *it, int *tensors) {
    uint64_t checksum = 0;
    for (const char *key = next_key(it->header); key; key = next_key(skip_value(value_of(key)))) {
        int64_t count = 0;
        const char *bytes = locate(it, value_of(key), &count);
        checksum += checksum_of_floats(bytes, count);
        *tensors += bytes && !spells(key, "", CHECKPOINT_HISTORY);
    }
    char text[20];
    snprintf(text, sizeof text, "%016llx", (unsigned long long)checksum);
    return spells(find_member(it->metadata, "", "checksum"), "", text);
}

static const char *find_entry(const Checkpoint *it, const Entry *entry) {
    const bundle_parameter *wanted = &entry->parameter;
    const char *tensor = find_member(it->header, entry->prefix, wanted->name);
    int64_t shape[BUNDLE_MAX_RANK];
    int64_t count = 0;
    const char *bytes = locate(it, tensor, &count);
    return count == wanted->count && spells(find_member(tensor, "", "dtype"), "", "F32") &&
                   read_numbers(find_member(tensor, "", "shape"), shape, BUNDLE_MAX_RANK) ==
                       wanted->rank &&
                   !memcmp(shape, wanted->shape, (size_t)wanted->rank * sizeof *shape)
               ? bytes
               : NULL;
}

static bundle_status load(const Checkpoint *it, const bundle_extras *extras, float *buffer) {
    TRY(expect_metadata(it, extras));
    const char *steps = find_member(it->metadata, "", "steps");
    const bundle_progress progress = {.steps = steps && *steps ? strtoll(steps + 1, NULL, 10) : -1};
    int unused = 0;
    if (!is_intact(it, &unused) || progress.steps < 0)
        return REFUSE(it, "%s", "is truncated or damaged");
    if (extras->history && progress.steps > extras->history_rows)
        return REFUSE(it, "has taken %lld steps, which is more than the %lld asked for",
                      (long long)progress.steps, (long long)extras->history_rows);
    Entry entry;
    for (int i = 0; get_entry(&entry, i, extras, progress.steps); i++) {
        if (!find_entry(it, &entry))
            return REFUSE(it, "was made with other options: it has no '%s%s' of the same shape",
                          entry.prefix, entry.parameter.name);
        unused -= entry.position >= 0;
    }
    if (unused)
        return REFUSE(it, "%s", "was made with other options: more parameters learned in it");
    TRY(bundle_set_progress(it->context, &progress));
    bundle_discard_gradients(it->context);
    for (int i = 0; get_entry(&entry, i, extras, progress.steps); i++) {
        const size_t count = (size_t)entry.parameter.count;
        const char *bytes = find_entry(it, &entry);
        float *values = entry.position < 0 ? extras->history : buffer;
        if (bytes && values)
            memcpy(values, bytes, count * sizeof *buffer);
        if (entry.position >= 0)
            TRY(bundle_write_parameter(it->context, entry.position, entry.aspect, buffer, count));
    }
    return BUNDLE_OK;
}

static bundle_status load_bytes(Checkpoint it, const char *bytes, int64_t size,
                                const bundle_extras *extras) {
    uint64_t length = UINT64_MAX;
    if (size > 8)
        memcpy(&length, bytes, sizeof length);
    if (size <= 8 || length > (uint64_t)size - 8)
        return REFUSE(&it, "%s", "is truncated, or is not a safetensors file");
    char *header = calloc((size_t)length + 1, 1);
    if (header)
        memcpy(header, bytes + 8, (size_t)length);
    float *buffer = malloc((size_t)largest_count() * sizeof *buffer);
    it.header = header;
    it.metadata = find_member(header, "", "__metadata__");
    it.data = bytes + 8 + length;
    it.data_bytes = size - 8 - (int64_t)length;
    const bundle_status status = header && buffer
                                     ? load(&it, extras, buffer)
                                     : FAIL_RUN(it.context, BUNDLE_ERROR_MEMORY, "out of memory");
    free(buffer);
    free(header);
    return status;
}

bundle_status bundle_load_checkpoint(bundle_context *context, const char *path,
                                     const bundle_extras *extras) {
    const bundle_extras none = {0};
    extras = extras ? extras : &none;
    TRY(expect_path_and_notes(context, path, extras));
    size_t size = 0;
    const char *bytes = bundle_os_map(path, &size);
    if (!bytes)
        return FAIL_RUN(context, BUNDLE_ERROR_FILE, "cannot read '%s': %s", path, strerror(errno));
    const bundle_status status =
        load_bytes((Checkpoint){.context = context, .path = path}, bytes, (int64_t)size, extras);
    bundle_os_unmap(bytes, size);
    return status;
}
