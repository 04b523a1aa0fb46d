// Passes strings through both interfaces, and goes on after each way in which a run can fail.
#include "words.h"

#include "tests/e2e/programs/expect.h"

enum { ROOM = 64 };

static uint8_t bytes[ROOM];
static int64_t ends[ROOM], counts[ROOM];

static words_status run(words_context *context, const char *text, const int64_t given_ends[2],
                        size_t room) {
    return words_run(context, 2, (int64_t)strlen(text), (const uint8_t *)text, given_ends, bytes,
                     room, ends, ROOM, counts, ROOM);
}

static void expect_usable(words_context *context) {
    EXPECT(run(context, "un caf\xc3\xa9 teaunused", (int64_t[]){9, 12}, ROOM) == WORDS_OK);
    EXPECT(words_output(context, 0)->shape[0] == 10 && !memcmp(bytes, "UNCAF\xc3\x89TEA", 10));
    EXPECT(words_output(context, 1)->shape[0] == 2 && words_output(context, 1)->shape[1] == 2);
    EXPECT(!memcmp(ends, (int64_t[]){2, 7, 10, 10}, sizeof(int64_t[4])));
    EXPECT(counts[0] == 2 && counts[1] == 1);
}

static void expect_failure(words_context *context, const char *text, const int64_t given_ends[2],
                           words_status status, const char *cause) {
    EXPECT(run(context, text, given_ends, 4) == status && strstr(words_error(context), cause));
    expect_usable(context);
}

static void pass_tensors(words_context *context) {
    const words_port *ports = words_describe()->inputs;
    EXPECT(ports[0].role == WORDS_ROLE_BYTES && ports[1].role == WORDS_ROLE_ENDS);
    int64_t zeros[2] = {0};
    words_tensor inputs[] = {{WORDS_UINT8, 1, {0}, .data = NULL},
                             {WORDS_INT64, 1, {2}, .data = zeros, sizeof zeros}};
    words_tensor outputs[3] = {[2] = {.data = counts, sizeof counts}};
    EXPECT(words_run_tensors(context, inputs, outputs) == WORDS_OK);
    EXPECT(outputs[0].shape[0] == 0 && outputs[1].shape[1] == 0 && counts[0] == 0);
}

int main(void) {
    words_options options = WORDS_OPTIONS_INIT;
    options.max_dims = (int64_t[WORDS_DIMS]){[WORDS_DIM_N] = 2, [WORDS_DIM_TEXT_BYTES] = 20};
    words_context *context;
    EXPECT(words_create(&context, &options) == WORDS_OK);
    expect_usable(context);
    pass_tensors(context);
    expect_failure(context, "abc", (int64_t[]){2, 1}, WORDS_ERROR_VALUE, "ends");
    expect_failure(context, "abc", (int64_t[]){-1, 3}, WORDS_ERROR_VALUE, "ends");
    expect_failure(context, "abc", (int64_t[]){1, 4}, WORDS_ERROR_VALUE, "ends");
    expect_failure(context, "abc", (int64_t[]){INT64_MAX, INT64_MIN}, WORDS_ERROR_VALUE, "ends");
    expect_failure(context, "\xc3\xa9", (int64_t[]){1, 2}, WORDS_ERROR_VALUE, "UTF-8");
    expect_failure(context, "a\xed\xa0\x80", (int64_t[]){1, 4}, WORDS_ERROR_VALUE, "UTF-8");
    expect_failure(context, "a\xc0\x80", (int64_t[]){1, 3}, WORDS_ERROR_VALUE, "UTF-8");
    expect_failure(context, "abcdef", (int64_t[]){1, 6}, WORDS_ERROR_CAPACITY, "6 bytes");
    expect_failure(context, "more than twenty bytes", (int64_t[]){1, 6}, WORDS_ERROR_SHAPE,
                   "text:bytes");
    words_destroy(context);
    return 0;
}
