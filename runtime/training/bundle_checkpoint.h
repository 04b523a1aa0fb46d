// A checkpoint is a safetensors file: the length of a JSON header as eight bytes, that header, and
// the tensors' bytes. Each parameter is a float32 tensor under its own name. dnnc reads this too.
#ifndef BUNDLE_CHECKPOINT_H
#define BUNDLE_CHECKPOINT_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// The values of "format" and "version" in the header's metadata.
#define CHECKPOINT_FORMAT "dnnc-checkpoint"
#define CHECKPOINT_VERSION "1"

// All other tensors' names start with this.
#define CHECKPOINT_PREFIX "dnnc."
#define CHECKPOINT_HISTORY CHECKPOINT_PREFIX "history"

// The metadata come first, within this many bytes.
enum { CHECKPOINT_METADATA_BYTES = 2048 };

// Into how many shards the training loop cut its batches. Loading checks the file afterwards.
static inline int64_t checkpoint_shards(const void *start, size_t bytes) {
    static const char key[] = "\"--shards\":\"";
    char text[CHECKPOINT_METADATA_BYTES + 1] = "";
    memcpy(text, start, bytes < CHECKPOINT_METADATA_BYTES ? bytes : CHECKPOINT_METADATA_BYTES);
    const char *note = strstr(text + sizeof(uint64_t), key);
    const long long shards = note ? strtoll(note + strlen(key), NULL, 10) : 1;
    return shards > 1 && shards <= INT32_MAX ? shards : 1;
}

// With --sync step. The first two are 0 if there is no --shards, or no checkpoint.
static inline int64_t shards_of_run(int64_t given, int64_t saved, int processes) {
    return given ? given : saved > processes ? saved : processes;
}

// The columns of the history that the training loop keeps. The last two are NaN at most steps.
enum {
    HISTORY_EPOCH, // from 1
    HISTORY_LOSS,
    HISTORY_TERMS,
    HISTORY_CORRECT,
    HISTORY_GRADIENT_NORM,
    HISTORY_LEARNING_RATE,
    HISTORY_VALIDATION_LOSS,
    HISTORY_VALIDATION_ACCURACY,
    HISTORY_COLUMNS
};

typedef struct {
    double loss, accuracy;
} EpochMeans;

static inline EpochMeans mean_of_rows(const float *rows, int64_t count) {
    double loss = 0;
    double correct = 0;
    double terms = 0;
    for (const float *row = rows; count--; row += HISTORY_COLUMNS) {
        loss += (double)row[HISTORY_LOSS] * row[HISTORY_TERMS];
        correct += row[HISTORY_CORRECT];
        terms += row[HISTORY_TERMS];
    }
    return (EpochMeans){loss / terms, correct / terms};
}

// The metadata's "checksum" is the sum of this over the tensors.
static inline uint64_t checksum_of_floats(const void *values, int64_t count) {
    uint64_t sum = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t word;
        memcpy(&word, (const char *)values + i * 4, sizeof word);
        sum += ((uint64_t)word + 1) * ((2 * (uint64_t)i + 1) * 0x9e3779b97f4a7c15U);
    }
    return sum;
}

#endif
