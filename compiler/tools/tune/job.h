// Work in a process of its own, which can be stopped together with all that it has started. So a
// slow C compiler or driver cannot outlast the budget, and a compilation leaves no memory behind.
#pragma once

#include "compiler/support/files.h"

typedef struct {
    const char *folder;
    double budget, started, deadline; // the last two in `clock_seconds`
    const char *activity;             // to show while a job runs
} Workshop;

typedef enum { JOB_DONE, JOB_FAILED, JOB_STOPPED } JobEnd;

typedef struct {
    JobEnd end;          // it is stopped by the deadline, or by an interruption
    FailureKind kind;    // of a failure
    const char *message; // likewise
} JobResult;

double clock_seconds(void);

// From now on, SIGINT, SIGTERM and SIGHUP only stop the jobs.
void catch_interruptions(void);
bool is_interrupted(void);

// A job that takes longer than `most_seconds` has failed. What it prints stays in two files until
// the next job.
JobResult run_job(const Workshop *workshop, double most_seconds, void (*work)(void *),
                  void *argument);
const char *job_output_path(const Workshop *workshop);
const char *job_log(const Workshop *workshop); // the start of its standard error
