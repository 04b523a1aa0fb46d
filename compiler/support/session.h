// A session owns all memory of one compilation, and is where its failures land.
//
// Nothing is freed one by one, and no caller checks for errors: `fail` unwinds to the nearest
// `attempt`. The current session is the compiler's one piece of ambient state, kept per thread,
// so that operators can be written as plain formulas.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

void session_begin(void);
void session_end(void);

// Zeroed memory that lives until the session ends.
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
#define NEW(type) ((type *)allocate(1, sizeof(type)))
#define NEW_ARRAY(type, count) ((type *)allocate((size_t)(count), sizeof(type)))

// Calls `release(resource)` when the session ends, latest first.
void session_defer(void (*release)(void *), void *resource);

// A zeroed object that belongs to the session, found again by the address `key`.
void *session_singleton(const void *key, size_t size);

// A number that no other call in this session returns. It orders objects reproducibly.
int session_next_id(void);

typedef enum {
    FAILURE_INVALID,     // the input breaks its own rules
    FAILURE_UNSUPPORTED, // the input is fine, but dnnc cannot do it
    FAILURE_USAGE,       // the command line is wrong
    FAILURE_BUG,
} FailureKind;

typedef struct {
    FailureKind kind;
    const char *message;
} Failure;

_Noreturn void fail_as(FailureKind kind, const char *format, ...) PRINTF_LIKE(2);
#define fail(...) fail_as(FAILURE_INVALID, __VA_ARGS__)
#define unsupported(...) fail_as(FAILURE_UNSUPPORTED, __VA_ARGS__)
#define ASSERT(condition)                                                                          \
    ((condition) ? (void)0 : fail_as(FAILURE_BUG, "%s: expected %s", __func__, #condition))

// Runs `work`, and returns NULL or its failure, which is valid until the next one.
const Failure *attempt(void (*work)(void *), void *argument);

// Likewise, in a session that ends with it. It may read this session's plain data, but must
// neither extend it nor use its expressions.
const Failure *attempt_in_own_session(void (*work)(void *), void *argument);

// The same, but its failure becomes this session's.
void in_own_session(void (*work)(void *), void *argument);

// Runs `work`, and puts `context` in front of the message if it fails.
void with_context(const char *context, void (*work)(void *), void *argument);

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_mul(int64_t a, int64_t b);

static inline int64_t ceil_quotient(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t multiple) {
    return ceil_quotient(a, multiple) * multiple;
}
