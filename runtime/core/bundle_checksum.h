// The checksum of the weights, which the compiler records and creation computes again.
//
// It is two sums. The plain one, of 32-bit words, is certain to change when one word does, and so
// when one bit does. The other adds the product of each pair of words, after an exclusive or with
// keys that depend on the pair's position, so it also changes when data move or errors cancel.
// Sums may be taken in any order, which lets vectors and threads share the work. This finds
// damage, and is no defence against someone who forges a file.
#ifndef BUNDLE_CHECKSUM_H
#define BUNDLE_CHECKSUM_H

#include "runtime/core/bundle_runtime.h"

#include <string.h>

// The last block of the weights is filled up with zeros.
enum { CHECKSUM_BLOCK_BYTES = 4096 };

// A fixed number of trips lets C compilers vectorise this loop at -O2.
static inline void add_block_to_checksum(bundle_checksum *checksum, const char *block,
                                         uint64_t block_number) {
    enum { PAIRS = CHECKSUM_BLOCK_BYTES / 8 };
    const uint32_t first_step = 0x9e3779b9U;
    const uint32_t second_step = 0x85ebca6bU;
    uint32_t first_key = (uint32_t)(block_number * PAIRS + 1) * first_step;
    uint32_t second_key = (uint32_t)(block_number * PAIRS + 1) * second_step;
    uint32_t words = 0;
    uint64_t products = 0;
    for (size_t pair = 0; pair < PAIRS; pair++) {
        uint32_t first;
        uint32_t second;
        memcpy(&first, block + 8 * pair, sizeof first);
        memcpy(&second, block + 8 * pair + 4, sizeof second);
        words += first + second;
        products += (uint64_t)(first ^ first_key) * (second ^ second_key);
        first_key += first_step;
        second_key += second_step;
    }
    checksum->words += words;
    checksum->products += products;
}

#endif
