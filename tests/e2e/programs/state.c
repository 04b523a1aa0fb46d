// Uses two bundles with state; test_state.py describes their models.
#include "cache.h"
#include "mixed.h"

#include "expect.h"

#include <math.h>

enum { CAPACITY = 40, FEATURES = 3, WORDS = 50, MOST_BATCH = 2 };

// Token t is embedded as (t, t + 100, t + 200), and a run returns each new token's products with
// the whole cache.
static cache_status feed(cache_context *context, int64_t batch, int64_t first, int64_t count) {
    int64_t ids[MOST_BATCH * CAPACITY];
    static float scores[MOST_BATCH * CAPACITY * CAPACITY];
    for (int64_t i = 0; i < batch * count; i++)
        ids[i] = first + i % count;
    const cache_status status =
        cache_run(context, batch, count, ids, scores, sizeof scores / sizeof *scores);
    const int64_t length = cache_cache_length(context);
    for (int64_t i = 0; status == CACHE_OK && i < batch * count * length; i++) {
        const int64_t a = ids[i / length];
        const int64_t b = i % length;
        EXPECT(scores[i] == (float)(a * b + (a + 100) * (b + 100) + (a + 200) * (b + 200)));
    }
    return status;
}

static cache_context *new_cache(int64_t capacity) {
    int64_t largest[CACHE_DIMS];
    largest[CACHE_DIM_BATCH] = MOST_BATCH;
    largest[CACHE_DIM_TOKENS] = CAPACITY;
    largest[CACHE_DIM_PAST] = capacity;
    cache_options options = CACHE_OPTIONS_INIT;
    options.max_dims = largest;
    cache_context *context;
    EXPECT(cache_create(&context, &options) == CACHE_OK);
    return context;
}

static void appends_and_truncates(void) {
    cache_context *context = new_cache(CAPACITY);
    const cache_info *info = cache_describe();
    EXPECT(info->input_count == 1 && info->output_count == 1 && info->state_count == 1);
    EXPECT(info->states->appended_axis == 1 && !strcmp(info->states->output_name, "present"));
    EXPECT(cache_cache_length(context) == 0);
    EXPECT(feed(context, 2, 0, 15) == CACHE_OK);
    for (int token = 15; token < 35; token++)
        EXPECT(feed(context, 2, token, 1) == CACHE_OK);

    EXPECT(feed(context, 2, 35, 6) == CACHE_ERROR_FULL && strstr(cache_error(context), "41"));
    EXPECT(feed(context, 1, 35, 1) == CACHE_ERROR_SHAPE && strstr(cache_error(context), "state"));
    EXPECT(feed(context, 2, WORDS, 1) == CACHE_ERROR_VALUE);
    // This one fails only after its token has been written past the cache's end.
    EXPECT(cache_run(context, 2, 1, (const int64_t[]){7, 7}, NULL, 0) == CACHE_ERROR_CAPACITY);
    EXPECT(cache_cache_length(context) == 35);
    EXPECT(feed(context, 2, 35, 5) == CACHE_OK);

    EXPECT(cache_truncate_cache(context, 41) == CACHE_ERROR_ARGUMENT);
    EXPECT(cache_truncate_cache(context, -1) == CACHE_ERROR_ARGUMENT);
    EXPECT(cache_truncate_cache(context, 17) == CACHE_OK && cache_cache_length(context) == 17);
    EXPECT(feed(context, 2, 17, 2) == CACHE_OK);
    EXPECT(cache_reset(context) == CACHE_OK && cache_cache_length(context) == 0);
    EXPECT(feed(context, 1, 0, CAPACITY) == CACHE_OK);
    cache_destroy(context);
}

static void saves_and_loads(void) {
    cache_context *first = new_cache(CAPACITY);
    cache_context *second = new_cache(22);
    float values[2][21][FEATURES];
    cache_tensor saved = {0};
    EXPECT(feed(first, 2, 0, 21) == CACHE_OK);
    EXPECT(cache_save_state(first, &saved) == CACHE_ERROR_CAPACITY && saved.shape[1] == 21);
    saved.data = values;
    saved.capacity = sizeof values;
    EXPECT(cache_save_state(first, &saved) == CACHE_OK);
    EXPECT(values[0][3][0] == 3 && values[1][20][2] == 220);

    EXPECT(cache_load_state(second, &saved) == CACHE_OK && cache_cache_length(second) == 21);
    saved.shape[0] = 1;
    saved.shape[1] = 23;
    EXPECT(cache_load_state(second, &saved) == CACHE_ERROR_SHAPE);
    EXPECT(cache_load_state(second, NULL) == CACHE_ERROR_ARGUMENT);
    EXPECT(feed(second, 2, 21, 1) == CACHE_OK);
    cache_destroy(first);
    cache_destroy(second);
}

// The model returns the sum of all earlier values, that of the last two, and then table[index].
static mixed_status add(mixed_context *context, float value, int64_t index, float total,
                        float two) {
    const float values[] = {value, -value};
    float totals[2] = {NAN};
    float recent[2] = {NAN};
    float entry[2];
    const mixed_status status =
        mixed_run(context, 2, values, &index, totals, 2, recent, 2, entry, 2);
    EXPECT(status != MIXED_OK || (totals[0] == total && totals[1] == -total && recent[0] == two));
    return status;
}

static void keeps_other_state(void) {
    int64_t largest[MIXED_DIMS];
    for (int dim = 0; dim < MIXED_DIMS; dim++)
        largest[dim] = 100;
    mixed_options options = MIXED_OPTIONS_INIT;
    options.max_dims = largest;
    mixed_context *context;
    EXPECT(mixed_create(&context, &options) == MIXED_OK);
    for (int pass = 0; pass < 2; pass++) {
        EXPECT(add(context, 1, 0, 0, 1) == MIXED_OK);
        EXPECT(add(context, 2, 0, 1, 3) == MIXED_OK);
        EXPECT(add(context, 64, 9, 0, 0) == MIXED_ERROR_VALUE);
        EXPECT(add(context, 4, 0, 3, 6) == MIXED_OK);
        EXPECT(mixed_truncate_cache(context, 1) == MIXED_ERROR_ARGUMENT);
        EXPECT(add(context, 8, 0, 7, 12) == MIXED_OK && mixed_cache_length(context) == 4);
        EXPECT(add(context, 0, 0, 15, 8) == MIXED_OK);
        EXPECT(mixed_reset(context) == MIXED_OK);
    }
    mixed_destroy(context);
}

int main(void) {
    appends_and_truncates();
    saves_and_loads();
    keeps_other_state();
    return 0;
}
