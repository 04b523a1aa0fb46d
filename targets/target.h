// A target: the machines that one bundle serves, and how its source text is spelled.
#pragma once

#include "compiler/plan/planner.h"
#include "targets/lower/kernel.h"
#include "targets/print/printer.h"

// How kernels are made for one machine.
typedef struct {
    const Machine *machine;
    const Planner *planner;
    StageEmitter *emit_stage;
    Dialect dialect;
    bool is_fallback;                      // it gets no set if the one before fits its machine too
    const char *name;                      // if not the machine's
    const struct InstructionSet *isa;      // if it is one of a CPU bundle's several; or else NULL
    bool (*is_useful)(const Graph *graph); // once the passes have run; NULL for always
} Backend;

typedef struct {
    const char *name;
    // Each gets a set of kernels. They share weights, which are packed for the last.
    LIST(Backend) backends;
    // If not NULL, the passes serve this machine instead, and each backend packs for itself.
    const Machine *common_machine;
    const char *isa;                       // as --isa names it; NULL for a device
    const struct InstructionSet *host_isa; // of the C in the bundle
    const char *const *runtime_files;      // beyond those of every bundle; ends with NULL
    const char *compiler, *compiler_flags; // NULL for the system's own, as it is
    const char *libraries;
    bool is_webassembly; // with an ES module; a freestanding bundle never is
    bool is_freestanding;
    bool is_device; // it has memory of its own, and compiles its kernels when it is first used

    // What follows a kernel's name, up to its first statement. It may open a loop.
    void (*print_parameters)(Printer *printer, const Kernel *kernel);
    const char *kernel_qualifiers;

    // The type of a stage's parameter, to which its name is appended.
    const char *(*pointer_type)(const KernelBuffer *buffer);
} Target;

// `isa` may be NULL, for the best of this machine. Without `vectorizes`, code is plain loops.
Target *cpu_target(const char *isa, bool vectorizes);
const Target *freestanding_target(const char *isa, bool vectorizes);  // portable by default
const Target *several_sets_target(const char *isas, bool vectorizes); // creation picks one
const Target *webassembly_target(bool vectorizes);
const Target *opencl_target(bool vectorizes);

const Machine *machine_for_passes(const Target *target);

// The same target, with its processors' tasks sized for this many threads.
const Target *sized_for_cores(const Target *target, int cores);

// The machine for -O0: one element at a time.
const Machine *scalar_machine(const Machine *machine);

// Declares a kernel's scalar from `text`, the int64 that the host passed.
void print_scalar_parameter(Printer *printer, Expr *scalar, const char *text);
Expr *as_argument(Expr *scalar);
