// Says what each of some photographs shows.
#include "net.h"
#include "photo.h"

#include <stdio.h>
#include <string.h>

enum {
    CLASSES = NET_OUT_PROBABILITIES_COUNT,
    LONGEST_NAME = 256,
    SHOWN = CLASSES < 5 ? CLASSES : 5
};

_Static_assert(NET_IN_IMAGE_COUNT == 3 * PHOTO_SIDE * PHOTO_SIDE, "the model takes another size");

static char names[CLASSES][LONGEST_NAME];

static bool read_names(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) {
        perror(path);
        return false;
    }
    int count = 0;
    for (; count < CLASSES && fgets(names[count], LONGEST_NAME, file); count++)
        names[count][strcspn(names[count], "\r\n")] = '\0';
    fclose(file);
    if (count < CLASSES)
        fprintf(stderr, "%s names %d classes, and the model has %d\n", path, count, CLASSES);
    return count == CLASSES;
}

static bool classify(net_context *context, const char *path) {
    static float image[NET_IN_IMAGE_COUNT];
    float probabilities[CLASSES];
    if (!read_photo(path, image))
        return false;
    if (net_run(context, image, probabilities) != NET_OK) {
        fprintf(stderr, "%s\n", net_error(context));
        return false;
    }
    printf("%s\n", path);
    for (int shown = 0; shown < SHOWN; shown++) {
        int best = 0;
        for (int i = 1; i < CLASSES; i++)
            best = probabilities[i] > probabilities[best] ? i : best;
        printf("%6.1f%%  %s\n", 100 * probabilities[best], names[best]);
        probabilities[best] = -1;
    }
    return true;
}

int main(int count, char **arguments) {
    if (count < 4) {
        fprintf(stderr, "usage: classify NET.weights CLASSES.txt PHOTO.jpg...\n");
        return 2;
    }
    if (!read_names(arguments[2]))
        return 1;

    char message[512];
    net_options options = NET_OPTIONS_INIT;
    options.weights_path = arguments[1];
    options.message = message;
    options.message_bytes = sizeof message;
    net_context *context;
    if (net_create(&context, &options) != NET_OK) {
        fprintf(stderr, "%s\n", message);
        return 1;
    }
    int failures = 0;
    for (int i = 3; i < count; i++)
        failures += !classify(context, arguments[i]);
    net_destroy(context);
    return failures > 0;
}
