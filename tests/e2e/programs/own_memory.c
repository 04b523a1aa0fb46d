// With the caller's memory, a CPU bundle never asks for any. The test links it without allocators.
#include "user.h"

enum { THREADS = 2 };

static _Alignas(64) char model_memory[DIGITS_MODEL_BYTES];
static _Alignas(64) char context_memory[DIGITS_CONTEXT_BYTES(THREADS)];

int main(void) {
    memset(context_memory, 0xff, sizeof context_memory);
    digits_options options = DIGITS_OPTIONS_INIT;
    options.threads = THREADS;
    options.model_memory = model_memory;
    digits_model *model;
    EXPECT(digits_model_load(&model, &options) == DIGITS_OK);

    digits_context *context;
    size_t needed = digits_context_bytes(&options);
    EXPECT(needed > 0 && needed <= sizeof context_memory);
    options.context_memory = context_memory;
    options.context_bytes = needed - 1;
    EXPECT(digits_context_create(&context, model, &options) == DIGITS_ERROR_MEMORY);
    options.context_memory = context_memory + 1;
    options.context_bytes = sizeof context_memory;
    EXPECT(digits_context_create(&context, model, &options) == DIGITS_ERROR_ARGUMENT);

    options.context_memory = context_memory;
    EXPECT(digits_context_create(&context, model, &options) == DIGITS_OK);
    EXPECT(digits_thread_count(context) == THREADS && classifies_sample(context));
    digits_destroy(context);
    digits_model_free(model);
    return 0;
}
