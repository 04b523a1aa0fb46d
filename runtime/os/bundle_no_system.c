// The system's part of the runtime, where there is no system: static memory, weights that are
// linked in, no clock, and just enough of printf for the runtime's messages.
#include "runtime/core/bundle_runtime.h"

#include <stdarg.h>

// Defined beside the weights. It has 63 bytes to spare, since C99 cannot ask for an alignment.
extern char bundle_static_memory[];
extern const size_t bundle_static_bytes;

static bundle_model static_model;
static bool has_lent_model, has_lent_context;

bundle_model *bundle_allocate_model(void) {
    if (has_lent_model)
        return NULL;
    has_lent_model = true;
    return &static_model;
}

static void *static_context(void) {
    return bundle_static_memory + (0 - (uintptr_t)bundle_static_memory) % 64;
}

void *bundle_allocate_context(size_t bytes) {
    if (has_lent_context || bytes > bundle_static_bytes)
        return NULL;
    has_lent_context = true;
    return static_context();
}

void bundle_deallocate(void *memory) {
    if (memory == static_context())
        has_lent_context = false;
    else if (memory)
        has_lent_model = false;
}

double bundle_seconds(void) {
    return 0;
}

bundle_status bundle_open_weights(bundle_model *model, const bundle_options *options) {
    (void)options;
    model->weights = bundle_compiled.weights;
    return BUNDLE_OK;
}

void bundle_close_weights(bundle_model *model) {
    (void)model;
}

typedef struct {
    char *next, *last; // the last place is kept for the terminator
} Message;

static void append_character(Message *message, char character) {
    if (message->next < message->last)
        *message->next++ = character;
}

static void append_text(Message *message, const char *text) {
    while (*text)
        append_character(message, *text++);
}

static void append_number(Message *message, long long number) {
    char digits[24];
    char *first = digits + sizeof digits;
    unsigned long long rest = (unsigned long long)number;
    rest = number < 0 ? 0 - rest : rest;
    *--first = '\0';
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--first = '-';
    append_text(message, first);
}

bundle_status bundle_explain(bundle_status status, char *message, size_t bytes, const char *format,
                             ...) {
    if (!message || !bytes)
        return status;
    Message out = {message, message + bytes - 1};
    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++) {
        if (*format != '%') {
            append_character(&out, *format);
        } else if (*++format == 's') {
            append_text(&out, va_arg(arguments, const char *));
        } else if (*format == 'd') {
            append_number(&out, va_arg(arguments, int));
        } else if (*format == 'l') {
            append_number(&out, va_arg(arguments, long long));
            format += 2;
        } else {
            break;
        }
    }
    va_end(arguments);
    *out.next = '\0';
    return status;
}
