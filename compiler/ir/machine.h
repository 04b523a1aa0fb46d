// A machine is data: what it can do, and what that costs. Passes and planners read these figures,
// and never ask what kind of machine they describe.
#pragma once

#include "compiler/support/session.h"

typedef struct Machine Machine;

typedef struct {
    int compute_units, lanes_per_unit;
    int busy_items; // enough work-items to hide the latency of memory
    int memory_latency, cache_bytes_per_cycle;
    int launch_cycles; // between one kernel and the next
} GroupCosts;

// Estimates only rank alternatives, so rough figures serve. Times are cycles of one core.
typedef struct {
    double multiply_adds_per_cycle, loads_per_cycle; // of whole vectors
    double multiply_add_latency;
    double
        exposed_load_share; // of the time of a product's loads, which its arithmetic does not hide
    double l2_bytes_per_cycle, l3_bytes_per_cycle, memory_bytes_per_cycle;

    // The share of a cache that each kind of data can count on, beside whatever else is in it.
    struct {
        double panel;       // of packed weights, in L1
        double whole_panel; // in L2; a deeper one is cut into blocks
        double tensor;      // that is still in L2 from the kernel, or the task, before
        double reread;      // the data that a product reads again for each panel
        double widened;     // a panel of narrow weights, as float32
        double scratch;     // of one task
    } cache_share;

    double task_cycles;       // to pick a task and find its block
    double launch_cycles;     // of any kernel
    double rendezvous_cycles; // to wake the threads for a kernel, and wait for them
    double read_cycles;       // that the host waits for a value from a kernel; 0 if it never does

    // The fewest steps of a scan, a sort or a scatter that are worth a task of their own.
    int64_t task_steps;

    // Tasks must not depend on the number of threads, so a plan is judged on a mix of them: the
    // cycles for which that many would wait for each other count with this weight. A wait of up to
    // `tolerated_cycles` for each task counts as none.
    struct {
        double threads, weight, tolerated_cycles;
    } thread_mix[4];

    // Of Winograd's transforms, for one vector: of data, and of narrow weights in each run.
    double data_transform_cycles, weight_transform_cycles;

    // What memory is worth: for each byte that an algorithm adds to the weights, and for the square
    // of each workspace tensor's bytes.
    double weight_byte_cycles, squared_byte_cycles;

    // A whole float32 product, with its best register tile.
    double (*product_cycles)(const Machine *machine, int64_t rows, int64_t columns, int64_t depth);

    GroupCosts groups; // where work-groups do the work
} CostModel;

struct Machine {
    const char *name;
    const char *tuning_prefix; // sets its keys in a tuning file apart; may be NULL
    int lanes;                 // float32 lanes of a vector
    int registers;             // vector registers
    int64_t l1_bytes, l2_bytes;
    const char *step_hint; // a macro of its header that stands before a product's innermost loop

    // How many products an integer dot product sums in each lane: 2 of int16 data, or 4 of bytes,
    // which are unsigned unless it says otherwise. 0 if it has none.
    int dot_group;
    bool dots_signed_bytes;
    bool has_saturating_dots;        // of bytes, into 16 bits; see microkernels/checked_dots.c
    bool has_one_integer_multiplier; // for vectors; see microkernels/crossed_pairs.c
    bool dots_bfloat16;              // it has a dot product of bfloat16 pairs, which --bf16 may use
    bool has_slow_floats;            // or none; see passes/quant/no_floats.c
    bool is_single_issue;            // so that every instruction counts, and none hides another
    bool splits_rows;                // its header has what microkernels/split_row.c calls

    int haste;              // how much more time counts than memory; see targets/cpu/small_memory.c
    int address_multiple;   // of elements, if its vectors count on aligned buffers; or 0
    int panel_width;        // of packed weights, if several machines read them; or 0
    int common_panel_width; // likewise, but a tile may span several such panels; or 0
    int64_t largest_weight_bytes; // of one tensor; 0 for no limit
    int64_t most_program_tasks;   // that a program's iterations are dealt out to; 0 for no limit

    int group_size;      // the most work-items that cooperate; 0 if none do
    int64_t local_bytes; // of the memory that they share

    CostModel costs;
};
