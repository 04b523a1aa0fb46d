// bundle_os.h for Linux, macOS, Android and WASI. The last has neither mappings nor locks.
#define _DEFAULT_SOURCE
#include "runtime/os/bundle_os.h"

#ifndef _WIN32

#include <stdlib.h>
#include <time.h>

void *bundle_os_allocate(size_t bytes) {
    void *memory = NULL;
    return posix_memalign(&memory, 64, bytes ? bytes : 1) ? NULL : memory;
}

void bundle_os_free(void *memory) {
    free(memory);
}

double bundle_os_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

FILE *bundle_os_open(const char *path, const char *mode) {
    return fopen(path, mode);
}

char **bundle_os_arguments(char **given) {
    return given;
}

#if !BUNDLE_FREESTANDING

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// ---- Memory

#ifdef __wasi__

static const char *map_descriptor(int file, size_t bytes) {
    char *contents = bundle_os_allocate(bytes);
    errno = ENOMEM;
    for (size_t done = 0; contents && done < bytes;) {
        errno = EIO; // if the file has shrunk
        const ssize_t count = read(file, contents + done, bytes - done);
        if (count <= 0) {
            free(contents);
            return NULL;
        }
        done += (size_t)count;
    }
    return contents;
}

void bundle_os_unmap(const char *contents, size_t bytes) {
    if (bytes)
        free((void *)contents);
}

void bundle_os_evict(const char *contents, size_t offset, size_t bytes) {
    (void)contents, (void)offset, (void)bytes;
}

static void lock_descriptor(int file) {
    (void)file;
}

#else

#include <sys/file.h>
#include <sys/mman.h>

static const char *map_descriptor(int file, size_t bytes) {
    const char *contents = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, file, 0);
    return contents == MAP_FAILED ? NULL : contents;
}

void bundle_os_unmap(const char *contents, size_t bytes) {
    if (bytes)
        munmap((void *)contents, bytes);
}

void bundle_os_evict(const char *contents, size_t offset, size_t bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)contents + offset / page * page, bytes, MADV_DONTNEED);
}

static void lock_descriptor(int file) {
    while (flock(file, LOCK_EX) && errno == EINTR)
        continue;
}

#endif

void *bundle_os_allocate_large_pages(size_t bytes) {
    void *memory = NULL;
#ifdef MADV_HUGEPAGE
    const size_t page = (size_t)2 << 20;
    if (bytes < page || posix_memalign(&memory, page, bytes))
        return NULL;
    madvise(memory, bytes, MADV_HUGEPAGE);
#else
    (void)bytes;
#endif
    return memory;
}

static const char *map_whole(int file, size_t *bytes) {
    struct stat status;
    if (fstat(file, &status))
        return NULL;
    *bytes = (size_t)status.st_size;
    if (S_ISDIR(status.st_mode) || (uint64_t)status.st_size > SIZE_MAX / 2) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : EFBIG;
        return NULL;
    }
    return *bytes ? map_descriptor(file, *bytes) : "";
}

// A pipe counts as empty, and is not waited for.
const char *bundle_os_map(const char *path, size_t *bytes) {
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    const char *contents = map_whole(file, bytes);
    const int error = errno;
    close(file);
    errno = error;
    return contents;
}

// ---- Files

// A writer that waited for the lock may find that the draft has been published meanwhile.
FILE *bundle_os_open_draft(const char *draft) {
    for (;;) {
        const int file = open(draft, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
        if (file < 0)
            return NULL;
        struct stat own;
        struct stat named;
        lock_descriptor(file);
        const bool is_ours =
            !fstat(file, &own) && !stat(draft, &named) && own.st_ino == named.st_ino;
        FILE *stream = is_ours && !ftruncate(file, 0) ? fdopen(file, "wb") : NULL;
        if (!stream)
            close(file);
        if (is_ours)
            return stream;
    }
}

bool bundle_os_publish_draft(FILE *file, const char *draft, const char *path) {
    return !ferror(file) && !fflush(file) && !fsync(fileno(file)) && !rename(draft, path);
}

bool bundle_os_exists(const char *path) {
    return !access(path, F_OK);
}

bool bundle_os_remove(const char *path) {
    return !unlink(path);
}

void bundle_os_touch(const char *path) {
    utimensat(AT_FDCWD, path, NULL, 0);
}

void bundle_os_make_folder(const char *path) {
    mkdir(path, 0700);
}

void bundle_os_list(const char *folder, bundle_os_visitor *visit, void *context) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    struct stat status;
    for (const struct dirent *file; (file = readdir(listing));)
        if (!fstatat(dirfd(listing), file->d_name, &status, 0))
            visit(&(bundle_os_file){file->d_name, status.st_size, status.st_mtime}, context);
    closedir(listing);
}

size_t bundle_os_variable(const char *name, char *value, size_t bytes) {
    const char *text = getenv(name);
    return (size_t)snprintf(value, bytes, "%s", text ? text : "");
}

#endif
#endif
