// What the user programs share. They run in a folder that holds digits.weights and sample.npy.
#pragma once

#include "digits.h"
#include "expect.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void read_sample(float *image) {
    const long bytes = sizeof(float[DIGITS_IN_IMAGE_COUNT]);
    FILE *file = fopen("sample.npy", "rb");
    EXPECT(file && !fseek(file, -bytes, SEEK_END) && fread(image, bytes, 1, file) == 1);
    fclose(file);
}

static inline bool says_seven(const float *probabilities) {
    return probabilities[7] > 0.5F && probabilities[7] <= 1;
}

static inline bool classifies_sample(digits_context *context) {
    float image[DIGITS_IN_IMAGE_COUNT];
    float probabilities[DIGITS_OUT_PROBABILITIES_COUNT] = {0};
    read_sample(image);
    return digits_run(context, image, probabilities) == DIGITS_OK && says_seven(probabilities);
}
