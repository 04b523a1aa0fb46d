// A bundle's CMakeLists.txt.
#include "targets/bundle/bundle.h"

#include "targets/bundle/kernels.h"

static const char *sources_of(const Bundle *bundle, Part part) {
    Text text = {0};
    FOR_EACH (file, bundle->files)
        if (file.part == part)
            text_printf(&text, "\n  %s", file.name);
    return text_string(&text);
}

void add_cmake_file(Bundle *bundle) {
    const Target *target = bundle->executable->target;
    const char *training = sources_of(bundle, PART_OF_TRAINING);
    const char *const fields[][2] = {
        {"@IS_FREESTANDING@", target->is_freestanding ? "ON" : "OFF"},
        {"@USES_OPENCL@", target->is_device ? "ON" : "OFF"},
        {"@LIBRARY_DEFINITIONS@", separate_kernels_flag(bundle)},
        {"@LIBRARY_SOURCES@", sources_of(bundle, PART_OF_LIBRARY)},
        {"@BENCH_SOURCES@", sources_of(bundle, PART_OF_BENCH)},
        {"@EXAMPLE_SOURCES@", sources_of(bundle, PART_OF_EXAMPLE)},
        {"@TRAIN_SOURCES@",
         *training ? format("%s%s", training, sources_of(bundle, PART_OF_ONE_PROCESS)) : ""},
        {"@NAME@", bundle->name}};
    const char *text = embedded_file("CMakeLists.txt.in");
    for (int i = 0; i < COUNT_OF(fields); i++)
        text = replace_all(text, fields[i][0], fields[i][1]);
    add_text_file(bundle, "CMakeLists.txt", text, PART_OF_NONE);
    LAST(bundle->files).gives_way = true; // a bundle may be written into the root of a project
}
