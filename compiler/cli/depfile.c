// Make and Ninja share a spelling for few special characters, and Make has none at all for a name
// such as `a(b)`, which it takes for a member of an archive. A model names its own data files, and
// Make would even run what follows a `;`. So a source with an awkward path is listed through a
// numbered symbolic link beside the depfile, which both tools follow to find its time.
#include "compiler/cli/depfile.h"

#include "compiler/support/files.h"
#include "compiler/support/text.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool can_be_spelled(unsigned char c) {
    return isalnum(c) || c > 127 || strchr("/._-+,@~=%() #:$", c);
}

// Among prerequisites, Make also takes `=` for an assignment and a first `~` for a home folder.
static bool is_awkward(const char *path) {
    for (const char *c = path; *c; c++)
        if (!can_be_spelled((unsigned char)*c))
            return true;
    return strchr(path, '=') || *path == '~' || ends_with(path, ")") || ends_with(path, " ") ||
           ends_with(path, ":");
}

// Where no link helps, what has no spelling becomes `?`. Make matches the file all the same, and
// Ninja rebuilds every time.
static const char *as_make_word(const char *path) {
    Text word = {0};
    for (const char *c = path; *c; c++) {
        const char *escape = *c == '$' ? "$" : strchr(" #:", *c) ? "\\" : "";
        text_printf(&word, "%s%c", escape, can_be_spelled((unsigned char)*c) ? *c : '?');
    }
    return text_string(&word);
}

// Removes only a link, never a file of the user's with that name.
static bool remove_link(const char *path) {
    struct stat status;
    return !lstat(path, &status) && S_ISLNK(status.st_mode) && !unlink(path);
}

// Beside a depfile such as /dev/stdout, there is no place for links.
static bool may_have_links(const char *depfile) {
    struct stat status;
    return !is_awkward(depfile) && (lstat(depfile, &status) || S_ISREG(status.st_mode));
}

static const char *link_path(const char *depfile, int number) {
    return format("%s.link%d", depfile, number);
}

void write_depfile(const char *path, const char *product, Strings sources) {
    make_folders(path_folder(path));
    bool has_links = may_have_links(path);
    for (int old = 1; has_links && remove_link(link_path(path, old));)
        old++;
    Text rule = {0};
    text_printf(&rule, "%s:", as_make_word(product));
    int links = 0;
    FOR_EACH (source, sources) {
        const char *listed = replace_all(source, "=", "?");
        if (has_links && is_awkward(source)) {
            // The source may itself be a link that is later replaced, so it is not resolved.
            const char *absolute = *source == '/' ? source : path_join(resolve_path("."), source);
            if (!symlink(absolute, link_path(path, links + 1)))
                listed = link_path(path, ++links);
        }
        text_printf(&rule, " \\\n  %s", as_make_word(listed));
    }
    text_printf(&rule, "\n");
    write_bytes(path, bytes_of(text_string(&rule)));
}
