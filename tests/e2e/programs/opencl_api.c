// Lists devices, asks for each set of kernels, and changes an input's size between runs.
#include "bundle_api.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) ((condition) ? (void)0 : refute(#condition))

enum { ROWS = 9, WIDTH = 48 };

static void refute(const char *condition) {
    fprintf(stderr, "expected %s\n", condition);
    exit(1);
}

static void list_devices(void) {
    bundle_device device = {.size = sizeof device};
    EXPECT(bundle_device_count() == 1 && bundle_get_device(0, &device) == BUNDLE_OK);
    EXPECT(device.is_default && *device.name && !strcmp(device.kind, "cpu"));
    EXPECT(bundle_get_device(1, &device) == BUNDLE_ERROR_DEVICE);

    // A caller from before a field was added.
    device = (bundle_device){.size = offsetof(bundle_device, is_default), .is_default = 7};
    EXPECT(bundle_get_device(0, &device) == BUNDLE_OK && device.is_default == 7);
    device.size = 0;
    EXPECT(bundle_get_device(0, &device) == BUNDLE_ERROR_ARGUMENT);
}

static bundle_status run_rows(bundle_context *context, int rows, float *x, float *y) {
    const size_t bytes = sizeof(float[WIDTH]) * (size_t)rows;
    const bundle_tensor input = {
        .type = BUNDLE_FLOAT32, .rank = 2, .shape = {rows, WIDTH}, .data = x, .capacity = bytes};
    return bundle_run_tensors(context, &input, &(bundle_tensor){.data = y, .capacity = bytes});
}

static int use_set(const char *schedules, const char *cache, float *last_row) {
    bundle_options options = BUNDLE_OPTIONS_INIT;
    options.max_dims = (int64_t[]){ROWS};
    options.schedules = schedules;
    options.program_cache = cache;
    bundle_context *context;
    EXPECT(bundle_create(&context, &options) == BUNDLE_OK);
    EXPECT(!strcmp(bundle_schedules(context), schedules));
    float x[ROWS * WIDTH];
    float y[ROWS * WIDTH];
    for (int i = 0; i < ROWS * WIDTH; i++)
        x[i] = sinf((float)i);
    EXPECT(run_rows(context, 1, &x[(ROWS - 1) * WIDTH], last_row) == BUNDLE_OK);
    EXPECT(run_rows(context, ROWS, x, y) == BUNDLE_OK);
    for (int i = 0; i < WIDTH; i++)
        EXPECT(fabsf(y[(ROWS - 1) * WIDTH + i] - last_row[i]) < 1e-5F);
    int used = 0;
    for (int step = 0; bundle_get_step(step); step++)
        used += bundle_uses_step(context, step);
    EXPECT(used == bundle_launch_count(context));
    bundle_destroy(context);
    return used;
}

int main(int count, char **arguments) {
    EXPECT(count == 2);
    list_devices();
    float rows[3][WIDTH];
    const int steps = use_set("gpu", "off", rows[0]) + use_set("direct", "off", rows[1]) +
                      use_set("cpu", arguments[1], rows[2]);
    EXPECT(bundle_get_step(steps - 1) && !bundle_get_step(steps));
    for (int set = 1; set < 3; set++)
        for (int i = 0; i < WIDTH; i++)
            EXPECT(rows[0][i] != 0 && fabsf(rows[0][i] - rows[set][i]) < 1e-5F);
    return 0;
}
