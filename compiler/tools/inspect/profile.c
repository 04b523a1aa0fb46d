// Joins a profile to the report. Kernels are matched by name, and a name holds the kernel's
// position and operators, so a profile of another build is noticed.
#include "compiler/tools/inspect/inspect.h"

#include <math.h>

static _Noreturn void refuse(const char *path, const char *reason) {
    fail("%s: this is the profile of another build, since %s; give `dnnc bench` and `dnnc inspect` "
         "the same model and compile options",
         path, reason);
}

// Each entry, by the name of its kernel.
static Table read_entries(const char *path, const Json *profile, const Json *report) {
    if (!cJSON_IsArray(member(profile, "profile")))
        fail("%s: there is no profile in it; write one with `dnnc bench --profile --json`", path);
    const char *target = member_text(profile, "target");
    if (target && !same_text(target, member_text(report, "target")))
        refuse(path, format("its target is %s", target));
    Table kernels = {0};
    FOR_EACH_JSON (set, member(report, "kernel_sets"))
        FOR_EACH_JSON (step, member(set, "steps"))
            if (member_text(step, "name"))
                table_set_named(&kernels, member_text(step, "name"), step);
    Table entries = {0};
    FOR_EACH_JSON (entry, member(profile, "profile")) {
        const char *name = member_text(entry, "kernel");
        double ms = member_number(entry, "ms");
        if (!name || !cJSON_IsNumber(member(entry, "ms")) || !isfinite(ms) || ms < 0)
            fail("%s: an entry of the profile lacks its kernel or its time", path);
        if (!table_get_named(&kernels, name))
            refuse(path, format("this one has no kernel %s", name));
        table_set_named(&entries, name, entry);
    }
    return entries;
}

static void copy_numbers(Json *to, const Json *from, const char *const *keys) {
    for (; *keys; keys++)
        if (cJSON_IsNumber(member(from, *keys)) && isfinite(member_number(from, *keys)))
            put_number(to, *keys, member_number(from, *keys));
}

// Only the set of kernels that suits the device has run.
static bool time_set(const char *path, Json *set, const Table *entries) {
    double total = 0;
    FOR_EACH_JSON (step, member(set, "steps"))
        if (member_text(step, "name"))
            total += member_number(table_get_named(entries, member_text(step, "name")), "ms");
    if (total == 0)
        return false;
    put_number(set, "ms", total);
    FOR_EACH_JSON (step, member(set, "steps")) {
        const char *name = member_text(step, "name");
        if (name && !table_get_named(entries, name))
            refuse(path, format("it lacks the kernel %s", name));
        if (name)
            copy_numbers(step, table_get_named(entries, name),
                         (const char *[]){"ms", "gflops", "gbytes_per_s", NULL});
    }
    return true;
}

void add_profile(Json *report, const char *path) {
    const Json *profile = read_json(path);
    Table entries = read_entries(path, profile, report);
    bool is_used = false;
    FOR_EACH_JSON (set, member(report, "kernel_sets"))
        is_used = time_set(path, set, &entries) || is_used || !member_number(set, "kernels");
    if (!is_used)
        fail("%s: the profile holds no times", path);
    Json *summary = put_object(report, "profile");
    put_text(summary, "device", member_text(profile, "device"));
    copy_numbers(summary, profile,
                 (const char *[]){"median_ms", "runs", "threads", "peak_gflops", NULL});
}
