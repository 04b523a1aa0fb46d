// Reads a .npy file.
#include "compiler/tools/run/data.h"
#include "compiler/tools/run/string_data.h"
#include "reader.h"

static void decode(void *contents) {
    read_all_of(decode_npy(*(Bytes *)contents));
}

static void decode_strings(void *contents) {
    summarize_strings("x", decode_npy_strings(*(Bytes *)contents));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_reader(decode_strings, data, size);
    return try_reader(decode, data, size);
}
