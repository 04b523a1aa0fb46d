#include "compiler/tools/run/launcher.h"

#include "compiler/tools/run/runner.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

// The job's processes may be on other machines, where they cannot see dnnc. So a child waits on a
// pipe, which closes when dnnc ends.
int run_launcher(Strings command, const char *log_path) {
    int launcher = start_process(command, log_path);
    int ends[2];
    int watcher = pipe(ends) ? -1 : fork();
    if (watcher < 0) {
        int error = errno;
        kill(launcher, SIGTERM);
        fail("cannot watch '%s': %s", command.at[0], strerror(error));
    }
    if (!watcher) {
        close(ends[1]);
        if (!read(ends[0], &(char){0}, 1))
            kill(launcher, SIGTERM);
        _exit(0);
    }
    int status = wait_for_process(&launcher);
    kill(watcher, SIGKILL);
    wait_for_process(&watcher);
    close(ends[0]);
    close(ends[1]);
    return status;
}
