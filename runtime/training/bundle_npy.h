// The header of a .npy file whose elements are used where they lie. dnnc reads this too.
#ifndef BUNDLE_NPY_H
#define BUNDLE_NPY_H

#include "runtime/core/bundle_api.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *data;
    int32_t type, rank;
    int64_t shape[BUNDLE_MAX_RANK];
    bool is_big_endian, is_column_major;
} NpyArray;

static inline const char *npy_entry(const char *header, const char *key) {
    const char *found = strstr(header, key);
    found = found ? strchr(found, ':') : NULL;
    return found ? found + 1 + strspn(found + 1, " ") : "";
}

// As NumPy writes it, such as "f4". NULL for a type that NumPy lacks.
static inline const char *npy_code(int32_t type) {
    static const char *const codes[] = {
        [BUNDLE_BOOL] = "b1",    [BUNDLE_INT8] = "i1",    [BUNDLE_INT16] = "i2",
        [BUNDLE_INT32] = "i4",   [BUNDLE_INT64] = "i8",   [BUNDLE_UINT8] = "u1",
        [BUNDLE_UINT16] = "u2",  [BUNDLE_UINT32] = "u4",  [BUNDLE_UINT64] = "u8",
        [BUNDLE_FLOAT16] = "f2", [BUNDLE_FLOAT32] = "f4", [BUNDLE_FLOAT64] = "f8"};
    return type < (int32_t)(sizeof codes / sizeof *codes) ? codes[type] : NULL;
}

// Returns the bytes of one element, or 0.
static inline int read_npy_type(const char *text, NpyArray *array) {
    if (strlen(text) < 5 || !strchr("<>|=", text[1]) || text[4] != text[0])
        return 0;
    array->is_big_endian = text[1] == '>';
    for (array->type = 0; array->type <= BUNDLE_UINT64; array->type++)
        if (npy_code(array->type) && !strncmp(text + 2, npy_code(array->type), 2))
            return text[3] - '0';
    return 0;
}

// Returns NULL, or what is wrong with the file.
static inline const char *view_npy(const void *file, size_t size, NpyArray *array) {
    const unsigned char *bytes = file;
    char header[4096] = "";
    if (size < 12 || memcmp(bytes, "\x93NUMPY", 6) != 0 || bytes[6] < 1 || bytes[6] > 3)
        return "this is not a .npy file";
    const size_t start = bytes[6] == 1 ? 10 : 12;
    uint32_t length = 0;
    memcpy(&length, bytes + 8, start - 8);
    if (length > size - start)
        return "the file is truncated";
    memcpy(header, bytes + start, length < sizeof header ? length : sizeof header - 1);
    *array = (NpyArray){.data = (const char *)file + start + length};
    double needed = read_npy_type(npy_entry(header, "descr"), array);
    if (needed == 0)
        return "its elements are not plain numbers";
    array->is_column_major = !strncmp(npy_entry(header, "fortran_order"), "True", 4);
    const char *at = npy_entry(header, "shape");
    if (*at++ != '(')
        return "its header has no shape";
    while (*(at += strspn(at, " ,L")) != ')') {
        char *rest;
        const int64_t extent = strtoll(at, &rest, 10);
        if (rest == at || extent < 0 || array->rank == BUNDLE_MAX_RANK)
            return "its shape is damaged, or has too many axes";
        array->shape[array->rank++] = extent;
        needed *= (double)extent;
        at = rest;
    }
    return needed > (double)(size - start - length) ? "the file is truncated" : NULL;
}

// How many of the examples --validate keeps out of training.
static inline int64_t held_out_count(int64_t examples, double fraction) {
    const int64_t count = (int64_t)((double)examples * fraction + 0.5);
    return fraction > 0 && !count ? 1 : count;
}

enum { DEFAULT_BATCH = 32 };

#endif
