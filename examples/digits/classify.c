// Reads a handwritten digit from an 8x8 plain PGM image, and names it with the compiled model.
// The same source works with the CPU bundle and the OpenCL one; scripts/demo builds it with both.
#define _POSIX_C_SOURCE 199309L
#include "digits.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SIDE = 8, TIMED_RUNS = 1000 };

// The next whole number, or -1.
static long read_number(FILE *file) {
    char word[16];
    char *rest;
    if (fscanf(file, "%15s", word) != 1)
        return -1;
    long number = strtol(word, &rest, 10);
    return *rest ? -1 : number;
}

// The model wants 0 for paper and 1 for ink.
static bool read_image(FILE *file, float *image) {
    bool is_pgm = fgetc(file) == 'P' && read_number(file) == 2;
    long width = read_number(file);
    long height = read_number(file);
    long white = read_number(file);
    if (!is_pgm || width != SIDE || height != SIDE || white <= 0)
        return false;
    for (int i = 0; i < SIDE * SIDE; i++) {
        long grey = read_number(file);
        if (grey < 0 || grey > white)
            return false;
        image[i] = 1 - (float)grey / (float)white;
    }
    return true;
}

static void draw(const float *image) {
    for (int i = 0; i < SIDE * SIDE; i++) {
        char shade = " .:o#"[(int)(image[i] * 4.99F)];
        printf("%c%c%s", shade, shade, i % SIDE == SIDE - 1 ? "\n" : "");
    }
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

static bool classify(digits_context *context, const float *image) {
    float probabilities[DIGITS_OUT_PROBABILITIES_COUNT];
    if (digits_run(context, image, probabilities) != DIGITS_OK) {
        fprintf(stderr, "%s\n", digits_error(context));
        return false;
    }
    int best = 0;
    for (int digit = 1; digit < DIGITS_OUT_PROBABILITIES_COUNT; digit++)
        best = probabilities[digit] > probabilities[best] ? digit : best;
    printf("This is a %d, with probability %.2f.\n", best, probabilities[best]);

    double start = microseconds();
    for (int run = 0; run < TIMED_RUNS; run++)
        digits_run(context, image, probabilities);
    printf("A run takes %.1f microseconds on %s.\n", (microseconds() - start) / TIMED_RUNS,
           digits_device_name(context));
    return true;
}

int main(int count, char **arguments) {
    if (count != 2) {
        fprintf(stderr, "usage: classify IMAGE.pgm\n");
        return 2;
    }
    float image[DIGITS_IN_IMAGE_COUNT];
    FILE *file = fopen(arguments[1], "r");
    bool is_read = file && read_image(file, image);
    if (file)
        fclose(file);
    if (!is_read) {
        fprintf(stderr, "cannot read %s as an 8x8 plain PGM without comments\n", arguments[1]);
        return 1;
    }
    draw(image);

    char message[256];
    digits_options options = DIGITS_OPTIONS_INIT;
    options.message = message;
    options.message_bytes = sizeof message;
    digits_context *context;
    if (digits_create(&context, &options) != DIGITS_OK) {
        fprintf(stderr, "%s\n", message);
        return 1;
    }
    bool succeeded = classify(context, image);
    digits_destroy(context);
    if (fflush(stdout) || ferror(stdout)) {
        perror("cannot write to standard output");
        return 1;
    }
    return !succeeded;
}
