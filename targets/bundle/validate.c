// Validation of generated code with libclang. Only what was generated for this model is parsed,
// with the headers that it includes; weights never are.
#include "targets/bundle/bundle.h"

#include "compiler/support/terminal.h"
#include "targets/bundle/kernels.h"
#include "targets/bundle/libclang.h"

#include <string.h>

// Files exist only in memory, under this folder.
#define FOLDER "/dnnc-bundle/"

static const char *take_string(const Libclang *clang, CXString string) {
    const char *copy = format("%s", clang->getCString(string) ? clang->getCString(string) : "");
    clang->disposeString(string);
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

static const char *describe_diagnostic(const Libclang *clang, const Bundle *bundle,
                                       const char *name, CXDiagnostic diagnostic) {
    CXFile file;
    unsigned line;
    unsigned offset;
    clang->getExpansionLocation(clang->getDiagnosticLocation(diagnostic), &file, &line, NULL,
                                &offset);
    const char *place = path_name(take_string(clang, clang->getFileName(file)));
    const char *kernel = is_parsed_source(bundle, name, place)
                             ? kernel_at(bundle, bundle_text(bundle, place), offset)
                             : NULL;
    return format("%s:%u%s: %s", place, line, kernel ? format(", in kernel %s", kernel) : "",
                  take_string(clang, clang->getDiagnosticSpelling(diagnostic)));
}

static void validate_file(const Libclang *clang, const Bundle *bundle, const char *name,
                          Strings flags) {
    LIST(struct CXUnsavedFile) files = {0};
    FOR_EACH (file, bundle->files)
        if (ends_with(file.name, ".h") || is_parsed_source(bundle, name, file.name))
            PUSH(files, (struct CXUnsavedFile){format(FOLDER "%s", file.name),
                                               (const char *)file.contents.at[0].at,
                                               file.contents.at[0].count});
    show_progress("checking %s", name);
    CXIndex index = clang->createIndex(0, 0);
    CXTranslationUnit unit =
        clang->parseTranslationUnit(index, format(FOLDER "%s", name), flags.at, flags.count,
                                    files.at, (unsigned)files.count, 0);
    const char *problem = unit ? NULL : format("%s: libclang could not parse it", name);
    for (unsigned i = 0; unit && !problem && i < clang->getNumDiagnostics(unit); i++) {
        CXDiagnostic diagnostic = clang->getDiagnostic(unit, i);
        if (clang->getDiagnosticSeverity(diagnostic) >= CXDiagnostic_Warning)
            problem = describe_diagnostic(clang, bundle, name, diagnostic);
        clang->disposeDiagnostic(diagnostic);
    }
    clang->disposeTranslationUnit(unit);
    clang->disposeIndex(index);
    if (problem)
        fail_as(FAILURE_BUG, "the generated code is not valid: %s", problem);
}

static Strings flags_for(const char *resources, const char *language, const char *standard) {
    const char *const common[] = {
        language, standard, "-Wall",         "-Wextra", "-Wno-unused-function",
        "-I",     FOLDER,   "-resource-dir", resources};
    Strings flags = {0};
    for (int i = 0; i < COUNT_OF(common); i++)
        PUSH(flags, common[i]);
    return flags;
}

// Once, however many bundles a command makes.
static void note_missing(const char *what) {
    static bool has_noted;
    if (!has_noted)
        say(format("note: the generated code is not checked, since %s not found\n", what));
    has_noted = true;
}

void validate_bundle(const Bundle *bundle) {
    const Libclang *clang = load_libclang();
    const char *given = environment("DNNC_CLANG_RESOURCES", NULL);
    const char *resources =
        clang ? find_clang_resources(clang, given ? given : CLANG_RESOURCE_DIR) : NULL;
    if (!resources) {
        note_missing(clang ? "libclang's own headers were" : "libclang was");
        return;
    }
    const Target *target = bundle->executable->target;
    Strings flags = flags_for(resources, "-xc", target->is_freestanding ? "-std=c99" : "-std=c11");
    // This machine's system headers describe no other architecture, so those do without them.
    const InstructionSet *isa = isa_of_set(main_set(bundle->executable));
    bool is_cross = is_foreign(isa);
    if (is_cross)
        PUSH(flags, format("--target=%s-unknown-unknown", isa->architecture));
    // So does a packaged libclang, whose machine may have none.
    if (target->is_freestanding || is_cross || given)
        PUSH(flags, "-ffreestanding");
    // This analysis takes memory for each of the driver's variables at each of its launches.
    enum { MOST_ANALYSED_LAUNCHES = 4096 };
    if (main_set(bundle->executable)->launches.count > MOST_ANALYSED_LAUNCHES)
        PUSH(flags, "-Wno-uninitialized");
    validate_file(clang, bundle, format("%s.c", bundle->name), flags);
    FOR_EACH (name, bundle->set_files)
        validate_file(clang, bundle, name, flags);
    for (int i = 0; target->is_device && i < bundle->executable->sets.count; i++) {
        flags = flags_for(resources, "-xcl", "-cl-std=CL1.2");
        PUSH(flags, format("-DKERNEL_SET=%d", i));
        if (same_text(bundle->executable->sets.at[i]->backend->machine->name, "cpu"))
            PUSH(flags, "-DCPU_KERNELS");
        validate_file(clang, bundle, format("%s.cl", bundle->name), flags);
    }
}
