// Damages a copy of a bundle's weights in many ways, and expects each to be refused. The bundle is
// named `model`. usage: damage WEIGHTS_FILE TRIALS
#define _DEFAULT_SOURCE
#include "expect.h"
#include "model.h"

enum { HEADER_BYTES = 64, EDGE_BYTES = 8 };

static unsigned char *contents;
static size_t bytes;
static int loads;

static model_status load(bool skips_check) {
    model_options options = MODEL_OPTIONS_INIT;
    options.weights = contents;
    options.weights_bytes = bytes;
    options.threads = 1 + loads++ % 3;
    options.skip_weights_check = skips_check;
    model_model *model;
    const model_status status = model_model_load(&model, &options);
    model_model_free(model);
    return status;
}

static size_t draw(size_t limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 20) % limit;
}

static void flip(size_t bit) {
    contents[bit / 8] ^= (unsigned char)(1 << bit % 8);
}

static void expect_flip_refused(size_t bit) {
    flip(bit);
    EXPECT(load(false) == MODEL_ERROR_WEIGHTS);
    flip(bit);
}

static void swap(unsigned char *a, unsigned char *b, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const unsigned char kept = a[i];
        a[i] = b[i];
        b[i] = kept;
    }
}

static void expect_swap_refused(size_t block_bytes) {
    const size_t blocks = (bytes - HEADER_BYTES) / block_bytes;
    unsigned char *a = contents + HEADER_BYTES + draw(blocks) * block_bytes;
    unsigned char *b = contents + HEADER_BYTES + draw(blocks) * block_bytes;
    const bool changes = memcmp(a, b, block_bytes) != 0;
    swap(a, b, block_bytes);
    EXPECT(load(false) == (changes ? MODEL_ERROR_WEIGHTS : MODEL_OK));
    swap(a, b, block_bytes);
}

// The signs of two floats: a plain sum of words would not change.
static void expect_cancelling_flips_refused(void) {
    const size_t words = (bytes - HEADER_BYTES) / 4;
    const size_t first = draw(words);
    const size_t second = (first + 1 + draw(words - 1)) % words;
    flip(8 * (HEADER_BYTES + 4 * first) + 31);
    expect_flip_refused(8 * (HEADER_BYTES + 4 * second) + 31);
    flip(8 * (HEADER_BYTES + 4 * first) + 31);
}

static void read_contents(const char *path) {
    FILE *file = fopen(path, "rb");
    EXPECT(file && !fseek(file, 0, SEEK_END));
    bytes = (size_t)ftell(file);
    EXPECT(!posix_memalign((void **)&contents, 64, bytes) && !fseek(file, 0, SEEK_SET));
    EXPECT(fread(contents, bytes, 1, file) == 1 && !fclose(file));
}

int main(int count, char **arguments) {
    EXPECT(count == 3);
    read_contents(arguments[1]);
    for (size_t bit = 0; bit < 8 * (size_t)(HEADER_BYTES + EDGE_BYTES); bit++)
        expect_flip_refused(bit);
    for (size_t bit = 8 * (bytes - EDGE_BYTES); bit < 8 * bytes; bit++)
        expect_flip_refused(bit);
    for (long trial = strtol(arguments[2], NULL, 10); trial > 0; trial--) {
        expect_flip_refused(draw(8 * bytes));
        expect_cancelling_flips_refused();
        size_t block_bytes = (size_t)4 << trial % 19; // up to a megabyte
        expect_swap_refused(block_bytes < bytes / 4 ? block_bytes : 4);
    }
    for (int threads = 1; threads <= 3; threads++)
        EXPECT(load(false) == MODEL_OK);
    flip(8 * bytes - 1);
    EXPECT(load(true) == MODEL_OK);
    printf("%d loads\n", loads);
    free(contents);
    return 0;
}
