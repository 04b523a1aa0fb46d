#include "targets/executable.h"

#include "compiler/ir/evaluate.h"

#include <inttypes.h>
#include <string.h>

const KernelSet *main_set(const Executable *executable) {
    return executable->sets.at[0];
}

const char *name_of_set(const KernelSet *set) {
    return set->backend->name ? set->backend->name : set->backend->machine->name;
}

const struct InstructionSet *isa_of_set(const KernelSet *set) {
    return set->backend->isa ? set->backend->isa : set->executable->target->host_isa;
}

bool largest_workspace(const Executable *executable, int64_t *shared, int64_t *per_thread) {
    *shared = *per_thread = 0;
    for (int i = 0; i < (executable->target->is_device ? 1 : executable->sets.count); i++) {
        int64_t own;
        int64_t scratch;
        if (!bounded_workspace(executable->sets.at[i], &own, &scratch))
            return false;
        *shared = MAX(*shared, own);
        *per_thread = MAX(*per_thread, scratch);
    }
    return true;
}

Expr *weight_offset(Weights *weights, Tensor *tensor) {
    static const uint8_t padding[BUFFER_ALIGNMENT];
    if (table_get(&weights->offsets, tensor))
        return table_get(&weights->offsets, tensor);
    Bytes data = {tensor_data(tensor), (size_t)tensor_bytes(tensor)->lo};
    uint64_t hash = hash_bytes(0, data.at, data.count);
    const char *key = format("%" PRIx64 " %zu", hash, data.count);
    const Tensor *twin = table_get_named(&weights->by_content, key);
    Expr *offset = twin && !weights->is_updatable && !memcmp(twin->data, data.at, data.count)
                       ? table_get(&weights->offsets, twin)
                       : NULL;
    if (!offset) {
        offset = integer(weights->bytes);
        int64_t padded = round_up((int64_t)data.count, BUFFER_ALIGNMENT);
        PUSH(weights->pieces, data);
        PUSH(weights->pieces, (Bytes){padding, (size_t)padded - data.count});
        weights->bytes += padded;
        weights->fingerprint = hash_word(weights->fingerprint, hash);
        table_set_named(&weights->by_content, key, tensor);
    }
    table_set(&weights->offsets, tensor, offset);
    return offset;
}
