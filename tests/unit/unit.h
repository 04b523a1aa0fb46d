// What the unit tests share: a session for each test, and seeded random numbers.
#pragma once

#include "compiler/support/table.h"
#include "compiler/support/text.h"

#include <criterion/criterion.h>

#define SUITE(name) TestSuite(name, .init = session_begin, .fini = session_end, .timeout = 300)

// From `lo` to `hi`, both included. Each test is a process of its own, so each sees one sequence.
static inline int64_t random_between(int64_t lo, int64_t hi) {
    static uint64_t draws;
    return lo + (int64_t)((hash_word(1, ++draws) >> 16) % (uint64_t)(hi - lo + 1));
}

// As cr_assert, for loops: Criterion spends microseconds even on an assertion that holds.
#define CHECK(condition, ...)                                                                      \
    do {                                                                                           \
        if (!(condition))                                                                          \
            cr_assert_fail(__VA_ARGS__);                                                           \
    } while (0)
