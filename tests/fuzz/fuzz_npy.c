// Reads a .npy file.
#include "compiler/tools/run/data.h"
#include "reader.h"

static void decode(void *contents) {
    read_all_of(decode_npy(*(Bytes *)contents));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(decode, data, size);
}
