// A bundle's CMakeLists.txt.
#include "targets/bundle/bundle.h"

#include "targets/bundle/kernels.h"

#include <string.h>

static const char *sources_of(const Bundle *bundle, Part part) {
    Text text = {0};
    FOR_EACH (file, bundle->files)
        if (file.part == part)
            text_printf(&text, "\n  %s", file.name);
    return text_string(&text);
}

// CMake builds the programs for one process. The Makefile has the targets for MPI.
static const char *program_sources(const Bundle *bundle, Part part) {
    const char *own = sources_of(bundle, part);
    return *own ? format("%s%s", own, sources_of(bundle, PART_OF_ONE_PROCESS)) : "";
}

void add_cmake_file(Bundle *bundle) {
    const Target *target = bundle->executable->target;
    if (target->is_webassembly) // its product is the module, which the Makefile builds
        return;
    const char *const fields[][2] = {
        {"@IS_FREESTANDING@", target->is_freestanding ? "ON" : "OFF"},
        {"@USES_OPENCL@", strstr(target->libraries, "-lOpenCL") ? "ON" : "OFF"},
        {"@LIBRARY_DEFINITIONS@", separate_kernels_flag(bundle)},
        {"@LIBRARY_SOURCES@", sources_of(bundle, PART_OF_LIBRARY)},
        {"@BENCH_SOURCES@", program_sources(bundle, PART_OF_BENCH)},
        {"@EXAMPLE_SOURCES@", sources_of(bundle, PART_OF_EXAMPLE)},
        {"@TRAIN_SOURCES@", program_sources(bundle, PART_OF_TRAINING)},
        {"@NAME@", bundle->name}};
    const char *text = embedded_file("CMakeLists.txt.in");
    for (int i = 0; i < COUNT_OF(fields); i++)
        text = replace_all(text, fields[i][0], fields[i][1]);
    add_text_file(bundle, "CMakeLists.txt", text, PART_OF_NONE);
    LAST(bundle->files).gives_way = true; // a bundle may be written into the root of a project
}
