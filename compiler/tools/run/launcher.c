#include "compiler/tools/run/launcher.h"

#include "compiler/tools/run/runner.h"

#include <stdlib.h>

Strings launcher_command(int processes, const char *options) {
    // Open MPI would bind each of two processes to one core, with all of its threads.
    setenv("OMPI_MCA_hwloc_base_binding_policy", "none", false);
    Strings command = mpi_tool("MPIRUN", "mpirun");
    PUSH(command, "-n");
    PUSH(command, format("%d", processes));
    Strings words = {0};
    if (options && !split_shell_words(options, &words))
        fail_as(FAILURE_USAGE, "--launcher-options has a quote that is not closed: %s", options);
    FOR_EACH (word, words)
        PUSH(command, word);
    return command;
}
