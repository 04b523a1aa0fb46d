// Stands in for glibc's allocator, even inside glibc, and ends the program if it is called or
// memory is mapped while a run is under way.
#define _DEFAULT_SOURCE
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t bytes);
void *__libc_realloc(void *memory, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void *memory);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

static bool is_watching;

void watch_allocations(bool watches) {
    __atomic_store_n(&is_watching, watches, __ATOMIC_SEQ_CST);
}

static void notice(void) {
    static const char complaint[] = "a run called an allocator\n";
    if (__atomic_load_n(&is_watching, __ATOMIC_SEQ_CST))
        _exit(write(STDERR_FILENO, complaint, sizeof complaint - 1) < 0 ? 2 : 1);
}

void *malloc(size_t bytes) {
    notice();
    return __libc_malloc(bytes);
}

void *calloc(size_t count, size_t bytes) {
    notice();
    return __libc_calloc(count, bytes);
}

void *realloc(void *memory, size_t bytes) {
    notice();
    return __libc_realloc(memory, bytes);
}

void *aligned_alloc(size_t alignment, size_t bytes) {
    notice();
    return __libc_memalign(alignment, bytes);
}

int posix_memalign(void **memory, size_t alignment, size_t bytes) {
    *memory = aligned_alloc(alignment, bytes);
    return *memory ? 0 : ENOMEM;
}

void free(void *memory) {
    notice();
    __libc_free(memory);
}

void *mmap(void *address, size_t bytes, int access, int flags, int file, off_t offset) {
    notice();
    return (void *)(intptr_t)syscall(SYS_mmap, address, bytes, (long)access, (long)flags,
                                     (long)file, offset);
}
