// Compiled programs on disk, one file each. A file is named by a hash of the device, the driver,
// the options and the source, and is checked before a driver sees it, since drivers trust binaries.
#include "runtime/opencl/bundle_opencl.h"
#include "runtime/os/bundle_os.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ENTRY_MAGIC "DNNCPROG"
#define ENTRY_SUFFIX ".program"

enum { ENTRY_VERSION = 1, ENTRY_PATH_BYTES = CACHE_PATH_BYTES + 64, MOST_CACHE_BYTES = 1 << 30 };

// The driver's binary follows.
typedef struct {
    char magic[8];
    uint32_t version, header_bytes;
    uint64_t key[2], bytes, checksum;
} EntryHeader;

static uint64_t mix_bytes(uint64_t hash, const void *bytes, size_t count) {
    for (size_t done = 0; done <= count; done += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + done,
               count - done < sizeof word ? count - done : sizeof word);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93U;
        hash ^= hash >> 29;
    }
    return hash + count;
}

static void add_to_key(bundle_cl_entry *entry, const char *const *texts) {
    for (; *texts; texts++)
        for (unsigned i = 0; i < 2; i++)
            entry->key[i] = mix_bytes(entry->key[i] + i, *texts, strlen(*texts));
}

// PoCL compiles every kernel a second time to export a program, and keeps a cache of its own.
static bool driver_caches_better(const bundle_device *about) {
    const char *caches = bundle_cl_setting(NULL, "POCL_KERNEL_CACHE");
    return strstr(about->platform, "Portable Computing Language") && !(caches && *caches == '0');
}

static void find_folder(char *folder, const bundle_device *about, const bundle_options *options) {
    static const char *const homes[][2] = {
        {"DNNC_CACHE", "/opencl"},
        {"XDG_CACHE_HOME", "/dnnc/opencl"},
#if defined(_WIN32)
        {"LOCALAPPDATA", "/dnnc/opencl"},
#elif defined(__APPLE__)
        {"HOME", "/Library/Caches/dnnc/opencl"},
#else
        {"HOME", "/.cache/dnnc/opencl"},
#endif
    };
    const char *given = options->program_cache;
    size_t length = given && *given
                        ? (size_t)snprintf(folder, CACHE_PATH_BYTES, "%s", given)
                        : bundle_os_variable("DNNC_PROGRAM_CACHE", folder, CACHE_PATH_BYTES);
    const bool is_off = length ? !strcmp(folder, "off") : driver_caches_better(about);
    for (size_t i = 0; !is_off && !length && i < sizeof homes / sizeof *homes; i++) {
        length = bundle_os_variable(homes[i][0], folder, CACHE_PATH_BYTES);
        if (length && length < CACHE_PATH_BYTES)
            length +=
                (size_t)snprintf(folder + length, CACHE_PATH_BYTES - length, "%s", homes[i][1]);
    }
    if (is_off || length >= CACHE_PATH_BYTES)
        *folder = '\0';
}

void bundle_cl_find_entry(bundle_cl_entry *entry, const bundle_cl_device *device,
                          const char *const *texts, const bundle_options *options) {
    const bundle_device *about = &device->about;
    memset(entry, 0, sizeof *entry);
    find_folder(entry->folder, about, options);
    add_to_key(entry,
               (const char *[]){about->platform, about->name, about->version, about->driver, NULL});
    add_to_key(entry, texts);
}

static void entry_path(char *path, const bundle_cl_entry *entry, const char *ending) {
    snprintf(path, ENTRY_PATH_BYTES, "%s/%016llx%016llx" ENTRY_SUFFIX "%s", entry->folder,
             (unsigned long long)entry->key[0], (unsigned long long)entry->key[1], ending);
}

static EntryHeader header_for(const bundle_cl_entry *entry, const void *binary, size_t bytes) {
    EntryHeader header = {.version = ENTRY_VERSION,
                          .header_bytes = sizeof header,
                          .key = {entry->key[0], entry->key[1]},
                          .bytes = bytes,
                          .checksum = mix_bytes(0, binary, bytes)};
    memcpy(header.magic, ENTRY_MAGIC, sizeof header.magic);
    return header;
}

static bool is_whole_entry(const bundle_cl_entry *entry, const char *contents, size_t bytes) {
    if (bytes <= sizeof(EntryHeader))
        return false;
    const EntryHeader expected =
        header_for(entry, contents + sizeof expected, bytes - sizeof expected);
    return !memcmp(contents, &expected, sizeof expected);
}

cl_program bundle_cl_read_entry(const bundle_cl_entry *entry, const bundle_cl_model *model) {
    char path[ENTRY_PATH_BYTES];
    entry_path(path, entry, "");
    size_t bytes = 0;
    const char *contents = *entry->folder ? bundle_os_map(path, &bytes) : NULL;
    if (!contents)
        return NULL;
    bundle_os_touch(path); // the least recently used go first
    cl_program program = NULL;
    if (is_whole_entry(entry, contents, bytes)) {
        const unsigned char *binary = (const unsigned char *)contents + sizeof(EntryHeader);
        const size_t binary_bytes = bytes - sizeof(EntryHeader);
        program = clCreateProgramWithBinary(model->context, 1, &model->device.id, &binary_bytes,
                                            &binary, NULL, NULL);
    }
    bundle_os_unmap(contents, bytes);
    return program;
}

// From malloc, or NULL. A program has a place for a binary for each device of its context.
static unsigned char *export_binary(cl_program program, cl_device_id device, size_t *bytes) {
    enum { MOST = 64 };
    cl_device_id devices[MOST] = {0};
    size_t sizes[MOST] = {0};
    unsigned char *binaries[MOST] = {0};
    cl_uint count = 0;
    if (clGetProgramInfo(program, CL_PROGRAM_NUM_DEVICES, sizeof count, &count, NULL) ||
        count > MOST ||
        clGetProgramInfo(program, CL_PROGRAM_DEVICES, count * sizeof *devices, devices, NULL) ||
        clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, count * sizeof *sizes, sizes, NULL))
        return NULL;
    cl_uint own = 0;
    while (own < count && devices[own] != device)
        own++;
    if (own == count || !sizes[own])
        return NULL;
    *bytes = sizes[own];
    unsigned char *binary = binaries[own] = calloc(*bytes, 1);
    if (binary &&
        !clGetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof *binaries, binaries, NULL))
        return binary;
    free(binary);
    return NULL;
}

static void make_cache_folders(const char *folder) {
    char path[CACHE_PATH_BYTES] = "";
    for (size_t i = 0; folder[i]; i++) {
        path[i] = folder[i];
        if (strchr(PATH_SEPARATORS, folder[i + 1])) // which finds the terminator too
            bundle_os_make_folder(path);
    }
}

// An entry, or what is left of writing one. The folder may hold the user's files too.
static bool is_entry_name(const char *name) {
    const size_t digits = strspn(name, "0123456789abcdef");
    return digits == 32 && !strncmp(name + digits, ENTRY_SUFFIX, strlen(ENTRY_SUFFIX));
}

typedef struct {
    const char *folder;
    int64_t bytes, oldest_time;
    char oldest[ENTRY_PATH_BYTES];
} CacheSurvey;

static void survey_file(const bundle_os_file *file, void *context) {
    CacheSurvey *survey = context;
    if (!is_entry_name(file->name))
        return;
    survey->bytes += file->bytes;
    if (!*survey->oldest || file->changed < survey->oldest_time) {
        snprintf(survey->oldest, sizeof survey->oldest, "%s/%s", survey->folder, file->name);
        survey->oldest_time = file->changed;
    }
}

static bool remove_oldest_if_full(const char *folder) {
    CacheSurvey survey = {.folder = folder};
    bundle_os_list(folder, survey_file, &survey);
    return survey.bytes > MOST_CACHE_BYTES && bundle_os_remove(survey.oldest);
}

static bool write_binary(FILE *file, const bundle_cl_entry *entry, cl_program program,
                         cl_device_id device) {
    size_t bytes = 0;
    unsigned char *binary = export_binary(program, device, &bytes);
    if (!binary)
        return false;
    const EntryHeader header = header_for(entry, binary, bytes);
    const bool is_written =
        fwrite(&header, sizeof header, 1, file) && fwrite(binary, bytes, 1, file);
    free(binary);
    return is_written;
}

void bundle_cl_write_entry(const bundle_cl_entry *entry, cl_program program, cl_device_id device) {
    char path[ENTRY_PATH_BYTES];
    char draft[ENTRY_PATH_BYTES];
    entry_path(path, entry, "");
    entry_path(draft, entry, ".partial");
    make_cache_folders(entry->folder);
    FILE *file = *entry->folder ? bundle_os_open_draft(draft) : NULL;
    if (!file)
        return;
    if (!write_binary(file, entry, program, device) || !bundle_os_publish_draft(file, draft, path))
        bundle_os_remove(draft);
    fclose(file);
    while (remove_oldest_if_full(entry->folder))
        continue;
}
