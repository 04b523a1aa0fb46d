#include "compiler/support/session.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

// AddressSanitizer sees only whole chunks, so it is told of each allocation and of a gap after it.
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
enum { CHUNK_BYTES = 1 << 16, GAP_BYTES = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(memory, bytes) (void)0
enum { CHUNK_BYTES = 1 << 20, GAP_BYTES = 0 };
#endif

enum { ALIGNMENT = 16, MESSAGE_BYTES = 8192, RESERVE_BYTES = 1 << 16 };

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
    // Once memory has run out, those who report it and clean up allocate from here.
    _Alignas(ALIGNMENT) char reserve[RESERVE_BYTES];
    bool is_on_reserve;
} session;

void session_begin(void) {
    memset(&session, 0, sizeof session);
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

static _Noreturn void run_out_of_memory(size_t bytes) {
    if (!session.is_on_reserve && session.free_count < RESERVE_BYTES) {
        session.is_on_reserve = true;
        session.free_bytes = session.reserve;
        session.free_count = RESERVE_BYTES;
    }
    unsupported("out of memory: could not get %zu more bytes", bytes);
}

static char *new_chunk(size_t bytes) {
    Chunk *chunk = calloc(1, sizeof(Chunk) + bytes);
    if (!chunk)
        run_out_of_memory(bytes);
    chunk->next = session.chunks;
    session.chunks = chunk;
    return chunk->bytes;
}

void *allocate(size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        unsupported("out of memory: %zu items of %zu bytes are too many", count, size);
    if (bytes > CHUNK_BYTES / 4)
        return new_chunk(bytes);
    size_t taken = (MAX(bytes, 1) + GAP_BYTES + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (taken > session.free_count) {
        session.free_bytes = new_chunk(CHUNK_BYTES);
        session.free_count = CHUNK_BYTES;
        ASAN_POISON_MEMORY_REGION(session.free_bytes, CHUNK_BYTES);
    }
    ASAN_UNPOISON_MEMORY_REGION(session.free_bytes, bytes);
    session.free_count -= taken;
    session.free_bytes += taken;
    return session.free_bytes - taken;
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

const Failure *attempt_in_own_session(void (*work)(void *), void *argument) {
    struct Session outer = session;
    session_begin();
    const Failure *failure = attempt(work, argument);
    if (failure) {
        outer.failure = *failure;
        snprintf(outer.message, sizeof outer.message, "%s", failure->message);
    }
    session_end();
    session = outer;
    return failure;
}

void in_own_session(void (*work)(void *), void *argument) {
    const Failure *failure = attempt_in_own_session(work, argument);
    if (failure)
        fail_as(failure->kind, "%s", failure->message);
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
