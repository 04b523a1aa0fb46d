// Names a handwritten digit on a microcontroller, with no heap and no operating system.
#include "board.h"
#include "digits.h"

// What a sensor might give: 0 is paper, and 16 is ink.
static const uint8_t picture[8][8] = {{0, 0, 2, 13, 16, 9, 0, 0},  {0, 0, 12, 12, 7, 16, 3, 0},
                                      {0, 1, 14, 3, 0, 16, 4, 0},  {0, 0, 0, 4, 10, 16, 6, 0},
                                      {0, 0, 0, 13, 16, 16, 9, 0}, {0, 0, 0, 5, 13, 1, 0, 0},
                                      {0, 0, 0, 11, 9, 0, 0, 0},   {0, 0, 1, 16, 4, 0, 0, 0}};

int main(void) {
    float image[DIGITS_IN_IMAGE_COUNT];
    float probabilities[DIGITS_OUT_PROBABILITIES_COUNT];
    for (int y = 0; y < 8; y++)
        for (int x = 0; x < 8; x++)
            image[8 * y + x] = (float)picture[y][x] / 16;

    digits_context *context;
    digits_status status = digits_create(&context, NULL); // in the bundle's static workspace
    if (status == DIGITS_OK)
        status = digits_run(context, image, probabilities);
    digits_destroy(context);
    if (status != DIGITS_OK) {
        board_print(digits_status_text(status));
        return 1;
    }

    unsigned best = 0;
    for (unsigned digit = 1; digit < DIGITS_OUT_PROBABILITIES_COUNT; digit++)
        best = probabilities[digit] > probabilities[best] ? digit : best;
    board_print("This is a ");
    board_print_number(best);
    board_print(", with probability ");
    board_print_number((unsigned)(100 * probabilities[best] + 0.5F));
    board_print("%.\n");
    return 0;
}
