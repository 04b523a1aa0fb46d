// Starts a program that `build_mpi_runner` has built, as the processes of one MPI job.
#pragma once

#include "compiler/support/list.h"

// The words that go before the program's own command: $MPIRUN or mpirun, the count, and the user's
// `options`, which may be NULL and are split as a shell would.
Strings launcher_command(int processes, const char *options);

// As `run_process`. If dnnc is killed meanwhile, the launcher is asked to end its job.
int run_launcher(Strings command, const char *log_path);
