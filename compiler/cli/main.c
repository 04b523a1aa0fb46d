#include "cli/commands.h"

#include <stdio.h>

static void dispatch(void *arguments) {
    Options options = parse_options(arguments);
    switch (options.command) {
    case COMMAND_COMPILE: command_compile(&options); break;
    case COMMAND_RUN: command_run(&options); break;
    case COMMAND_VERIFY: command_verify(&options); break;
    case COMMAND_BENCH: command_bench(&options); break;
    case COMMAND_OPERATORS: command_operators(); break;
    case COMMAND_HELP: fputs(help_text(), stdout); break;
    case COMMAND_VERSION: puts("dnnc " DNNC_VERSION); break;
    }
}

int main(int count, char **arguments) {
    static const char *const advice[] = {
        [FAILURE_INVALID] = "",
        [FAILURE_UNSUPPORTED] = "",
        [FAILURE_USAGE] = "\nSee `dnnc --help`.",
        [FAILURE_BUG] =
            "\nThis is a bug in dnnc, not in the model. Please report it; -O0 may avoid it.",
    };
    session_begin();
    const Failure *failure = attempt(dispatch, arguments + (count > 0));
    int status = !failure ? 0 : failure->kind == FAILURE_USAGE ? 2 : 1;
    fflush(stdout);
    if (failure)
        fprintf(stderr, "dnnc: %s%s\n", as_terminal_text(failure->message), advice[failure->kind]);
    session_end();
    return status;
}
