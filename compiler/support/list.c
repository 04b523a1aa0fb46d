#include "compiler/support/list.h"

#include <limits.h>
#include <string.h>

void *list_grow(void *items, int count, int *capacity, size_t item_size) {
    if (count < *capacity)
        return items;
    if (count > INT_MAX / 2)
        unsupported("a list has grown past %d items", count);
    *capacity = MAX(4, 2 * count);
    void *grown = allocate((size_t)*capacity, item_size);
    return count ? memcpy(grown, items, (size_t)count * item_size) : grown;
}
