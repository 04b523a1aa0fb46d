// Validation of generated code with libclang. Only what was generated for this model is parsed,
// with the headers that it includes; weights never are.
#include "targets/bundle/bundle.h"

#include "compiler/support/terminal.h"
#include "targets/bundle/clang_headers.h"
#include "targets/bundle/kernels.h"

#include <clang-c/Index.h>
#include <string.h>

// Files exist only in memory, under this folder.
#define FOLDER "/dnnc-bundle/"

static const char *take_string(CXString string) {
    const char *copy = format("%s", clang_getCString(string) ? clang_getCString(string) : "");
    clang_disposeString(string);
    return copy;
}

// The kernel whose text comes last before `offset`, if the offset is inside it.
static const char *kernel_at(const Bundle *bundle, const char *text, unsigned offset) {
    FOR_EACH (set, bundle->executable->sets) {
        FOR_EACH (function, set->functions) {
            const char *start = strstr(text, kernel_heading(function));
            const char *head = format(" %s(", kernel_symbol(bundle, function));
            const char *stop = start ? strstr(strstr(start, head), "\n}\n") : NULL;
            if (stop && start <= text + offset && text + offset <= stop)
                return function->name;
        }
    }
    return NULL;
}

// NAME.c includes the kernels' other files, so one pass over the headers serves them all.
static bool is_parsed_source(const Bundle *bundle, const char *main_file, const char *file) {
    return same_text(file, main_file) || holds_text(bundle->kernel_files, file);
}

static const char *describe_diagnostic(const Bundle *bundle, const char *name,
                                       CXDiagnostic diagnostic) {
    CXFile file;
    unsigned line;
    unsigned offset;
    clang_getExpansionLocation(clang_getDiagnosticLocation(diagnostic), &file, &line, NULL,
                               &offset);
    const char *place = path_name(take_string(clang_getFileName(file)));
    const char *kernel = is_parsed_source(bundle, name, place)
                             ? kernel_at(bundle, bundle_text(bundle, place), offset)
                             : NULL;
    return format("%s:%u%s: %s", place, line, kernel ? format(", in kernel %s", kernel) : "",
                  take_string(clang_getDiagnosticSpelling(diagnostic)));
}

static void validate_file(const Bundle *bundle, const char *name, Strings flags) {
    LIST(struct CXUnsavedFile) files = {0};
    FOR_EACH (file, bundle->files)
        if (ends_with(file.name, ".h") || is_parsed_source(bundle, name, file.name))
            PUSH(files, (struct CXUnsavedFile){format(FOLDER "%s", file.name),
                                               (const char *)file.contents.at[0].at,
                                               file.contents.at[0].count});
    show_progress("checking %s", name);
    CXIndex index = clang_createIndex(0, 0);
    CXTranslationUnit unit =
        clang_parseTranslationUnit(index, format(FOLDER "%s", name), flags.at, flags.count,
                                   files.at, (unsigned)files.count, 0);
    const char *problem = unit ? NULL : format("%s: libclang could not parse it", name);
    for (unsigned i = 0; unit && !problem && i < clang_getNumDiagnostics(unit); i++) {
        CXDiagnostic diagnostic = clang_getDiagnostic(unit, i);
        if (clang_getDiagnosticSeverity(diagnostic) >= CXDiagnostic_Warning)
            problem = describe_diagnostic(bundle, name, diagnostic);
        clang_disposeDiagnostic(diagnostic);
    }
    clang_disposeTranslationUnit(unit);
    clang_disposeIndex(index);
    if (problem)
        fail_as(FAILURE_BUG, "the generated code is not valid: %s", problem);
}

static Strings flags_for(const char *language, const char *standard) {
    const char *const common[] = {language,
                                  standard,
                                  "-Wall",
                                  "-Wextra",
                                  "-Wno-unused-function",
                                  "-I",
                                  FOLDER,
                                  "-resource-dir",
                                  find_clang_resources(CLANG_RESOURCE_DIR)};
    Strings flags = {0};
    for (int i = 0; i < COUNT_OF(common); i++)
        PUSH(flags, common[i]);
    return flags;
}

void validate_bundle(const Bundle *bundle) {
    const Target *target = bundle->executable->target;
    Strings flags = flags_for("-xc", target->is_freestanding ? "-std=c99" : "-std=c11");
    // This machine's system headers describe no other architecture, so those do without them.
    bool is_cross = is_foreign(target->host_isa);
    if (is_cross)
        PUSH(flags, format("--target=%s-none-elf", target->host_isa->architecture));
    if (target->is_freestanding || is_cross)
        PUSH(flags, "-ffreestanding");
    // This analysis takes memory for each of the driver's variables at each of its launches.
    enum { MOST_ANALYSED_LAUNCHES = 4096 };
    if (main_set(bundle->executable)->launches.count > MOST_ANALYSED_LAUNCHES)
        PUSH(flags, "-Wno-uninitialized");
    validate_file(bundle, format("%s.c", bundle->name), flags);
    flags = flags_for("-xcl", "-cl-std=CL1.2");
    for (int i = 0; target->is_device && i < target->backends.count; i++) {
        validate_file(bundle, format("%s.cl", bundle->name), flags);
        PUSH(flags, "-DCPU_KERNELS");
    }
}
