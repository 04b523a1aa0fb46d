// The three calls of the typed interface, the table behind them, and one model in several threads.
#include "user.h"

#include <pthread.h>

enum { CONTEXTS = 3 };

static void use_defaults(void) {
    digits_context *context;
    EXPECT(digits_create(&context, NULL) == DIGITS_OK);
    EXPECT(classifies_sample(context));
    EXPECT(digits_output(context, 0)->rank == 2 && digits_output(context, 0)->shape[1] == 10);
    EXPECT(!digits_output(context, 1));
    EXPECT(digits_run(context, NULL, NULL) == DIGITS_ERROR_ARGUMENT);
    EXPECT(classifies_sample(context));
    digits_destroy(context);
    digits_destroy(NULL);
}

static void read_description(void) {
    const digits_info *info = digits_describe();
    EXPECT(info->input_count == 1 && info->output_count == 1 && info->dim_count == 0);
    EXPECT(!strcmp(info->inputs[0].name, "image") && info->inputs[0].type == DIGITS_FLOAT32);
    EXPECT(info->inputs[0].rank == 4 && info->inputs[0].shape[3] == 8);
}

static void pass_options_of_an_older_header(void) {
    digits_options options = {.size = offsetof(digits_options, threads), .threads = -1};
    digits_context *context;
    EXPECT(digits_create(&context, &options) == DIGITS_OK);
    digits_destroy(context);
    options.size = sizeof options;
    EXPECT(digits_create(&context, &options) == DIGITS_ERROR_ARGUMENT && !context);
}

static void *serve(void *model) {
    digits_context *context;
    EXPECT(digits_context_create(&context, model, NULL) == DIGITS_OK);
    for (int run = 0; run < 20; run++)
        EXPECT(classifies_sample(context));
    digits_destroy(context);
    return NULL;
}

static void share_a_model(void) {
    digits_model *model;
    EXPECT(digits_model_load(&model, NULL) == DIGITS_OK);
    pthread_t threads[CONTEXTS];
    for (int i = 0; i < CONTEXTS; i++)
        EXPECT(!pthread_create(&threads[i], NULL, serve, model));
    for (int i = 0; i < CONTEXTS; i++)
        pthread_join(threads[i], NULL);
    digits_model_free(model);
}

int main(void) {
    use_defaults();
    read_description();
    pass_options_of_an_older_header();
    share_a_model();
    return 0;
}
