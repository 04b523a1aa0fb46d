#include "compiler/tools/tune/file.h"

#include "compiler/support/text.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char format_name[] = "dnnc-tuning";
enum { FORMAT_VERSION = 1 };

void add_tried(TuningEntry *entry, const Candidate *candidate, const char *device) {
    if (!entry->device || !same_text(entry->device, device))
        entry->tried = (Candidates){0};
    entry->device = device;
    entry->has_new_trials = true;
    if (find_candidate(entry->tried, candidate) < 0)
        PUSH(entry->tried, *candidate);
}

void copy_choices(Tuning *tuning, const Tuning *source) {
    FOR_EACH (original, source->entries) {
        if (!original->choice.count)
            continue;
        TuningEntry *entry = entry_for(tuning, original->key);
        entry->choice = original->choice;
        entry->has_new_choice = true;
    }
}

static bool is_int(const Json *value) {
    return cJSON_IsNumber(value) && fabs(value->valuedouble) <= INT_MAX &&
           value->valuedouble == floor(value->valuedouble);
}

Candidate decode_values(const Json *array) {
    Candidate candidate = {0};
    bool is_valid = json_first(array);
    FOR_EACH_JSON (value, array) {
        is_valid = is_valid && is_int(value) && candidate.count < MOST_PARAMETERS;
        if (is_valid)
            candidate.values[candidate.count++] = (int)value->valuedouble;
    }
    if (!is_valid)
        fail("values must be a list of 1 to %d whole numbers", MOST_PARAMETERS);
    return candidate;
}

void put_values(Json *parent, const char *key, const Candidate *candidate) {
    Json *array = put_array(parent, key);
    for (int i = 0; i < candidate->count; i++)
        put_number(array, NULL, candidate->values[i]);
}

typedef struct {
    Tuning *tuning;
    const Json *item;
} EntryReader;

static void decode_entry(void *context) {
    const EntryReader *reader = context;
    const char *key = member_text(reader->item, "key");
    if (!key)
        fail("it has no \"key\"");
    for (const char *c = key; *c; c++)
        if (*c < ' ' || *c > '~')
            fail("its key is not printable ASCII");
    if (table_get_named(&reader->tuning->by_key, key))
        fail("an earlier entry has its key, '%s'", key);
    TuningEntry *entry = entry_for(reader->tuning, key);
    if (!cJSON_IsNull(member(reader->item, "values")))
        entry->choice = decode_values(member(reader->item, "values"));
    entry->device = member_text(reader->item, "device");
    const Json *tried = member(reader->item, "tried");
    if (tried && !cJSON_IsArray(tried))
        fail("\"tried\" must be a list");
    FOR_EACH_JSON (values, tried)
        PUSH(entry->tried, decode_values(values));
}

Tuning *decode_tuning(Bytes contents) {
    const Json *root = parse_json(contents.at, contents.count);
    const char *name = member_text(root, "format");
    if (!name || !same_text(name, format_name))
        fail("this is not a tuning file; `dnnc tune` writes those");
    double version = member_number(root, "version");
    if (!is_int(member(root, "version")) || version < 1)
        fail("the tuning file is damaged: it has no valid \"version\"");
    if (version > FORMAT_VERSION)
        unsupported("the tuning file has format version %.0f, and this dnnc reads up to %d; "
                    "update dnnc, or tune again into a new file",
                    version, FORMAT_VERSION);
    if (!cJSON_IsArray(member(root, "entries")))
        fail("the tuning file is damaged: it has no list of \"entries\"");
    Tuning *tuning = NEW(Tuning);
    FOR_EACH_JSON (item, member(root, "entries"))
        with_context(format("the tuning file is damaged: entry %d", tuning->entries.count + 1),
                     decode_entry, &(EntryReader){tuning, item});
    return tuning;
}

typedef struct {
    Bytes contents;
    Tuning *tuning;
} FileReader;

static void decode_file(void *context) {
    FileReader *reader = context;
    reader->tuning = decode_tuning(reader->contents);
}

Tuning *read_tuning(const char *path) {
    FileReader reader = {read_file(path)};
    with_context(path, decode_file, &reader);
    reader.tuning->path = path;
    return reader.tuning;
}

Tuning *open_tuning(const char *path) {
    if (path_exists(path) && read_file(path).count)
        return read_tuning(path);
    Tuning *tuning = NEW(Tuning);
    tuning->path = path;
    return tuning;
}

static int by_key(const void *a, const void *b) {
    return strcmp((*(TuningEntry *const *)a)->key, (*(TuningEntry *const *)b)->key);
}

static const char *encode_entry(const TuningEntry *entry) {
    Json *item = new_json_object();
    put_text(item, "key", entry->key);
    if (entry->choice.count)
        put_values(item, "values", &entry->choice);
    else
        put_null(item, "values");
    if (entry->device)
        put_text(item, "device", entry->device);
    Json *tried = put_array(item, "tried");
    FOR_EACH (candidate, entry->tried)
        put_values(tried, NULL, &candidate);
    return print_json(item, false);
}

// Sorted, with a line for each entry, so that version control can compare and merge files.
const char *encode_tuning(const Tuning *tuning) {
    LIST(TuningEntry *) entries = {0};
    FOR_EACH (entry, tuning->entries)
        if (entry->choice.count || entry->tried.count)
            PUSH(entries, entry);
    if (entries.count)
        qsort(entries.at, (size_t)entries.count, sizeof *entries.at, by_key);
    Text text = {0};
    text_printf(&text, "{\"format\":\"%s\",\"version\":%d,\"entries\":[", format_name,
                FORMAT_VERSION);
    FOR_EACH (entry, entries)
        text_printf(&text, "%s\n%s", entry_index ? "," : "", encode_entry(entry));
    text_printf(&text, "\n]}\n");
    return text_string(&text);
}

static void merge_into_file(void *context) {
    const Tuning *ours = context;
    Tuning *merged = open_tuning(ours->path);
    FOR_EACH (own, ours->entries) {
        TuningEntry *entry = entry_for(merged, own->key);
        if (own->has_new_choice)
            entry->choice = own->choice;
        for (int i = 0; own->has_new_trials && i < own->tried.count; i++)
            add_tried(entry, &own->tried.at[i], own->device);
    }
    write_bytes(ours->path, bytes_of(encode_tuning(merged)));
}

static void merge_alone(void *context) {
    const Tuning *tuning = context;
    with_folder_locked(path_folder(tuning->path), merge_into_file, context);
}

void save_tuning(const Tuning *tuning) {
    const Failure *failure = attempt_in_own_session(merge_alone, (void *)tuning);
    if (failure)
        fail_as(failure->kind, "%s", failure->message);
}
