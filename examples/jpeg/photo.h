// Reads a JPEG file in the form that ImageNet classifiers expect.
#ifndef PHOTO_H
#define PHOTO_H

#include <stdbool.h>

enum { PHOTO_SIDE = 224 };

// Fills [red, green, blue][PHOTO_SIDE][PHOTO_SIDE] with the middle of the picture, from 0 to 1.
// On failure, it prints why.
bool read_photo(const char *path, float *image);

#endif
