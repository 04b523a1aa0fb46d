#include "compiler/tools/tune/job.h"

#include "compiler/support/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

enum { FIRST_FAILURE_STATUS = 64 }; // plus its kind

static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t interrupted;

double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void note_interruption(int number) {
    (void)number;
    interrupted = true;
}

void catch_interruptions(void) {
    for (int i = 0; i < COUNT_OF(interruptions); i++)
        if (signal(interruptions[i], note_interruption) == SIG_IGN) // as under nohup
            signal(interruptions[i], SIG_IGN);
}

bool is_interrupted(void) {
    return interrupted;
}

const char *job_output_path(const Workshop *workshop) {
    return path_join(workshop->folder, "output");
}

static const char *log_path(const Workshop *workshop) {
    return path_join(workshop->folder, "log");
}

const char *job_log(const Workshop *workshop) {
    char text[4000];
    FILE *file = fopen(log_path(workshop), "rb");
    if (!file)
        return "";
    size_t length = fread(text, 1, sizeof text, file);
    fclose(file);
    while (length && text[length - 1] == '\n')
        length--;
    return format("%.*s", (int)length, text);
}

typedef struct {
    const Workshop *workshop;
    void (*work)(void *);
    void *argument;
} Job;

static void redirect(int stream, const char *path, int flags) {
    int file = open(path, flags, 0600);
    if (file < 0 || dup2(file, stream) < 0)
        fail("cannot open '%s': %s", path, strerror(errno));
    close(file);
}

static void end_own_group(int number) {
    (void)number;
    kill(-getpid(), SIGKILL);
}

static void perform(void *context) {
    const Job *job = context;
    redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
    redirect(STDOUT_FILENO, job_output_path(job->workshop), O_WRONLY | O_CREAT | O_TRUNC);
    redirect(STDERR_FILENO, log_path(job->workshop), O_WRONLY | O_CREAT | O_TRUNC);
    job->work(job->argument);
    if (fflush(stdout) || ferror(stdout))
        fail("cannot write '%s': %s", job_output_path(job->workshop), strerror(errno));
}

// It ends without ending the session, whose temporary folders are still needed.
static _Noreturn void run_as_child(Job job, int report) {
    setpgid(0, 0);
    signal(SIGTERM, end_own_group);
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGTERM);
#endif
    const Failure *failure = attempt(perform, &job);
    if (failure)
        dprintf(report, "%s", failure->message);
    _exit(failure ? FIRST_FAILURE_STATUS + (int)failure->kind : 0);
}

// Returns whether the child has closed its end of the pipe in time.
static bool read_report(const Workshop *workshop, int report, double until, Text *message) {
    for (double now; (now = clock_seconds()) < until && !interrupted;) {
        show_progress("tuning, %.0f of %.0f s: %s", now - workshop->started, workshop->budget,
                      workshop->activity);
        if (poll(&(struct pollfd){report, POLLIN}, 1, (int)ceil(1e3 * fmin(until - now, 1))) <= 0)
            continue;
        char bytes[1024];
        ssize_t count = read(report, bytes, sizeof bytes);
        if (!count)
            return true;
        if (count > 0)
            text_append(message, bytes, (size_t)count);
    }
    return false;
}

static JobResult judge_status(int status, const char *message) {
    if (WIFSIGNALED(status))
        return (JobResult){JOB_FAILED, WTERMSIG(status) == SIGKILL ? FAILURE_INVALID : FAILURE_BUG,
                           format("stopped by a signal: %s", strsignal(WTERMSIG(status)))};
    int kind = WEXITSTATUS(status) - FIRST_FAILURE_STATUS;
    if (kind >= 0 && kind <= FAILURE_BUG)
        return (JobResult){JOB_FAILED, kind, message};
    if (WEXITSTATUS(status))
        return (JobResult){JOB_FAILED, FAILURE_BUG, format("exit status %d", WEXITSTATUS(status))};
    return (JobResult){JOB_DONE};
}

JobResult run_job(const Workshop *workshop, double most_seconds, void (*work)(void *),
                  void *argument) {
    double until = fmin(workshop->deadline, clock_seconds() + most_seconds);
    if (interrupted || clock_seconds() >= workshop->deadline)
        return (JobResult){JOB_STOPPED};
    int ends[2];
    if (pipe(ends))
        fail("cannot make a pipe: %s", strerror(errno));
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    fflush(NULL);
    pid_t child = fork();
    if (child < 0)
        fail("cannot start a process: %s", strerror(errno));
    if (!child)
        run_as_child((Job){workshop, work, argument}, ends[1]);
    setpgid(child, child); // the child may not have got to it when the time is up
    close(ends[1]);
    Text message = {0};
    bool has_ended = read_report(workshop, ends[0], until, &message);
    close(ends[0]);
    if (!has_ended)
        kill(-child, SIGKILL);
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (has_ended)
        return judge_status(status, text_string(&message));
    if (interrupted || until == workshop->deadline)
        return (JobResult){JOB_STOPPED};
    return (JobResult){JOB_FAILED, FAILURE_INVALID, format("it took over %.0f s", most_seconds)};
}
