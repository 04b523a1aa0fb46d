// Reads a .pb file as each kind of value.
#include "compiler/tools/run/data.h"
#include "reader.h"

static void decode_as(Bytes contents, const Role *roles, int width) {
    Port ports[3];
    Tensor *tensors[3];
    for (int i = 0; i < width; i++)
        ports[i] = (Port){"x", roles[i], new_tensor(TYPE_F32, DIMS(integer(2)))};
    decode_value(contents, ports, width, tensors);
    for (int i = 0; i < width; i++)
        read_all_of(tensors[i]);
}

static void as_tensor(void *contents) {
    decode_as(*(Bytes *)contents, (Role[]){ROLE_TENSOR}, 1);
}

static void as_sequence(void *contents) {
    decode_as(*(Bytes *)contents, (Role[]){ROLE_ELEMENTS, ROLE_SHAPES}, 2);
}

static void as_strings(void *contents) {
    decode_as(*(Bytes *)contents, (Role[]){ROLE_BYTES, ROLE_ENDS}, 2);
}

static void as_optional_tensor(void *contents) {
    decode_as(*(Bytes *)contents, (Role[]){ROLE_PRESENT, ROLE_TENSOR}, 2);
}

static void as_optional_sequence(void *contents) {
    decode_as(*(Bytes *)contents, (Role[]){ROLE_PRESENT, ROLE_ELEMENTS, ROLE_SHAPES}, 3);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_reader(as_tensor, data, size);
    try_reader(as_sequence, data, size);
    try_reader(as_strings, data, size);
    try_reader(as_optional_tensor, data, size);
    return try_reader(as_optional_sequence, data, size);
}
