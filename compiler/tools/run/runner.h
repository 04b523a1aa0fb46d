// Builds a bundle with the user's C compiler, and runs its bench driver in a child process. dnnc
// never loads generated code or an OpenCL driver itself: libclang and those drivers clash.
#pragma once

#include "targets/bundle/bundle.h"

typedef struct {
    const Bundle *bundle;
    const char *folder, *program;
    Strings launcher;       // the words that start it as an MPI job, if it is one
    bool is_quiet;          // what a successful run prints is dropped
    bool shows_no_progress; // since its caller does
} Runner;

Runner build_runner(const Bundle *bundle);

// The same, with the bundle's MPI file and linked by $MPICC. launcher.h starts such a program.
Runner build_mpi_runner(const Bundle *bundle);

// The same bundle with one more file, libNAME.so.
const Bundle *with_shared_library(const Bundle *bundle);

// The words of the variable, or else the program `usual`. It fails if there is no such program.
Strings mpi_tool(const char *variable, const char *usual);

// `inputs` has one entry for each port; NULL ones are seeded. Returns one tensor for each output.
Tensor **run_once(const Runner *runner, Tensor **inputs, Strings flags);

// What starts the program, before any options of its own.
Strings program_command(const Runner *runner);

// What starts the driver with these inputs, for as long as the runner's folder exists.
Strings driver_command(const Runner *runner, Tensor **inputs, Strings flags);

// Lets the driver time the model and print its report.
void run_timed(const Runner *runner, Tensor **inputs, Strings flags);
