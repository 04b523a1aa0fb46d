#include "photo.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <turbojpeg.h>

typedef struct {
    unsigned char *rgb;
    int width, height;
} Picture;

static unsigned char *read_file(const char *path, size_t *bytes) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    unsigned char *contents = NULL;
    for (size_t room = 1 << 20; !feof(file) && !ferror(file); room *= 2) {
        unsigned char *larger = realloc(contents, room);
        if (!larger)
            break;
        contents = larger;
        *bytes += fread(contents + *bytes, 1, room - *bytes, file);
    }
    if (!feof(file)) {
        free(contents);
        contents = NULL;
    }
    fclose(file);
    return contents;
}

// Returns what went wrong, or NULL.
static const char *decode(tjhandle decoder, const unsigned char *jpeg, size_t bytes, Picture *to) {
    int subsampling;
    int colours;
    if (tjDecompressHeader3(decoder, jpeg, bytes, &to->width, &to->height, &subsampling, &colours))
        return tjGetErrorStr2(decoder);
    if (to->width < 1 || to->height < 1)
        return "it holds no picture";
    to->rgb = malloc((size_t)to->width * (size_t)to->height * 3);
    if (!to->rgb)
        return "out of memory";
    if (tjDecompress2(decoder, jpeg, bytes, to->rgb, to->width, 0, to->height, TJPF_RGB, 0))
        return tjGetErrorStr2(decoder);
    return NULL;
}

// The mean of the pixels within `radius` of a point, weighted by a tent.
static float sample(const Picture *picture, int colour, float x, float y, float radius) {
    const int left = (int)fmaxf(x - radius, 0);
    const int right = (int)fminf(x + radius + 1, (float)picture->width);
    const int top = (int)fmaxf(y - radius, 0);
    const int bottom = (int)fminf(y + radius + 1, (float)picture->height);
    float sum = 0;
    float weights = 0;
    for (int row = top; row < bottom; row++) {
        const unsigned char *line = picture->rgb + (size_t)row * (size_t)picture->width * 3;
        const float row_weight = fmaxf(radius - fabsf((float)row + 0.5F - y), 0);
        for (int column = left; column < right; column++) {
            const float weight = row_weight * fmaxf(radius - fabsf((float)column + 0.5F - x), 0);
            sum += weight * (float)line[3 * column + colour];
            weights += weight;
        }
    }
    return sum / weights / 255;
}

// As if the shorter side were scaled to 256 pixels, and the middle cut out.
static void crop_and_scale(const Picture *picture, float *image) {
    const float step = fminf((float)picture->width, (float)picture->height) / 256;
    const float left = ((float)picture->width - step * (PHOTO_SIDE - 1)) / 2;
    const float top = ((float)picture->height - step * (PHOTO_SIDE - 1)) / 2;
    for (int colour = 0; colour < 3; colour++)
        for (int y = 0; y < PHOTO_SIDE; y++)
            for (int x = 0; x < PHOTO_SIDE; x++)
                *image++ = sample(picture, colour, left + step * (float)x, top + step * (float)y,
                                  fmaxf(step, 1));
}

bool read_photo(const char *path, float *image) {
    size_t bytes = 0;
    unsigned char *jpeg = read_file(path, &bytes);
    if (!jpeg) {
        perror(path);
        return false;
    }
    Picture picture = {0};
    tjhandle decoder = tjInitDecompress();
    const char *problem = decoder ? decode(decoder, jpeg, bytes, &picture) : "out of memory";
    if (problem)
        fprintf(stderr, "%s: %s\n", path, problem);
    else
        crop_and_scale(&picture, image);
    tjDestroy(decoder);
    free(picture.rgb);
    free(jpeg);
    return !problem;
}
