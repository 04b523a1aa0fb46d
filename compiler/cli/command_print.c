// Prints the files that `meson install` puts beside dnnc, so that the program alone is enough.
#include "compiler/cli/commands.h"
#include "compiler/cli/manual.h"

#include <stdio.h>

static const char *text_named(const char *name) {
    if (same_text(name, "cmake"))
        return embedded_file("dnnc.cmake");
    if (same_text(name, "meson"))
        return embedded_file("dnnc.meson");
    if (same_text(name, "bash"))
        return bash_completion();
    if (same_text(name, "zsh"))
        return zsh_completion();
    return same_text(name, "fish") ? fish_completion() : man_page();
}

void command_print(const Options *options) {
    fputs(text_named(options->path), stdout);
}
