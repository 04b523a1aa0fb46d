#include "compiler/cli/help.h"
#include "compiler/cli/parse.h"
#include "compiler/support/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

// A file that is opened later would take the place of a closed stream, and receive what is printed.
// A stand-in that cannot be written makes printing fail instead.
static void fill_closed_streams(void) {
    int file;
    do
        file = open("/dev/null", O_RDONLY);
    while (file >= 0 && file <= STDERR_FILENO);
    if (file >= 0)
        close(file);
}

// No single print is checked, since the stream remembers a failure, though not its cause.
static void expect_output_written(void) {
    if (fflush(stdout))
        fail("cannot write to standard output: %s", strerror(errno));
    if (ferror(stdout))
        fail("cannot write to standard output");
}

static void dispatch(void *arguments) {
    Request request = parse_arguments(arguments);
    if (request.wants_help)
        print_help(request.command);
    else if (request.wants_version)
        puts("dnnc " DNNC_VERSION);
    else
        request.command->perform(&request.options);
    expect_output_written();
}

static void report(const Failure *failure, const Command *command) {
    fprintf(stderr, "%s %s\n", styled(stderr, STYLE_ERROR, "dnnc:"),
            as_terminal_text(failure->message));
    if (failure->kind == FAILURE_USAGE)
        fprintf(stderr, "See `%s --help`.\n", command_title(command));
    if (failure->kind == FAILURE_BUG)
        fputs("This is a bug in dnnc, not in the model. Please report it; -O0 may avoid it.\n",
              stderr);
}

int main(int count, char **arguments) {
    arguments += count > 0;
    signal(SIGXFSZ, SIG_IGN); // a limit on the size of files then fails like a full disk
    fill_closed_streams();
    session_begin();
    const Failure *failure = attempt(dispatch, arguments);
    int status = !failure ? 0 : failure->kind == FAILURE_USAGE ? 2 : 1;
    clear_progress();
    fflush(stdout);
    if (failure)
        report(failure, command_of(arguments));
    session_end();
    return status;
}
