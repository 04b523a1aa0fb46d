// Teaches the digits model, which knows handwriting, to read a seven-segment display. Only its last
// layer learns, on the chip itself, from one picture at a time.
#include "board.h"
#include "learner.h"

enum { SIDE = 8, STEPS = 400, TESTS = 100 };

// From 0 to 1.
static float next_random(uint32_t *state) {
    *state = *state * 1664525U + 1013904223U;
    return (float)(*state >> 8) / (1 << 24);
}

// What a camera might see of the display: a little to one side, faint or bright, and with noise.
static void photograph(float *image, int digit, uint32_t *random) {
    static const uint8_t lit[10] = {0x3F, 0x06, 0x5B, 0x4F, 0x66, 0x6D, 0x7D, 0x07, 0x7F, 0x6F};
    static const struct {
        int top, bottom, left, right;
    } segments[7] = {{0, 0, 0, 4}, {0, 3, 4, 4}, {3, 7, 4, 4}, {7, 7, 0, 4},
                     {3, 7, 0, 0}, {0, 3, 0, 0}, {3, 3, 0, 4}};
    const int shift = 1 + (int)(2 * next_random(random));
    const float brightness = 0.6F + 0.4F * next_random(random);
    for (int i = 0; i < SIDE * SIDE; i++)
        image[i] = 0.2F * next_random(random);
    for (int i = 0; i < 7; i++)
        for (int y = segments[i].top; lit[digit] >> i & 1 && y <= segments[i].bottom; y++)
            for (int x = segments[i].left; x <= segments[i].right; x++)
                image[SIDE * y + x + shift] = brightness;
}

// On the same pictures each time, from none of which it learns.
static learner_status test(learner_context *context, const char *when) {
    float image[SIDE * SIDE];
    uint32_t random = 1;
    unsigned correct = 0;
    for (int i = 0; i < TESTS; i++) {
        const int64_t label = i % 10;
        learner_result result;
        photograph(image, (int)label, &random);
        const learner_status status = learner_evaluate(context, image, &label, &result);
        if (status != LEARNER_OK)
            return status;
        correct += (unsigned)result.correct;
    }
    board_print(when);
    board_print_number(correct);
    board_print(" of 100 pictures right.\n");
    return LEARNER_OK;
}

static learner_status train(learner_context *context) {
    float image[SIDE * SIDE];
    uint32_t random = 2;
    learner_settings settings = learner_get_settings(context);
    settings.learning_rate = 0.02;
    settings.cosine_steps = STEPS;
    learner_status status = learner_set_settings(context, &settings);
    for (int step = 0; step < STEPS && status == LEARNER_OK; step++) {
        const int64_t label = step % 10;
        photograph(image, (int)label, &random);
        status = learner_train_step(context, image, &label, NULL);
    }
    return status;
}

int main(void) {
    learner_context *context;
    learner_status status = learner_create(&context, NULL); // in the bundle's static workspace
    if (status == LEARNER_OK)
        status = test(context, "Before training: ");
    if (status == LEARNER_OK)
        status = train(context);
    if (status == LEARNER_OK)
        status = test(context, "After training: ");
    learner_destroy(context);
    if (status != LEARNER_OK)
        board_print(learner_status_text(status));
    return status != LEARNER_OK;
}
