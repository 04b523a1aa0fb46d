// Two bundles in one program. `shrink` scales a drawing of any size, and `digits` names it.
// Every symbol starts with its bundle's name, so neither knows of the other.
#include "digits.h"
#include "shrink.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { LARGEST = 256 };

typedef struct {
    int height, width;
    uint8_t ink[LARGEST * LARGEST];
} Drawing;

// Lines of one length, in which '#' is ink.
static bool read_drawing(Drawing *drawing) {
    for (char line[LARGEST + 3]; fgets(line, sizeof line, stdin); drawing->height++) {
        const int width = (int)strcspn(line, "\r\n");
        if (drawing->height == LARGEST || width > LARGEST ||
            (drawing->height && width != drawing->width))
            return false;
        drawing->width = width;
        for (int x = 0; x < width; x++)
            drawing->ink[drawing->height * width + x] = line[x] == '#';
    }
    return drawing->width > 0;
}

// Returns what went wrong, or NULL.
static const char *name_digit(shrink_context *shrink, digits_context *digits, const Drawing *it) {
    float image[SHRINK_OUT_IMAGE_COUNT];
    float probabilities[DIGITS_OUT_PROBABILITIES_COUNT];
    if (shrink_run(shrink, it->height, it->width, it->ink, image) != SHRINK_OK)
        return shrink_error(shrink);
    if (digits_run(digits, image, probabilities) != DIGITS_OK)
        return digits_error(digits);
    int best = 0;
    for (int digit = 1; digit < DIGITS_OUT_PROBABILITIES_COUNT; digit++)
        best = probabilities[digit] > probabilities[best] ? digit : best;
    printf("This %d by %d drawing is a %d, with probability %.2f.\n", it->width, it->height, best,
           probabilities[best]);
    return NULL;
}

int main(void) {
    static Drawing drawing;
    if (!read_drawing(&drawing)) {
        fprintf(stderr, "give up to %d lines of one length, up to %d, with # for ink\n", LARGEST,
                LARGEST);
        return 1;
    }

    // Each context has threads of its own, and models this small want none.
    char message[256];
    const int64_t largest[SHRINK_DIMS] = {
        [SHRINK_DIM_HEIGHT] = LARGEST, [SHRINK_DIM_WIDTH] = LARGEST};
    shrink_options for_shrink = SHRINK_OPTIONS_INIT;
    digits_options for_digits = DIGITS_OPTIONS_INIT;
    for_shrink.max_dims = largest;
    for_shrink.threads = for_digits.threads = 1;
    for_shrink.message = for_digits.message = message;
    for_shrink.message_bytes = for_digits.message_bytes = sizeof message;

    shrink_context *shrink = NULL;
    digits_context *digits = NULL;
    const bool is_ready = shrink_create(&shrink, &for_shrink) == SHRINK_OK &&
                          digits_create(&digits, &for_digits) == DIGITS_OK;
    const char *problem = is_ready ? name_digit(shrink, digits, &drawing) : message;
    if (problem)
        fprintf(stderr, "%s\n", problem);
    digits_destroy(digits);
    shrink_destroy(shrink);
    return problem != NULL;
}
