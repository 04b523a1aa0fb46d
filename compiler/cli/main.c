#include "compiler/cli/help.h"
#include "compiler/cli/parse.h"
#include "compiler/support/terminal.h"

#include <signal.h>

static void dispatch(void *arguments) {
    Request request = parse_arguments(arguments);
    if (request.wants_help)
        print_help(request.command);
    else if (request.wants_version)
        puts("dnnc " DNNC_VERSION);
    else
        request.command->perform(&request.options);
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
