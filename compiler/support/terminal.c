#include "compiler/support/terminal.h"

#include "compiler/support/files.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static bool is_terminal(FILE *stream) {
    const char *kind = getenv("TERM");
    return isatty(fileno(stream)) && kind && !same_text(kind, "dumb");
}

const char *styled(FILE *stream, Style style, const char *text) {
    static const char *const codes[] = {
        [STYLE_HEADING] = "1", [STYLE_COMMAND] = "36", [STYLE_ERROR] = "1;31"};
    const char *refusal = getenv("NO_COLOR");
    if (!is_terminal(stream) || (refusal && *refusal))
        return text;
    return format("\033[%sm%s\033[0m", codes[style], text);
}

static _Thread_local bool shows_progress;

void show_progress(const char *pattern, ...) {
    if (!is_terminal(stderr) && !environment("DNNC_PROGRESS", NULL))
        return;
    Text text = {0};
    va_list arguments;
    va_start(arguments, pattern);
    text_vprintf(&text, pattern, arguments);
    va_end(arguments);
    // A line that wraps could not be erased.
    struct winsize size = {0};
    int width = !ioctl(fileno(stderr), TIOCGWINSZ, &size) && size.ws_col ? size.ws_col : 80;
    fflush(stdout);
    fprintf(stderr, "\r\033[K%.*s", width - 1,
            replace_all(as_terminal_text(text_string(&text)), "\n", " "));
    shows_progress = true;
}

void clear_progress(void) {
    if (shows_progress)
        fputs("\r\033[K", stderr);
    shows_progress = false;
}

void say(const char *text) {
    clear_progress();
    fflush(stdout);
    fprintf(stderr, "%s%s", as_terminal_text(text), ends_with(text, "\n") ? "" : "\n");
}
