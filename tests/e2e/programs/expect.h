// A user program exits with 1 on a surprise.
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect(condition, #condition, __LINE__)

static inline void expect(bool holds, const char *condition, int line) {
    if (holds)
        return;
    fprintf(stderr, "line %d: expected %s\n", line, condition);
    exit(1);
}
