// What the runtime asks of an operating system and its C library: memory, time and formatted text.
#define _DEFAULT_SOURCE
#include "runtime/core/bundle_runtime.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

bundle_model *bundle_allocate_model(void) {
    return malloc(sizeof(bundle_model));
}

// Large pages spare the kernels most of their TLB misses.
void *bundle_allocate_context(size_t bytes) {
    const size_t large_page = (size_t)2 << 20;
    void *memory = NULL;
    if (posix_memalign(&memory, bytes >= large_page ? large_page : 64, bytes))
        return NULL;
#ifdef MADV_HUGEPAGE
    if (bytes >= large_page)
        madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
}

void bundle_deallocate(void *memory) {
    free(memory);
}

double bundle_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bundle_status bundle_explain(bundle_status status, char *message, size_t bytes, const char *format,
                             ...) {
    va_list arguments;
    va_start(arguments, format);
    if (message && bytes)
        vsnprintf(message, bytes, format, arguments);
    va_end(arguments);
    return status;
}
