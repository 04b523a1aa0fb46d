// Prints names that come from a model or a driver, so that they stay text, and sees that what
// was printed arrives.
#include "bench/driver/bundle_bench.h"

void bench_print_name(FILE *file, const char *name) {
    for (; *name; name++)
        fputc((unsigned char)*name < ' ' || *name == 127 ? '?' : *name, file);
}

// Names need not be valid UTF-8, so bytes past ASCII are escaped too.
void bench_print_json_string(const char *text) {
    putchar('"');
    for (; *text; text++) {
        const unsigned char c = (unsigned char)*text;
        if (c < ' ' || c > '~' || c == '"' || c == '\\')
            printf("\\u%04x", c);
        else
            putchar(c);
    }
    putchar('"');
}

bool bench_flush_output(void) {
    if (!fflush(stdout) && !ferror(stdout))
        return true;
    perror("cannot write to standard output");
    return false;
}
