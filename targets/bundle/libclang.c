// Finds libclang and its headers on the machine where dnnc runs, which may not be where it was
// built.
#define _GNU_SOURCE
#include "targets/bundle/libclang.h"

#include "compiler/support/files.h"
#include "compiler/support/list.h"
#include "compiler/support/text.h"

#include <dlfcn.h>
#include <libclang_place.h> // from Meson
#include <string.h>

// The name without a version may be installed only with the files for developers.
static void *open_library(void) {
    static const char *const names[] = {LLVM_FOLDER "/libclang.so.1", LLVM_FOLDER "/libclang.so",
                                        "libclang.so." LLVM_MAJOR, "libclang.so." LLVM_MAJOR ".1",
                                        LLVM_FOLDER "/libclang.dylib"};
    const char *given = environment("DNNC_LIBCLANG", "");
    void *library = *given ? dlopen(given, RTLD_LAZY) : NULL;
    for (int i = 0; !*given && !library && i < COUNT_OF(names); i++)
        library = dlopen(names[i], RTLD_LAZY);
    return library;
}

const Libclang *load_libclang(void) {
    void *library = open_library();
    Libclang *clang = NEW(Libclang);
    bool is_whole = library;
#define FIND(name)                                                                                 \
    clang->name = is_whole ? dlsym(library, "clang_" #name) : NULL;                                \
    is_whole = clang->name;
    LIBCLANG_FUNCTIONS(FIND)
    return is_whole ? clang : NULL;
}

// Of the library that is loaded, such as "14.0.6".
static const char *clang_version(const Libclang *clang) {
    CXString banner = clang->getClangVersion();
    const char *word = strstr(clang->getCString(banner), "version ");
    const char *digits = word ? word + strlen("version ") : "";
    const char *version = format("%.*s", (int)strspn(digits, "0123456789."), digits);
    clang->disposeString(banner);
    return version;
}

static bool holds_headers(const char *folder) {
    return path_exists(path_join(folder, "include/stddef.h"));
}

const char *find_clang_resources(const Libclang *clang, const char *expected) {
    if (holds_headers(expected))
        return expected;
    const char *version = clang_version(clang);
    const char *major = format("%.*s", (int)strcspn(version, "."), version);
    Dl_info library = {0};
    const char *beside =
        dladdr((void *)clang->createIndex, &library) ? path_folder(library.dli_fname) : "/usr/lib";
    const char *const parents[] = {path_folder(expected), path_join(beside, "clang"),
                                   format("/usr/lib/llvm-%s/lib/clang", major), "/usr/lib/clang"};
    for (int i = 0; i < 2 * COUNT_OF(parents); i++) {
        const char *folder = path_join(parents[i / 2], i % 2 ? major : version);
        if (holds_headers(folder))
            return folder;
    }
    return NULL;
}
