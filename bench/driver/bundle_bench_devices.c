// Lists the OpenCL devices, for the bench driver and for `dnnc devices`.
#include "bench/driver/bundle_bench.h"

static void print_device_text(int position, const bundle_device *device) {
    printf("%d: ", position);
    bench_print_name(stdout, device->name);
    printf("%s\n   %s; ", device->is_default ? " (the default)" : "", device->kind);
    bench_print_name(stdout, device->platform);
    fputs(", driver ", stdout);
    bench_print_name(stdout, device->driver);
    printf("; takes the %s schedules\n", device->schedules);
    printf("   %d compute units, work-groups of %d, %llu KiB of local memory\n",
           (int)device->compute_units, (int)device->group_size,
           (unsigned long long)device->local_bytes >> 10);
    printf("   %llu MiB of memory in buffers of up to %llu MiB; float64 %s, float16 %s\n",
           (unsigned long long)device->memory_bytes >> 20,
           (unsigned long long)device->buffer_bytes >> 20, device->has_float64 ? "yes" : "no",
           device->has_float16 ? "yes" : "no");
}

static void print_device_json(int position, const bundle_device *device) {
    const char *const texts[][2] = {
        {"name", device->name},       {"kind", device->kind},     {"platform", device->platform},
        {"version", device->version}, {"driver", device->driver}, {"schedules", device->schedules}};
    printf("%s{\"number\": %d", position ? ", " : "", position);
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        printf(", \"%s\": ", texts[i][0]);
        bench_print_json_string(texts[i][1]);
    }
    printf(
        ", \"is_default\": %s, \"compute_units\": %d, \"group_size\": %d, \"local_bytes\": %llu, "
        "\"memory_bytes\": %llu, \"buffer_bytes\": %llu, \"has_float64\": %s, "
        "\"has_float16\": %s}",
        device->is_default ? "true" : "false", (int)device->compute_units, (int)device->group_size,
        (unsigned long long)device->local_bytes, (unsigned long long)device->memory_bytes,
        (unsigned long long)device->buffer_bytes, device->has_float64 ? "true" : "false",
        device->has_float16 ? "true" : "false");
}

int bench_print_devices(bool as_json) {
    bundle_device device = {.size = sizeof device};
    int count = 0;
    fputs(as_json ? "{\"devices\": [" : "", stdout);
    for (; bundle_get_device(count, &device) == BUNDLE_OK; count++)
        (as_json ? print_device_json : print_device_text)(count, &device);
    fputs(as_json ? "]}\n" : "", stdout);
    return count;
}
