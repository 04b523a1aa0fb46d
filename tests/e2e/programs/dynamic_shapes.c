// One context serves many sizes, and stays usable after each way in which a run can fail.
#include "lookup.h"
#include "user.h"

enum { LONGEST = 4, ROOM = 2 * LONGEST, LARGE_COUNT = 10000 };

static const int64_t max_dims[LOOKUP_DIMS] = {[LOOKUP_DIM_N] = LONGEST};
static const int64_t ids[LONGEST + 1] = {2, 0, -1, 1, 0};
static const float scales[LONGEST + 1] = {1, 10, 100, 1000, 1};

static lookup_status run(lookup_context *context, int64_t n, const int64_t *given_ids,
                         int64_t count, size_t capacity) {
    static const float expected[ROOM] = {5, 6, 10, 20, 500, 600, 3000, 4000};
    float rows[ROOM + 1] = {0};
    int64_t total = 0;
    lookup_status status =
        lookup_run(context, n, given_ids, scales, &count, rows, capacity, &total);
    EXPECT(rows[capacity] == 0);
    EXPECT((status == LOOKUP_OK) == !*lookup_error(context));
    if (status != LOOKUP_OK)
        return status;
    EXPECT(lookup_output(context, 0)->shape[0] == n && total == count * (count - 1) / 2);
    for (int i = 0; i < 2 * n; i++)
        EXPECT(rows[i] == expected[i]);
    return status;
}

static void expect_usable(lookup_context *context) {
    for (int n = 0; n <= LONGEST; n++)
        EXPECT(run(context, n, ids, 5, ROOM) == LOOKUP_OK);
}

static void pass_tensors_that_disagree(lookup_context *context) {
    int64_t count = 1;
    lookup_tensor inputs[] = {{LOOKUP_INT64, 1, {2}, .data = (void *)ids, sizeof ids},
                              {LOOKUP_FLOAT32, 2, {3, 1}, .data = (void *)scales, sizeof scales},
                              {LOOKUP_INT64, 0, .data = &count, sizeof count}};
    lookup_tensor outputs[2] = {{0}};
    EXPECT(lookup_run_tensors(context, inputs, outputs) == LOOKUP_ERROR_SHAPE);
    EXPECT(strstr(lookup_error(context), "'scales'"));
    inputs[0].type = LOOKUP_INT32;
    EXPECT(lookup_run_tensors(context, inputs, outputs) == LOOKUP_ERROR_ARGUMENT);
}

int main(void) {
    char message[256] = "";
    lookup_options options = LOOKUP_OPTIONS_INIT;
    options.message = message;
    options.message_bytes = sizeof message;
    options.pool_bytes = 1024;
    lookup_context *context;
    EXPECT(lookup_create(&context, &options) == LOOKUP_ERROR_ARGUMENT && strstr(message, "'n'"));
    options.max_dims = max_dims;
    EXPECT(lookup_create(&context, &options) == LOOKUP_OK);
    expect_usable(context);

    EXPECT(run(context, LONGEST + 1, ids, 5, ROOM) == LOOKUP_ERROR_SHAPE);
    EXPECT(run(context, -1, ids, 5, ROOM) == LOOKUP_ERROR_SHAPE);
    pass_tensors_that_disagree(context);
    expect_usable(context);

    EXPECT(run(context, 3, ids, 5, 5) == LOOKUP_ERROR_CAPACITY);
    EXPECT(lookup_output(context, 0)->shape[0] == 3);
    expect_usable(context);

    EXPECT(run(context, 2, (const int64_t[]){0, 3}, 5, ROOM) == LOOKUP_ERROR_VALUE);
    expect_usable(context);

    // Each failure tells of more that is wanted, until the pool suffices.
    int failures = 0;
    for (; run(context, 1, ids, LARGE_COUNT, ROOM) == LOOKUP_ERROR_POOL; failures++) {
        EXPECT(lookup_pool_bytes_wanted(context) > options.pool_bytes);
        options.pool_bytes = lookup_pool_bytes_wanted(context);
        expect_usable(context);
        lookup_destroy(context);
        EXPECT(lookup_create(&context, &options) == LOOKUP_OK);
    }
    EXPECT(failures > 0 && !*lookup_error(context));
    lookup_destroy(context);
    return 0;
}
