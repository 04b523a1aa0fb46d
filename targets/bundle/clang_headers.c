#define _GNU_SOURCE
#include "targets/bundle/clang_headers.h"

#include "compiler/support/files.h"
#include "compiler/support/text.h"

#include <clang-c/Index.h>
#include <dlfcn.h>
#include <string.h>

// Of the library that is loaded, such as "14.0.6".
static const char *clang_version(void) {
    CXString banner = clang_getClangVersion();
    const char *word = strstr(clang_getCString(banner), "version ");
    const char *digits = word ? word + strlen("version ") : "";
    const char *version = format("%.*s", (int)strspn(digits, "0123456789."), digits);
    clang_disposeString(banner);
    return version;
}

static bool holds_headers(const char *folder) {
    return path_exists(path_join(folder, "include/stddef.h"));
}

const char *find_clang_resources(const char *expected) {
    if (holds_headers(expected))
        return expected;
    const char *version = clang_version();
    const char *major = format("%.*s", (int)strcspn(version, "."), version);
    Dl_info library = {0};
    const char *beside =
        dladdr((void *)clang_createIndex, &library) ? path_folder(library.dli_fname) : "/usr/lib";
    const char *const parents[] = {path_folder(expected), path_join(beside, "clang"),
                                   format("/usr/lib/llvm-%s/lib/clang", major), "/usr/lib/clang"};
    for (int i = 0; i < 2 * COUNT_OF(parents); i++) {
        const char *folder = path_join(parents[i / 2], i % 2 ? major : version);
        if (holds_headers(folder))
            return folder;
    }
    unsupported("the headers of libclang %s are not in '%s'; install them (on Debian, "
                "libclang-common-%s-dev), or skip the check of the generated code with "
                "--no-validate",
                version, expected, major);
}
