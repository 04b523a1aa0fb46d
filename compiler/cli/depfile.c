#include "compiler/cli/depfile.h"

#include "compiler/support/files.h"
#include "compiler/support/text.h"

#include <ctype.h>
#include <string.h>

// A model names its own data files, and Make would run what follows a `;`. A character that has no
// safe spelling becomes `?`: Make matches the file all the same, and Ninja rebuilds every time.
static const char *as_make_word(const char *path) {
    Text word = {0};
    for (const unsigned char *c = (const unsigned char *)path; *c; c++) {
        const char *escape = *c == '$' ? "$" : strchr(" #:", *c) ? "\\" : "";
        bool is_safe = *escape || isalnum(*c) || *c > 127 || strchr("/._-+,@~=%()", *c);
        text_printf(&word, "%s%c", escape, is_safe ? *c : '?');
    }
    return text_string(&word);
}

void write_depfile(const char *path, const char *product, Strings sources) {
    Text rule = {0};
    text_printf(&rule, "%s:", as_make_word(product));
    FOR_EACH (source, sources)
        text_printf(&rule, " \\\n  %s", as_make_word(source));
    text_printf(&rule, "\n");
    make_folders(path_folder(path));
    write_bytes(path, bytes_of(text_string(&rule)));
}
