// What a split bundle and its parts know of each other. Each part is a bundle with a prefix of its
// own, so these types have none, and a status is an int.
#ifndef BUNDLE_PARTS_H
#define BUNDLE_PARTS_H

#include <stdint.h>

enum { PART_RESULTS = 5, PART_TRAINER_BYTES = 256 };

// Memory on the host or on a device. `move` copies between it and the host.
typedef struct {
    int (*move)(void *owner, int64_t address, int64_t bytes, void *host);
    void *owner;
    int64_t address;
} PartMemory;

// A stream of bytes to each other part, and one from it.
typedef struct PartLinks PartLinks;
struct PartLinks {
    int (*send)(PartLinks *self, int peer, PartMemory from, int64_t bytes);
    int (*receive)(PartLinks *self, int peer, PartMemory to, int64_t bytes);
    void (*deliver)(PartLinks *self); // moves along what has been sent, and hardly waits
};

// In one of a part's slots, or among its parameters' first values.
enum { INITIAL_VALUES = -1 };

typedef struct {
    int64_t slot, offset;
} PartPlace;

// The options of a context. An empty text is the default.
typedef struct {
    int32_t threads, skips_weights_check;
    int64_t pool_bytes;
    int64_t micro_batch; // or 0
    int32_t batch_dim, cuts_outputs;
    char weights_folder[2048], program_cache[2048], device[256], schedules[16];
} PartSettings;

typedef enum {
    ORDER_START, // its PartSettings follow
    ORDER_RUN,
    ORDER_READ,
    ORDER_WRITE,
    ORDER_COPY,
    ORDER_STOP,
    ORDER_DISMISS
} PartOrderKind;

typedef struct {
    int64_t kind;
    int64_t part; // its address in the process that serves it
    PartPlace to, from;
    int64_t bytes;
    int64_t swaps_state; // an odd number of runs has swapped the two slots of each state
    char trainer[PART_TRAINER_BYTES];
    int64_t dims[]; // the largest, to start; or those of a run, and then those of its next state
} PartOrder;

typedef struct {
    int32_t status, threads;
    int64_t part;
    int64_t launch_count, pool_bytes_wanted;
    double results[PART_RESULTS]; // of a training action, summed over its micro-batches
    char message[512];            // the cause of a failure, or after a start, the device's name
    int64_t next_dims[];
} PartReport;

typedef struct {
    void (*start)(const PartSettings *settings, const int64_t *max_dims, PartLinks *links,
                  PartReport *report);
    void (*stop)(void *part);

    // Only part 0 has the tensors.
    int (*run)(void *part, const PartOrder *order, const void *inputs, void *outputs,
               PartReport *report);
    PartMemory (*locate)(void *part, PartPlace place, int is_read);
    int (*copy)(void *part, PartPlace to, PartPlace from, int64_t bytes);
    const char *(*error)(const void *part);
    int (*has_isa)(const char *name); // with or without an extension; a device has none
} PartProgram;

#endif
