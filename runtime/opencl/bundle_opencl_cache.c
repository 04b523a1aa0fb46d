// Compiled programs on disk, one file each. A file is named by a hash of the device, the driver,
// the options and the source, and is checked before a driver sees it, since drivers trust binaries.
#define _DEFAULT_SOURCE
#include "runtime/opencl/bundle_opencl.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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
        {"HOME", "/.cache/dnnc/opencl"},
    };
    const char *home = bundle_cl_setting(options->program_cache, "DNNC_PROGRAM_CACHE");
    const char *below = "";
    if (home ? !strcmp(home, "off") : driver_caches_better(about))
        return;
    for (size_t i = 0; !home && i < sizeof homes / sizeof *homes; i++) {
        home = bundle_cl_setting(NULL, homes[i][0]);
        below = homes[i][1];
    }
    if (home && snprintf(folder, CACHE_PATH_BYTES, "%s%s", home, below) >= CACHE_PATH_BYTES)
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

// From malloc, or NULL.
static unsigned char *read_binary(const bundle_cl_entry *entry, FILE *file, size_t *bytes) {
    struct stat status;
    EntryHeader header;
    if (fstat(fileno(file), &status) || fread(&header, sizeof header, 1, file) != 1 ||
        !header.bytes || header.bytes != (uint64_t)status.st_size - sizeof header)
        return NULL;
    *bytes = (size_t)header.bytes;
    unsigned char *binary = malloc(*bytes);
    if (binary && fread(binary, *bytes, 1, file) == 1) {
        const EntryHeader expected = header_for(entry, binary, *bytes);
        if (!memcmp(&header, &expected, sizeof header))
            return binary;
    }
    free(binary);
    return NULL;
}

cl_program bundle_cl_read_entry(const bundle_cl_entry *entry, const bundle_cl_model *model) {
    char path[ENTRY_PATH_BYTES];
    entry_path(path, entry, "");
    FILE *file = *entry->folder ? fopen(path, "rb") : NULL;
    if (!file)
        return NULL;
    size_t bytes = 0;
    unsigned char *binary = read_binary(entry, file, &bytes);
    futimens(fileno(file), NULL); // the least recently used go first
    fclose(file);
    cl_program program =
        binary ? clCreateProgramWithBinary(model->context, 1, &model->device.id, &bytes,
                                           (const unsigned char *[]){binary}, NULL, NULL)
               : NULL;
    free(binary);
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
        if (folder[i + 1] == '/' || !folder[i + 1])
            mkdir(path, 0700);
    }
}

// An entry, or what is left of writing one. The folder may hold the user's files too.
static bool is_entry_name(const char *name) {
    const size_t digits = strspn(name, "0123456789abcdef");
    return digits == 32 && !strncmp(name + digits, ENTRY_SUFFIX, strlen(ENTRY_SUFFIX));
}

static bool remove_oldest_if_full(DIR *folder) {
    char oldest[ENTRY_PATH_BYTES] = "";
    time_t oldest_time = 0;
    int64_t total = 0;
    rewinddir(folder);
    for (const struct dirent *file; (file = readdir(folder));) {
        struct stat status;
        if (!is_entry_name(file->d_name) || fstatat(dirfd(folder), file->d_name, &status, 0))
            continue;
        total += status.st_size;
        if (!*oldest || status.st_mtime < oldest_time) {
            snprintf(oldest, sizeof oldest, "%s", file->d_name);
            oldest_time = status.st_mtime;
        }
    }
    return total > MOST_CACHE_BYTES && !unlinkat(dirfd(folder), oldest, 0);
}

static void trim_cache(const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return;
    while (remove_oldest_if_full(folder))
        continue;
    closedir(folder);
}

// The file appears whole or not at all, however many processes write it at once.
static void write_binary(const bundle_cl_entry *entry, const void *binary, size_t bytes) {
    char path[ENTRY_PATH_BYTES];
    char draft[ENTRY_PATH_BYTES];
    entry_path(path, entry, "");
    entry_path(draft, entry, ".XXXXXX");
    const int file = mkstemp(draft);
    if (file < 0)
        return;
    const EntryHeader header = header_for(entry, binary, bytes);
    const bool is_whole = write(file, &header, sizeof header) == (ssize_t)sizeof header &&
                          write(file, binary, bytes) == (ssize_t)bytes;
    if (close(file) || !is_whole || rename(draft, path))
        unlink(draft);
}

void bundle_cl_write_entry(const bundle_cl_entry *entry, cl_program program, cl_device_id device) {
    make_cache_folders(entry->folder);
    if (!*entry->folder || access(entry->folder, W_OK))
        return;
    size_t bytes = 0;
    unsigned char *binary = export_binary(program, device, &bytes);
    if (binary)
        write_binary(entry, binary, bytes);
    free(binary);
    trim_cache(entry->folder);
}
