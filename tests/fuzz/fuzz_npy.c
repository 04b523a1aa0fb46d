// Reads a .npy file.
#include "reader.h"
#include "run/data.h"

static void decode(void *contents) {
    read_all_of(decode_npy(*(Bytes *)contents));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(decode, data, size);
}
