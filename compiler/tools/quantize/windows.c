// Strides and padding are ignored, since one window is statistically much like the next.
#include "compiler/tools/quantize/windows.h"

#include "compiler/onnx/write/edit.h"

typedef struct {
    int64_t size, taps, dilation;
    int64_t first, starts; // of the windows. One that is longer than the data is centred on them
} Axis;

typedef LIST(Axis) Axes;

static Axes window_axes(const Layer *layer, const Tensor *data) {
    const Onnx__AttributeProto *dilations = attribute_named(layer->node, "dilations");
    Axes axes = {0};
    for (int i = 2; layer->kind != LAYER_MATRIX && i < data->shape.rank; i++) {
        Axis axis = {
            data->shape.at[i]->lo, layer->weights->shape.at[i]->lo,
            dilations && (size_t)axes.count < dilations->n_ints ? dilations->ints[axes.count] : 1};
        int64_t room = axis.size - (axis.taps - 1) * axis.dilation;
        axis.first = MIN(room - 1, 0) / 2;
        axis.starts = MAX(room, 1);
        PUSH(axes, axis);
    }
    return axes;
}

// Where a tap of a window lies in one channel, or -1 if it is outside.
static int64_t offset_of(Axes axes, int64_t window, int64_t tap) {
    int64_t offset = 0;
    int64_t stride = 1;
    for (int i = axes.count - 1; i >= 0; i--) {
        Axis axis = axes.at[i];
        int64_t place = axis.first + window % axis.starts + tap % axis.taps * axis.dilation;
        if (place < 0 || place >= axis.size)
            return -1;
        offset += place * stride;
        stride *= axis.size;
        window /= axis.starts;
        tap /= axis.taps;
    }
    return offset;
}

Matrix sample_rows(const Layer *layer, const Tensor *data, int64_t most, int64_t depth) {
    enum { PRIME = 1000003 };
    Axes axes = window_axes(layer, data);
    int64_t places = 1, windows = 1, taps = 1;
    FOR_EACH (axis, axes) {
        places *= axis.size;
        windows *= axis.starts;
        taps *= axis.taps;
    }
    int64_t channels = layer->matrix.depth / taps;
    int64_t all = places ? static_count(data) / (channels * places) * windows : 0;
    int64_t count = MIN(all, most);
    float *rows = NEW_ARRAY(float, count *depth);
    for (int64_t row = 0; row < count; row++) {
        int64_t number = count < all ? row * PRIME % all : row;
        const float *example = (const float *)data->data + number / windows * channels * places;
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t offset = offset_of(axes, number % windows, tap);
            for (int64_t c = 0; offset >= 0 && c < channels; c++)
                rows[row * depth + c * taps + tap] = example[c * places + offset];
        }
    }
    return (Matrix){rows, count, depth};
}
