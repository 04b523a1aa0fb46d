#include "compiler/tensorlib/window.h"

Window pointwise_window(Dims image) {
    Dims ones = dims_filled(image.rank, integer(1));
    Dims zeros = dims_filled(image.rank, integer(0));
    return (Window){image, image, ones, ones, ones, zeros, zeros};
}

Expr *window_span(const Window *window, int axis) {
    return plus(mul(plus(window->kernel.at[axis], -1), window->dilations.at[axis]), 1);
}

Dims padded_position(const Window *window, Dims place, Dims tap) {
    for (int axis = 0; axis < place.rank; axis++)
        place.at[axis] = add(mul(place.at[axis], window->strides.at[axis]),
                             mul(tap.at[axis], window->dilations.at[axis]));
    return place;
}

Dims input_position(const Window *window, Dims place, Dims tap) {
    place = padded_position(window, place, tap);
    for (int axis = 0; axis < place.rank; axis++)
        place.at[axis] = sub(place.at[axis], window->before.at[axis]);
    return place;
}

Cover windows_covering(const Window *window, Dims position) {
    Cover cover = {.exists = boolean(true)};
    for (int axis = 0; axis < position.rank; axis++) {
        Expr *stride = window->strides.at[axis];
        Expr *dilation = window->dilations.at[axis];
        Expr *padded = add(position.at[axis], window->before.at[axis]);
        // Without dilation, only every stride-th tap can fall here.
        Expr *period = is_value(dilation, 1) ? stride : integer(1);
        dims_push(&cover.extents, ceil_divide(window->kernel.at[axis], period));
        Expr *step = reduction_over(cover.extents).at[axis];
        Expr *tap = add(modulo(padded, period), mul(step, period));
        Expr *start = sub(padded, mul(tap, dilation));
        dims_push(&cover.tap, tap);
        if (period == stride) {
            dims_push(&cover.place, sub(divide(padded, stride), mul(step, dilation)));
        } else {
            dims_push(&cover.place, divide(start, stride));
            cover.exists = both(cover.exists, equal(modulo(start, stride), integer(0)));
        }
    }
    cover.exists = both(cover.exists, both(index_within(cover.place, window->output),
                                           index_within(cover.tap, window->kernel)));
    return cover;
}
