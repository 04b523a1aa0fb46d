// An executable: a graph lowered for one machine, as kernels, weights and a host driver.
#pragma once

#include "compiler/plan/memory.h"
#include "compiler/support/files.h"
#include "targets/addresses.h"
#include "targets/target.h"

// One distinct kernel. Launches whose kernels print alike share it.
typedef struct {
    const char *name;
    const char *text; // with gaps for its names; see kernel_text.h
    const Kernel *kernel;
    int buffer_count, uses;
    const char *stage_tag; // starts the names of its stages' functions
} Function;

typedef struct {
    const char *name;
    const Kernel *kernel;
    const Function *function;
    double trips; // how often a typical run gets here
} Launch;

typedef struct {
    Pieces pieces;
    int64_t bytes;
    uint64_t fingerprint;
    Table offsets;    // tensor -> its offset, as an expression
    Table by_content; // hash -> tensor
} Weights;

typedef struct Executable {
    const Graph *graph;
    const Plan *plan;
    const Target *target;
    LIST(Function *) functions;
    LIST(Launch *) launches;
    Table launch_of;     // node -> launch
    Expr *scratch_bytes; // per thread, as a function of the largest input sizes
    MemoryPlan *memory;
    Weights *weights;
    NamedAddresses *addresses; // shared with the alternative, as the weights are
    Stmts driver;              // the body of the run function
    Stmts planner;             // the body of the function that sizes the workspace

    // The same model and weights for the target's other machine, with kernels of its own; or NULL.
    const struct Executable *alternative;
    const char *prefix; // sets an alternative's names apart
} Executable;

// Lowers and prints every kernel, and merges those that are identical.
void add_kernels(Executable *executable);

// Where a weight lies in the weights. It is computed and added when it is first asked for.
Expr *weight_offset(Weights *weights, Tensor *tensor);

void add_driver(Executable *executable);

// Fails if a kernel or the driver breaks a rule of the loop IR.
void verify_executable(const Executable *executable);

// The bytes of workspace and of scratch with every input size at its bound; false if one has none.
bool bounded_workspace(const Executable *executable, int64_t *shared, int64_t *per_thread);
