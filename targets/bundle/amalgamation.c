// A bundle's library as three sources, whose names a build system can know in advance.
//
// The kernels keep a file to themselves, so that they are compiled just as in a full bundle. With
// several instruction sets, they are in NAME_set1.c to NAME_set5.c, of which the last may be empty.
#include "targets/bundle/amalgamation.h"

#include "runtime/core/bundle_runtime.h"
#include "targets/bundle/kernels.h"

#include <string.h>

static const char mark[] = "// Amalgamated by dnnc.";

typedef struct {
    const Bundle *bundle;
    Text features; // macros that must precede every system header
    Text body;
    Table included;
} Joiner;

static const char *included_header(const Bundle *bundle, const char *line) {
    FOR_EACH (file, bundle->files)
        if (starts_with(line, "#include") &&
            starts_with(line, format("#include \"%s\"", file.name)))
            return file.name;
    return NULL;
}

static const char *defined_feature(const char *line) {
    static const char *const features[] = {"_DEFAULT_SOURCE", "_GNU_SOURCE", "_DARWIN_C_SOURCE"};
    for (int i = 0; starts_with(line, "#define _") && i < COUNT_OF(features); i++)
        if (starts_with(line + strlen("#define "), features[i]))
            return features[i];
    return NULL;
}

static bool is_first_use(Joiner *joiner, const char *name) {
    bool is_first = !table_get_named(&joiner->included, name);
    table_set_named(&joiner->included, name, name);
    return is_first;
}

static void append_file(Joiner *joiner, const char *name);

static void append_text(Joiner *joiner, const char *text) {
    for (const char *line = text; *line;) {
        size_t length = strcspn(line, "\n");
        const char *header = included_header(joiner->bundle, line);
        const char *feature = defined_feature(line);
        if (header)
            append_file(joiner, header);
        else if (!feature)
            text_printf(&joiner->body, "%.*s\n", (int)length, line);
        else if (is_first_use(joiner, feature))
            text_printf(&joiner->features, "#ifndef %s\n#define %s\n#endif\n", feature, feature);
        line += length + (line[length] == '\n');
    }
}

static void append_file(Joiner *joiner, const char *name) {
    if (!is_first_use(joiner, name))
        return;
    text_printf(&joiner->body, "\n// ---- %s\n", name);
    append_text(joiner, bundle_text(joiner->bundle, name));
}

static BundleFile joined(Joiner *joiner, const char *name, const char *first_include) {
    BundleFile file = {name};
    PUSH(file.contents,
         bytes_of(format("%s\n%s%s", mark, text_string(&joiner->features), first_include)));
    PUSH(file.contents, bytes_of(text_string(&joiner->body)));
    return file;
}

// For a source, which includes NAME.h.
static Joiner source_joiner(const Bundle *bundle) {
    Joiner joiner = {bundle};
    is_first_use(&joiner, format("%s.h", bundle->name));
    is_first_use(&joiner, format("%s_api.h", bundle->name));
    FOR_EACH (name, bundle->set_files)
        is_first_use(&joiner, name);
    return joiner;
}

static BundleFile set_source(const Bundle *bundle, int position) {
    Joiner joiner = source_joiner(bundle);
    if (position < bundle->executable->sets.count) {
        const KernelSet *set = bundle->executable->sets.at[position];
        append_text(&joiner, print_set_file(bundle, set, 0, set->functions.count));
    }
    return joined(&joiner, format("%s_set%d.c", bundle->name, position + 1),
                  format("#include \"%s.h\"\n", bundle->name));
}

static BundleFile library_source(const Bundle *bundle, bool holds_kernels) {
    const char *kernels = format("%s.c", bundle->name);
    Joiner joiner = source_joiner(bundle);
    FOR_EACH (file, bundle->files)
        if (file.part == PART_OF_LIBRARY && same_text(file.name, kernels) == holds_kernels)
            append_file(&joiner, file.name);
    return joined(&joiner, holds_kernels ? kernels : format("%s_runtime.c", bundle->name),
                  format("#include \"%s.h\"\n", bundle->name));
}

static bool is_replaceable(const char *path) {
    if (!path_exists(path))
        return true;
    const char *start = ends_with(path, ".weights") ? WEIGHTS_MAGIC : mark;
    Bytes contents = read_file(path);
    return contents.count >= strlen(start) && !memcmp(contents.at, start, strlen(start));
}

static const Bundle *with_one_kernel_file(const Bundle *bundle) {
    Bundle *whole = NEW(Bundle);
    *whole = *bundle;
    whole->files = (BundleFiles){0};
    whole->kernel_files = (Strings){0};
    const char *source = format("%s.c", bundle->name);
    add_text_file(whole, source, print_model_source(whole), PART_OF_LIBRARY);
    FOR_EACH (file, bundle->files)
        if (!same_text(file.name, source) && !holds_text(bundle->kernel_files, file.name))
            PUSH(whole->files, file);
    return whole;
}

void write_amalgamation(const Bundle *bundle, const char *folder) {
    if (bundle->kernel_files.count)
        bundle = with_one_kernel_file(bundle);
    BundleFiles files = {0};
    FOR_EACH (file, bundle->files)
        if (ends_with(file.name, ".weights"))
            PUSH(files, file);
    PUSH(files, library_source(bundle, true));
    PUSH(files, library_source(bundle, false));
    for (int i = 0; bundle->set_files.count && i < MOST_KERNEL_SETS; i++)
        PUSH(files, set_source(bundle, i));
    Joiner header = {bundle};
    append_file(&header, format("%s.h", bundle->name));
    PUSH(files, joined(&header, format("%s.h", bundle->name), ""));

    FOR_EACH (file, files)
        if (!is_replaceable(path_join(folder, file.name)))
            fail("'%s' exists and --amalgamate did not write it; move it away, or choose another "
                 "folder with -o",
                 path_join(folder, file.name));
    replace_together(files, folder);
}
