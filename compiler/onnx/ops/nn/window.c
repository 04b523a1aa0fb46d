#include "compiler/onnx/ops/nn/window.h"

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

static Expr *output_extent(const Window *window, int axis, bool rounds_up) {
    Expr *stride = window->strides.at[axis];
    Expr *starts = add(window->input.at[axis], window->before.at[axis]);
    Expr *room = sub(add(starts, window->after.at[axis]), window_span(window, axis));
    if (!rounds_up) {
        note_margin(room);
        note_margin(divide(room, stride));
        return plus(divide(room, stride), 1);
    }
    // A window may hang over the end, but must not start in the padding there.
    return minimum(plus(ceil_divide(room, stride), 1), ceil_divide(starts, stride));
}

typedef enum { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER } Padding;

static Padding read_padding(const Call *call) {
    static const char *const names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
    return *string_attribute(call, "auto_pad", "") ? choice_attribute(call, "auto_pad", names)
                                                   : EXPLICIT;
}

// All but the extents of the input and the output. `given` is the whole shape of either.
static Window read_geometry(const Call *call, Dims given, Dims kernel) {
    int rank = kernel.rank;
    if (given.rank != 2 + rank)
        fail("a kernel of shape %s does not fit an input of shape %s", dims_text(kernel),
             dims_text(given));
    Dims stated = spatial_attribute(call, "kernel_shape", rank);
    for (int axis = 0; axis < ints_attribute(call, "kernel_shape").count; axis++)
        same_extent(kernel.at[axis], stated.at[axis], "the weights' size and 'kernel_shape'");
    Window window = {.kernel = kernel,
                     .strides = spatial_attribute(call, "strides", rank),
                     .dilations = spatial_attribute(call, "dilations", rank),
                     .before = list_attribute(call, "pads", 0, rank, 2 * rank, 0),
                     .after = list_attribute(call, "pads", rank, rank, 2 * rank, 0)};
    if (read_padding(call) == VALID)
        window.before = window.after = dims_filled(rank, integer(0));
    return window;
}

// How much of the padded input `count` windows cover.
static Expr *covered_extent(const Window *window, int axis, Expr *count) {
    return add(mul(plus(count, -1), window->strides.at[axis]), window_span(window, axis));
}

static void split_padding(Window *window, int axis, Expr *total, bool more_after) {
    total = maximum(total, integer(0));
    window->before.at[axis] = divide(plus(total, !more_after), integer(2));
    window->after.at[axis] = sub(total, window->before.at[axis]);
}

Window read_window(const Call *call, Dims input, Dims kernel) {
    Window window = read_geometry(call, input, kernel);
    window.input = dims_from(input, 2);
    Padding padding = read_padding(call);
    for (int axis = 0; axis < kernel.rank; axis++) {
        Expr *extent = ceil_divide(window.input.at[axis], window.strides.at[axis]);
        if (padding == SAME_UPPER || padding == SAME_LOWER)
            split_padding(&window, axis,
                          sub(covered_extent(&window, axis, extent), window.input.at[axis]),
                          padding == SAME_UPPER);
        else
            extent = output_extent(&window, axis, flag_attribute(call, "ceil_mode", false));
        require(at_most(integer(0), extent), "an input of shape %s is smaller than the window",
                dims_text(input));
        dims_push(&window.output, maximum(extent, integer(0)));
    }
    return window;
}

Window read_transposed_window(const Call *call, Dims output, Dims kernel) {
    int rank = kernel.rank;
    Window window = read_geometry(call, output, kernel);
    window.output = dims_from(output, 2);
    Padding padding = read_padding(call);
    Dims extra = list_attribute(call, "output_padding", 0, rank, rank, 0);
    // Some exporters put the batch and the channels in front.
    int given = ints_attribute(call, "output_shape").count;
    int skipped = given == 2 + rank ? 2 : 0;
    Dims wanted = list_attribute(call, "output_shape", skipped, rank, skipped + rank, 0);
    for (int axis = 0; axis < rank; axis++) {
        Expr *whole = add(covered_extent(&window, axis, window.output.at[axis]), extra.at[axis]);
        Expr *extent = sub(whole, add(window.before.at[axis], window.after.at[axis]));
        if (given || padding == SAME_UPPER || padding == SAME_LOWER) {
            extent = given ? wanted.at[axis] : mul(window.output.at[axis], window.strides.at[axis]);
            split_padding(&window, axis, sub(whole, extent), padding == SAME_UPPER);
        }
        require(at_most(integer(0), extent), "the padding is larger than the result for shape %s",
                dims_text(output));
        dims_push(&window.input, maximum(extent, integer(0)));
    }
    return window;
}
