// An executable: a model's weights, and for each of the target's machines a set of kernels with the
// host driver that launches them.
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

typedef struct Launch {
    const char *name;
    const Kernel *kernel;
    const Function *function;
    double trips;              // how often a run of the sizes that it was planned for gets here
    Expr *condition;           // of its variant
    Expr *check;               // that its indices fit their type
    bool is_typical;           // it runs at the typical sizes
    const struct Launch *next; // among those of one step's variants
} Launch;

typedef struct {
    Pieces pieces;
    int64_t bytes;
    uint64_t fingerprint; // of their bytes; or if they are updatable, of the code that reads them
    bool is_updatable;
    Strings flags;    // with which `dnnc weights` compiles another model into the same code
    Table offsets;    // tensor -> its offset, as an expression
    Table by_content; // hash -> tensor
} Weights;

typedef struct Executable Executable;

typedef struct {
    const Executable *executable;
    const Backend *backend;
    const Plan *plan;
    const char *prefix; // sets its names apart from the first set's
    LIST(Function *) functions;
    LIST(Launch *) launches;
    Table launch_of;     // node -> the first of its launches
    Expr *index_check;   // the part of its launches' checks that the input sizes decide
    Expr *scratch_bytes; // per thread, as a function of the largest input sizes
    MemoryPlan *memory;
    Stmts driver;  // the body of the run function
    Stmts planner; // the body of the function that sizes the workspace
} KernelSet;

struct Executable {
    const Graph *graph; // for its ports and dimensions. A set's nodes are those of its plan
    const Target *target;
    Weights *weights;
    NamedAddresses *addresses;
    LIST(const KernelSet *) sets;
    const struct SplitBuild *split; // NULL unless parts do its work; see bundle/split.h
};

// The set that summaries speak of: a device's for GPUs, or a processor's best.
const KernelSet *main_set(const Executable *executable);

const char *name_of_set(const KernelSet *set); // as the option `schedules` spells it
const struct InstructionSet *isa_of_set(const KernelSet *set); // that its C is compiled for

// Lowers and prints every kernel, and merges those that are identical.
void add_kernels(KernelSet *set);

// Where a weight lies in the weights. It is computed and added when it is first asked for.
Expr *weight_offset(Weights *weights, Tensor *tensor);

void add_driver(KernelSet *set);

// For host code: gives each input dimension its value from a C array; names the node in a message.
void declare_dims(Code *code, const Graph *graph, const char *array);
const char *message_about(const Node *node, const char *message);

// The body of the function that tells the outputs' shapes before a run.
Stmts output_shapes(const Graph *graph);

// The body of the function that tells a device each launch's scratch and tasks.
Stmts scratch_needs(const KernelSet *set);

// Whether the machine's work-groups and local memory are large enough for every kernel.
bool fits_machine(const KernelSet *set, const Machine *machine);

// A hash of all that the executable does with its weights, and of its ports. It is blind to the
// names of nodes and weights.
uint64_t code_fingerprint(const Executable *executable);

// Fails if a kernel or the driver breaks a rule of the loop IR.
void verify_kernel_set(const KernelSet *set);

// The bytes of workspace and of scratch with every input size at its bound; false if one has none.
bool bounded_workspace(const KernelSet *set, int64_t *shared, int64_t *per_thread);

// The same, and the most of any set that creation may choose on a processor.
bool largest_workspace(const Executable *executable, int64_t *shared, int64_t *per_thread);
