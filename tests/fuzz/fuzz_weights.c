// Opens a weights file, from memory and by path, with the digits bundle, and runs what is accepted.
#define _DEFAULT_SOURCE
#include "digits.h"
#include "fuzz.h"

#include <string.h>

static digits_status open_and_run(digits_options options) {
    char message[256] = "";
    options.message = message;
    options.message_bytes = sizeof message;
    options.threads = 1;
    digits_context *context;
    const digits_status status = digits_create(&context, &options);
    if (status != DIGITS_OK) {
        EXPECT(status == DIGITS_ERROR_WEIGHTS && *message && !context);
        return status;
    }
    const float image[DIGITS_IN_IMAGE_COUNT] = {1};
    float probabilities[DIGITS_OUT_PROBABILITIES_COUNT];
    EXPECT(digits_run(context, image, probabilities) == DIGITS_OK);
    digits_destroy(context);
    return status;
}

static digits_status open_memory(const uint8_t *data, size_t size) {
    void *aligned;
    EXPECT(!posix_memalign(&aligned, 64, size));
    digits_options options = DIGITS_OPTIONS_INIT;
    options.weights = memcpy(aligned, data, size);
    options.weights_bytes = size;
    const digits_status status = open_and_run(options);
    free(aligned);
    return status;
}

// A descriptor that is left open is a leak too, and soon ends the run.
static digits_status open_file(const uint8_t *data, size_t size) {
    FILE *file = tmpfile();
    EXPECT(file && fwrite(data, 1, size, file) == size && !fflush(file));
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", fileno(file));
    digits_options options = DIGITS_OPTIONS_INIT;
    options.weights_path = path;
    const digits_status status = open_and_run(options);
    fclose(file);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    limit_processor_seconds(HANG_SECONDS);
    EXPECT(open_memory(data, size) == open_file(data, size));
    limit_processor_seconds(0);
    return 0;
}

// Only the header is parsed, so most changes go there.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    enum { HEADER_BYTES = 64 };
    if (size <= HEADER_BYTES || seed % 4 == 0)
        return LLVMFuzzerMutate(data, size, most);
    LLVMFuzzerMutate(data, HEADER_BYTES, HEADER_BYTES);
    return size;
}
