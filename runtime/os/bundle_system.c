// The system's part of the runtime, where there is a system: memory, time and formatted text.
#include "runtime/core/bundle_runtime.h"
#include "runtime/os/bundle_os.h"

#include <stdarg.h>

bundle_model *bundle_allocate_model(void) {
    return bundle_os_allocate(sizeof(bundle_model));
}

void *bundle_allocate_context(size_t bytes) {
    void *memory = bundle_os_allocate_large_pages(bytes);
    return memory ? memory : bundle_os_allocate(bytes);
}

void bundle_deallocate(void *memory) {
    bundle_os_free(memory);
}

double bundle_seconds(void) {
    return bundle_os_seconds();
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
