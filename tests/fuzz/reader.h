// Runs one of the compiler's readers on a fuzzer's input.
#pragma once

#include "compiler/ir/tensor.h"
#include "compiler/support/files.h"
#include "fuzz.h"

// A tensor must hold all the bytes that its shape promises, which AddressSanitizer checks.
static inline void read_all_of(const Tensor *tensor) {
    volatile uint64_t hash = hash_bytes(0, tensor->data, (size_t)tensor_bytes(tensor)->lo);
    (void)hash;
}

// `work` is given a pointer to Bytes. It may refuse them, but never as a bug in dnnc.
static inline int try_reader(void (*work)(void *), const uint8_t *data, size_t size) {
    limit_processor_seconds(HANG_SECONDS);
    session_begin();
    const Failure *failure = attempt(work, &(Bytes){data, size});
    if (failure && (failure->kind == FAILURE_BUG || !*failure->message))
        report(failure->message);
    session_end();
    limit_processor_seconds(0);
    return 0;
}
