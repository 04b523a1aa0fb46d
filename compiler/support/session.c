#include "support/session.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { CHUNK_BYTES = 1 << 20, ALIGNMENT = 16, MESSAGE_BYTES = 8192 };

typedef struct Chunk {
    struct Chunk *next;
    _Alignas(ALIGNMENT) char bytes[];
} Chunk;

typedef struct Attachment {
    struct Attachment *next;
    void (*release)(void *);
    const void *key;
    void *object;
} Attachment;

static _Thread_local struct Session {
    Chunk *chunks;
    char *free_bytes;
    size_t free_count;
    Attachment *deferred, *singletons;
    int last_id;
    jmp_buf *handler;
    // A failure is held here, not in the arena, so that running out of memory can be reported.
    Failure failure;
    char message[MESSAGE_BYTES];
} session;

void session_begin(void) {
    session = (struct Session){0};
}

void session_end(void) {
    for (Attachment *it = session.deferred; it; it = it->next)
        it->release(it->object);
    while (session.chunks) {
        Chunk *next = session.chunks->next;
        free(session.chunks);
        session.chunks = next;
    }
    session_begin();
}

static char *new_chunk(size_t bytes) {
    Chunk *chunk = calloc(1, sizeof(Chunk) + bytes);
    if (!chunk)
        unsupported("out of memory: could not get %zu more bytes", bytes);
    chunk->next = session.chunks;
    session.chunks = chunk;
    return chunk->bytes;
}

void *allocate(size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        unsupported("out of memory: %zu items of %zu bytes are too many", count, size);
    bytes = (MAX(bytes, 1) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (bytes > CHUNK_BYTES / 4)
        return new_chunk(bytes);
    if (bytes > session.free_count) {
        session.free_bytes = new_chunk(CHUNK_BYTES);
        session.free_count = CHUNK_BYTES;
    }
    session.free_count -= bytes;
    session.free_bytes += bytes;
    return session.free_bytes - bytes;
}

void session_defer(void (*release)(void *), void *resource) {
    Attachment *attachment = NEW(Attachment);
    *attachment = (Attachment){.next = session.deferred, .release = release, .object = resource};
    session.deferred = attachment;
}

void *session_singleton(const void *key, size_t size) {
    for (Attachment *it = session.singletons; it; it = it->next)
        if (it->key == key)
            return it->object;
    Attachment *attachment = NEW(Attachment);
    *attachment = (Attachment){.next = session.singletons, .key = key, .object = allocate(1, size)};
    session.singletons = attachment;
    return attachment->object;
}

int session_next_id(void) {
    return ++session.last_id;
}

void fail_as(FailureKind kind, const char *format, ...) {
    char message[MESSAGE_BYTES]; // the arguments may point into the session's own message
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    snprintf(session.message, sizeof session.message, "%s", message);
    session.failure = (Failure){kind, session.message};
    if (!session.handler) {
        fprintf(stderr, "dnnc: %s\n", message);
        abort();
    }
    longjmp(*session.handler, 1);
}

const Failure *attempt(void (*work)(void *), void *argument) {
    jmp_buf handler;
    jmp_buf *outer = session.handler;
    if (setjmp(handler)) {
        session.handler = outer;
        return &session.failure;
    }
    session.handler = &handler;
    work(argument);
    session.handler = outer;
    return NULL;
}

void with_context(const char *context, void (*work)(void *), void *argument) {
    const Failure *failure = attempt(work, argument);
    if (failure)
        fail_as(failure->kind, "%s: %s", context, failure->message);
}

int64_t checked_add(int64_t a, int64_t b) {
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum))
        fail("a size does not fit in 64 bits");
    return sum;
}

int64_t checked_mul(int64_t a, int64_t b) {
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product))
        fail("a size does not fit in 64 bits");
    return product;
}
