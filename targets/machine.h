// A machine is data: what the passes and schedules need to know to choose layouts and tiles.
#pragma once

#include "support/session.h"

typedef struct {
    const char *name;
    int lanes;     // float32 lanes of a vector
    int registers; // vector registers
    int64_t l1_bytes, l2_bytes;

    // A device runs one register tile in each work-item, has no scratch, and has its own memory.
    bool is_device;
} Machine;
