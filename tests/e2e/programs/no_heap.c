// A freestanding bundle lends its static memory to one context at a time, and explains itself
// without printf. The lookup bundle was built with a pool of 1000 bytes.
#include "lookup.h"
#include "user.h"

static void lends_static_memory_once(void) {
    char message[200];
    digits_options options = DIGITS_OPTIONS_INIT;
    options.message = message;
    options.message_bytes = sizeof message;
    options.threads = 4;
    EXPECT(digits_context_bytes(&options) == DIGITS_CONTEXT_BYTES(1));
    digits_context *first;
    digits_context *second;
    EXPECT(digits_create(&first, &options) == DIGITS_OK && digits_thread_count(first) == 1);
    EXPECT(digits_create(&second, &options) == DIGITS_ERROR_MEMORY && !second);
    EXPECT(strstr(message, "give context_memory"));

    static char own[DIGITS_CONTEXT_BYTES(1)] __attribute__((aligned(64)));
    options.context_memory = own;
    options.context_bytes = sizeof own;
    EXPECT(digits_create(&second, &options) == DIGITS_OK);
    EXPECT(classifies_sample(first) && classifies_sample(second));
    digits_destroy(second);
    EXPECT(digits_create(&second, NULL) == DIGITS_ERROR_MEMORY);
    digits_destroy(first);

    for (int round = 0; round < 2; round++) {
        digits_model *model;
        EXPECT(digits_model_load(&model, NULL) == DIGITS_OK);
        EXPECT(digits_context_create(&first, model, NULL) == DIGITS_OK && classifies_sample(first));
        digits_destroy(first);
        digits_model_free(model);
    }
}

static void cuts_a_long_message_short(void) {
    char message[16] = "###############";
    digits_options options = DIGITS_OPTIONS_INIT;
    options.message = message;
    options.message_bytes = 8;
    options.threads = -1;
    digits_context *context;
    EXPECT(digits_create(&context, &options) == DIGITS_ERROR_ARGUMENT);
    EXPECT(!strcmp(message, "threads") && message[8] == '#');
}

static void explains_failed_runs(void) {
    lookup_context *context;
    EXPECT(lookup_context_bytes(NULL) == LOOKUP_CONTEXT_BYTES(1));
    EXPECT(lookup_create(&context, NULL) == LOOKUP_OK);
    const int64_t ids[] = {2};
    const float scales[] = {10};
    float rows[2];
    int64_t count = 5;
    int64_t total;
    EXPECT(lookup_run(context, 1, ids, scales, &count, rows, 2, &total) == LOOKUP_OK);
    EXPECT(rows[0] == 50 && rows[1] == 60 && total == 10);

    EXPECT(lookup_run(context, INT64_MIN, ids, scales, &count, rows, 2, &total));
    EXPECT(!strcmp(lookup_error(context),
                   "'n' must be from 1 to 4, but is -9223372036854775808 in input 'ids'"));
    count = 1000;
    EXPECT(lookup_run(context, 1, ids, scales, &count, rows, 2, &total) == LOOKUP_ERROR_POOL);
    EXPECT(strstr(lookup_error(context), "the pool has 1024 bytes"));
    lookup_destroy(context);
}

static double tick(void) {
    static double ticks;
    return ++ticks;
}

static void profiles_by_the_callers_clock(void) {
    double seconds[64] = {0};
    digits_options options = DIGITS_OPTIONS_INIT;
    options.read_clock = tick;
    digits_context *context;
    EXPECT(!digits_get_step(64));
    EXPECT(digits_create(&context, &options) == DIGITS_OK);
    digits_profile(context, seconds);
    EXPECT(classifies_sample(context) && seconds[0] == 1);
    digits_destroy(context);
}

int main(void) {
    lends_static_memory_once();
    cuts_a_long_message_short();
    explains_failed_runs();
    profiles_by_the_callers_clock();
    return 0;
}
