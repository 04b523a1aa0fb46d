// A program that stays up while its weights are replaced. For each path on standard input it loads
// that file, and prints the outputs or why it goes on with the weights that it had.
#include "expect.h"
#include "model.h"

int main(void) {
    model_context *context = NULL;
    char path[4096];
    while (fgets(path, sizeof path, stdin)) {
        char message[512];
        path[strcspn(path, "\n")] = 0;
        model_options options = MODEL_OPTIONS_INIT;
        options.weights_path = path;
        options.message = message;
        options.message_bytes = sizeof message;
        model_context *next;
        const model_status status = model_create(&next, &options);
        if (status == MODEL_OK) {
            model_destroy(context);
            context = next;
        } else {
            EXPECT(status == MODEL_ERROR_WEIGHTS);
            printf("%s; ", message);
        }
        const float x[] = {1, 2, 3, 4};
        float y[2];
        EXPECT(model_run(context, x, y) == MODEL_OK);
        printf("%g %g\n", y[0], y[1]);
        fflush(stdout);
    }
    model_destroy(context);
    return 0;
}
