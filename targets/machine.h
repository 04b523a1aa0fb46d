// A machine is data: what the passes and schedules need to know to choose layouts and tiles.
#pragma once

#include "compiler/support/session.h"

typedef struct {
    const char *name;
    int lanes;     // float32 lanes of a vector
    int registers; // vector registers
    int64_t l1_bytes, l2_bytes;

    // How many products an integer dot product sums in each lane: 2 of int16 data, or 4 of bytes,
    // which are unsigned unless it says otherwise. 0 if it has none.
    int dot_group;
    bool dots_signed_bytes;
    bool splits_rows; // to multiply one row by 4-bit weights; see schedule/nibbles.c

    bool saves_memory;   // a microcontroller: weights and workspace must not grow to save time
    double memory_price; // in cycles, of the square of each workspace tensor's bytes

    bool is_device;  // it has memory of its own
    int panel_width; // of packed weights, where several machines read the same ones; or 0

    // On a GPU, a task is one register tile for a work-item, or a block for a work-group.
    bool is_gpu;
    int group_size;      // the most work-items that cooperate; 0 if none do
    int64_t local_bytes; // of the memory that they share
} Machine;
