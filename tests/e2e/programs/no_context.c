// After a failed creation there is no context, and every function must take that.
#include "user.h"

int main(void) {
    float values[DIGITS_IN_IMAGE_COUNT] = {0};
    digits_tensor tensor = {0};
    digits_context *context = (digits_context *)&tensor;
    double seconds = 0;
    const digits_status statuses[] = {digits_create(NULL, NULL),
                                      digits_model_load(NULL, NULL),
                                      digits_context_create(NULL, NULL, NULL),
                                      digits_context_create(&context, NULL, NULL),
                                      digits_run(NULL, values, values),
                                      digits_run_tensors(NULL, &tensor, &tensor),
                                      digits_infer_shapes(NULL, NULL),
                                      digits_reset(NULL),
                                      digits_truncate_cache(NULL, 1),
                                      digits_save_state(NULL, &tensor),
                                      digits_load_state(NULL, &tensor)};
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++)
        EXPECT(statuses[i] == DIGITS_ERROR_ARGUMENT);
    EXPECT(!context && digits_get_device(0, NULL) != DIGITS_OK);
    EXPECT(!digits_output(NULL, 0) && !digits_uses_step(NULL, 0));
    EXPECT(!digits_thread_count(NULL) && !digits_pool_bytes_wanted(NULL));
    EXPECT(!digits_launch_count(NULL) && !digits_cache_length(NULL));
    EXPECT(!*digits_device_name(NULL) && !*digits_schedules(NULL));
    EXPECT(strstr(digits_error(NULL), "no context"));
    digits_profile(NULL, &seconds);
    digits_destroy(NULL);
    digits_model_free(NULL);
    return 0;
}
