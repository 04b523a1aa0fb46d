// Trains the bundle "lm" to name each token's successor, and prints the first loss and the last.
// tests/guarded/allocations.c ends the program if any of that calls an allocator.
#include "lm.h"

#include <stdbool.h>
#include <stdio.h>

void watch_allocations(bool watches);

int main(void) {
    enum { BATCH = 4, LENGTH = 5, WORDS = 11, STEPS = 40 };
    int64_t tokens[BATCH * LENGTH];
    int64_t labels[BATCH * LENGTH];
    for (int i = 0; i < BATCH * LENGTH; i++) {
        tokens[i] = i % WORDS;
        labels[i] = (i + 1) % WORDS;
    }
    const int64_t largest[] = {BATCH, LENGTH};
    lm_options options = LM_OPTIONS_INIT;
    options.max_dims = largest;
    options.threads = 2;
    lm_context *context;
    if (lm_create(&context, &options) != LM_OK)
        return 1;
    lm_settings settings = lm_get_settings(context);
    settings.learning_rate = 0.02;

    watch_allocations(true);
    lm_result before;
    lm_result after;
    bool fails = lm_set_settings(context, &settings) ||
                 lm_evaluate(context, BATCH, LENGTH, tokens, labels, &before);
    for (int step = 0; step < STEPS; step++)
        fails = fails || lm_accumulate(context, 1, 3, tokens, labels, NULL) ||
                lm_train_step(context, BATCH, LENGTH, tokens, labels, NULL);
    fails = fails || lm_evaluate(context, BATCH, LENGTH, tokens, labels, &after);
    watch_allocations(false);

    if (fails)
        puts(lm_error(context));
    else
        printf("%g %g\n", before.loss, after.loss);
    lm_destroy(context);
    return fails;
}
