// What a bundle asks of an operating system, apart from threads. bundle_posix.c serves Linux,
// macOS, Android and WASI, and bundle_windows.c serves Windows. Each is empty on the other's
// systems, so a build may compile every file.
//
// Paths and other text are UTF-8. A function that returns NULL or false has set errno.
#ifndef BUNDLE_OS_H
#define BUNDLE_OS_H

#include "runtime/core/bundle_config.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

// ---- All that the bench driver needs, and so all that a freestanding bundle has

void *bundle_os_allocate(size_t bytes); // 64-byte aligned
void bundle_os_free(void *memory);
double bundle_os_seconds(void);
FILE *bundle_os_open(const char *path, const char *mode);

// The arguments of `main`, in UTF-8. They last as long as the program.
char **bundle_os_arguments(char **given);

#if !BUNDLE_FREESTANDING

// ---- Memory

// Large pages spare the kernels most of their TLB misses. NULL if the system has none, or if one
// is more than `bytes`.
void *bundle_os_allocate_large_pages(size_t bytes);

// A file's contents, 64-byte aligned and only for reading. Without mappings, they are a copy.
const char *bundle_os_map(const char *path, size_t *bytes);
void bundle_os_unmap(const char *contents, size_t bytes);

// Gives back the memory behind a part of a mapping, which stays readable.
void bundle_os_evict(const char *contents, size_t offset, size_t bytes);

// ---- Files

#ifdef _WIN32
#define PATH_SEPARATORS "/\\"
#else
#define PATH_SEPARATORS "/"
#endif

// A file appears whole or not at all if it is written as a draft. One name serves every writer, so
// a kill leaves at most one draft. Opening it waits until no other writer has it, and empties it.
FILE *bundle_os_open_draft(const char *draft);

// Puts the draft on the disk, in the place of `path`. The caller then closes it.
bool bundle_os_publish_draft(FILE *file, const char *draft, const char *path);

bool bundle_os_exists(const char *path);
bool bundle_os_remove(const char *path);
void bundle_os_touch(const char *path);
void bundle_os_make_folder(const char *path); // for this user alone

typedef struct {
    const char *name;
    int64_t bytes;
    int64_t changed; // only for comparing
} bundle_os_file;

typedef void bundle_os_visitor(const bundle_os_file *file, void *context);
void bundle_os_list(const char *folder, bundle_os_visitor *visit, void *context);

// A variable of the environment. Returns its length, as snprintf does; 0 if it is not set.
size_t bundle_os_variable(const char *name, char *value, size_t bytes);

#endif
#endif
