// Several programs at once, one for each processor that dnnc may use.
#pragma once

#include "compiler/support/files.h"

typedef struct {
    const char *doing; // for the progress line
    Strings command;
    const char *log_path;
    bool has_run;
    int status; // as that of run_process
} Process;

typedef LIST(Process) Processes;

// Starts them in order, and none after one has failed. Returns when all that started have ended.
void run_in_parallel(Processes processes);
