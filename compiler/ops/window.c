#include "ops/window.h"

static Dims list_attribute(const Call *call, const char *name, int from, int count, int total,
                           int least) {
    Integers values = ints_attribute(call, name);
    if (!values.count)
        return dims_filled(count, integer(least));
    if (values.count != total)
        fail("'%s' has %d values, but needs %d", name, values.count, total);
    Dims dims = {0};
    for (int i = from; i < from + count; i++) {
        if (values.at[i] < least || values.at[i] > MAX_EXTENT)
            fail("'%s' must be between %d and %d", name, least, MAX_EXTENT);
        dims_push(&dims, integer(values.at[i]));
    }
    return dims;
}

Dims spatial_attribute(const Call *call, const char *name, int rank) {
    return list_attribute(call, name, 0, rank, rank, 1);
}

Expr *window_span(const Window *window, int axis) {
    return plus(mul(plus(window->kernel.at[axis], -1), window->dilations.at[axis]), 1);
}

static Expr *output_extent(const Window *window, int axis, bool rounds_up) {
    Expr *stride = window->strides.at[axis];
    Expr *starts = add(window->input.at[axis], window->before.at[axis]);
    Expr *room = sub(add(starts, window->after.at[axis]), window_span(window, axis));
    if (!rounds_up)
        return plus(divide(room, stride), 1);
    // A window may hang over the end, but must not start in the padding there.
    return minimum(plus(ceil_divide(room, stride), 1), ceil_divide(starts, stride));
}

Window read_window(const Call *call, Dims input, Dims kernel) {
    enum { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER, UNNAMED };
    int rank = kernel.rank;
    Window window = {.input = dims_from(input, 2),
                     .kernel = kernel,
                     .strides = spatial_attribute(call, "strides", rank),
                     .dilations = spatial_attribute(call, "dilations", rank),
                     .before = list_attribute(call, "pads", 0, rank, 2 * rank, 0),
                     .after = list_attribute(call, "pads", rank, rank, 2 * rank, 0)};
    if (window.input.rank != rank)
        fail("a kernel of shape %s does not fit an input of shape %s", dims_text(kernel),
             dims_text(input));
    int padding =
        choice_attribute(call, "auto_pad",
                         (const char *[]){"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "", NULL});
    bool keeps_size = padding == SAME_UPPER || padding == SAME_LOWER;
    for (int axis = 0; axis < rank; axis++) {
        Expr *stride = window.strides.at[axis];
        Expr *extent = ceil_divide(window.input.at[axis], stride);
        if (keeps_size) {
            Expr *reach = add(mul(plus(extent, -1), stride), window_span(&window, axis));
            Expr *total = maximum(sub(reach, window.input.at[axis]), integer(0));
            window.before.at[axis] = divide(plus(total, padding == SAME_LOWER), integer(2));
            window.after.at[axis] = sub(total, window.before.at[axis]);
        } else {
            if (padding == VALID)
                window.before.at[axis] = window.after.at[axis] = integer(0);
            extent = output_extent(&window, axis, int_attribute(call, "ceil_mode", 0));
        }
        require(at_most(integer(0), extent), "an input of shape %s is smaller than the window",
                dims_text(input));
        dims_push(&window.output, maximum(extent, integer(0)));
    }
    return window;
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
