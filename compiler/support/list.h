// Growable arrays in the session's memory. A zeroed list is empty.
#pragma once

#include "compiler/support/session.h"

#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *at;                                                                                  \
        int count, capacity;                                                                       \
    }

void *list_grow(void *items, int count, int *capacity, size_t item_size);

// `item` is evaluated first, so it may itself read or extend the list.
#define PUSH(list, ...)                                                                            \
    do {                                                                                           \
        __typeof__(*(list).at) pushed_ = (__VA_ARGS__);                                            \
        (list).at = list_grow((list).at, (list).count, &(list).capacity, sizeof pushed_);          \
        (list).at[(list).count++] = pushed_;                                                       \
    } while (0)

// Declares `item` as a copy of each element in turn. `break` and `continue` work as usual.
#define FOR_EACH(item, list)                                                                       \
    for (int item##_index = 0, item##_done = 1; item##_done && item##_index < (list).count;        \
         item##_index++)                                                                           \
        for (__typeof__(*(list).at) item = (item##_done = 0, (list).at[item##_index]);             \
             !item##_done; item##_done = 1)

#define LAST(list) ((list).at[(list).count - 1])

typedef LIST(const char *) Strings;
typedef LIST(int64_t) Integers;
