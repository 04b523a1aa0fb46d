#include "compiler/cli/split_flags.h"

#include <ctype.h>
#include <string.h>

static PartOptions parse_part(const Flag *flag, const char *text) {
    enum { LARGEST_SHARE = 1000 };
    const char *colon = strchr(text, ':');
    const char *target = colon ? format("%.*s", (int)(colon - text), text) : text;
    if (!same_text(target, "cpu") && !same_text(target, "opencl"))
        bad_usage("%s needs a number of processes, or targets such as cpu,opencl, not '%s'",
                  flag->name, text);
    return (PartOptions){
        same_text(target, "opencl"),
        colon ? (int)parse_count(&(Flag){"a part's share in --split"}, colon + 1, 1, LARGEST_SHARE)
              : 1};
}

void set_split(Options *options, const Flag *flag, const char *value) {
    SplitOptions *it = &options->compile.split;
    it->parts.count = 0;
    it->uses_processes = isdigit((unsigned char)*value);
    for (int64_t n = it->uses_processes ? parse_count(flag, value, 2, MOST_PARTS) : 0; n > 0; n--)
        PUSH(it->parts, (PartOptions){.share = 1});
    Strings names = it->uses_processes ? (Strings){0} : split(value, ",");
    FOR_EACH (name, names)
        PUSH(it->parts, parse_part(flag, name));
    if (it->parts.count < 2 || it->parts.count > MOST_PARTS)
        bad_usage("%s needs from 2 to %d parts, such as cpu,opencl", flag->name, MOST_PARTS);
}

void set_split_micro_batch(Options *options, const Flag *flag, const char *value) {
    options->compile.split.micro_batch = parse_count(flag, value, 1, MAX_EXTENT - 1);
}

void check_split_options(const Options *options) {
    const CompileOptions *compile = &options->compile;
    const Strings *passed = &options->run.driver_flags;
    if (compile->split.micro_batch && !compile->split.parts.count)
        bad_usage("--micro-batch needs --split here: it lets the parts work side by side");
    if (options->run.launcher_options && !compile->split.uses_processes &&
        !options->train.processes)
        bad_usage("--launcher-options needs --processes or --split N");
    if (!compile->split.parts.count)
        return;
    if (compile->targets_opencl && !compile->split.uses_processes)
        bad_usage("that --split names each part's target, so it cannot go with -t");
    const char *other = compile->is_freestanding                    ? "--freestanding"
                        : targets_webassembly(compile)              ? "--isa wasm"
                        : compile->is_updatable                     ? "--updatable"
                        : options->amalgamates                      ? "--amalgamate"
                        : options->profile_path                     ? "--profile"
                        : holds_text(*passed, "--profile")          ? "--profile"
                        : holds_text(*passed, "--flush-subnormals") ? "--flush-subnormals"
                        : options->new_tuning_path                  ? "tune"
                                                                    : NULL;
    if (other)
        bad_usage("--split cannot go with %s", other);
}
