// Weights come from a path or from memory, and wrong ones are refused with the cause.
#include "user.h"

static _Alignas(64) char contents[1 << 20];
static char message[256];

static digits_status try_weights(const char *path, size_t bytes) {
    digits_options options = DIGITS_OPTIONS_INIT;
    options.message = message;
    options.message_bytes = sizeof message;
    options.weights_path = path;
    options.weights = path ? NULL : contents;
    options.weights_bytes = bytes;
    digits_context *context;
    digits_status status = digits_create(&context, &options);
    EXPECT(status == DIGITS_OK ? classifies_sample(context) : !context);
    digits_destroy(context);
    return status;
}

static bool is_refused(const char *path, size_t bytes, const char *cause) {
    return try_weights(path, bytes) == DIGITS_ERROR_WEIGHTS && strstr(message, cause);
}

int main(void) {
    FILE *file = fopen("digits.weights", "rb");
    EXPECT(file);
    size_t bytes = fread(contents, 1, sizeof contents, file);
    fclose(file);
    EXPECT(is_refused("absent.weights", 0, "absent.weights"));
    EXPECT(is_refused("sample.npy", 0, "not a weights file"));
    EXPECT(is_refused("lookup.weights", 0, "another model"));
    EXPECT(is_refused(NULL, bytes - 1, "truncated"));
    EXPECT(try_weights(NULL, bytes) == DIGITS_OK);
    EXPECT(try_weights("digits.weights", 0) == DIGITS_OK);
    return 0;
}
