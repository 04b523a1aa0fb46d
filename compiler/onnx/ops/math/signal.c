// Fourier transforms, and the windows and filter banks that go with them.
#include "compiler/onnx/ops/common.h"
#include "compiler/tensorlib/fourier.h"

#include <math.h>

static Tensor *as_signal(Tensor *x) {
    if (!is_float(x->type))
        fail("a signal must be of floats, not %s", type_name(x->type));
    require(within(plus(x->shape.at[x->shape.rank - 1], -1), integer(2)),
            "a signal's last axis must have size 1, or 2 if it is complex; the shape is %s",
            dims_text(x->shape));
    return widened(x);
}

static Expr *positive_extent(Expr *value, const char *what) {
    require(less(integer(0), cast(TYPE_I64, value)), "%s must be positive", what);
    return as_extent(value, NULL);
}

static Expr *one_sided_bins(Expr *length) {
    return plus(divide(length, integer(2)), 1);
}

// A real signal's spectrum is symmetric, so most bins of one side stand for two.
static Tensor *count_mirror_images(Tensor *spectrum, Expr *length) {
    Expr *bin = index_over(spectrum->shape).at[spectrum->shape.rank - 2];
    Expr *is_alone = either(equal(bin, integer(0)), equal(times(bin, 2), length));
    Expr *value = element(spectrum);
    return map(spectrum->shape, choose(is_alone, value, add(value, value)));
}

// Views a signal as [axes before, axes after, samples, parts]. The axis may be a run-time one.
static Tensor *gather_along(Tensor *x, Expr *axis) {
    Dims groups = dims_filled(3, integer(1));
    for (int a = 0; a < x->shape.rank - 1; a++) {
        Expr *is_in[] = {less(integer(a), axis), equal(integer(a), axis), less(axis, integer(a))};
        for (int g = 0; g < COUNT_OF(is_in); g++)
            groups.at[g] = mul(groups.at[g], choose(is_in[g], x->shape.at[a], integer(1)));
    }
    for (int g = 0; g < groups.rank; g++)
        groups.at[g] = as_extent(groups.at[g], NULL);
    return move_axis(reshape(x, dims_insert(groups, 3, x->shape.at[x->shape.rank - 1])), 1, 2);
}

static Tensor *build_dft(Call *call) {
    Tensor *x = as_signal(input_of_rank(call, 0, 2, MAX_RANK));
    int last = x->shape.rank - 1;
    Expr *axis = call->opset < 20 ? integer(int_attribute(call, "axis", 1))
                                  : on_host(scalar_input(call, 2, integer(-2)));
    axis = wrap_index(axis, integer(last + 1));
    require(within(axis, integer(last)), "the axis is out of range, or is that of the parts");
    bool is_inverse = flag_attribute(call, "inverse", false);
    bool is_one_sided = flag_attribute(call, "onesided", false);
    bool gives_real = is_inverse && is_one_sided;

    Tensor *rows = gather_along(x, axis);
    Expr *given = rows->shape.at[2];
    Expr *length = positive_extent(
        scalar_input(call, 1, gives_real ? times(plus(given, -1), 2) : given), "the length");
    rows = slice_axis(rows, 2, integer(0),
                      minimum(given, gives_real ? one_sided_bins(length) : length));
    Transform transform = {length, is_inverse ? 1 : -1,
                           is_one_sided && !is_inverse ? one_sided_bins(length) : length,
                           integer(gives_real ? 1 : 2)};
    rows = fourier_transform(gives_real ? count_mirror_images(rows, length) : rows, transform);
    if (is_inverse)
        rows = map(rows->shape, divide(element(rows), cast(rows->type, length)));

    Dims shape = dims_with(x->shape, last, transform.parts);
    for (int a = 0; a < last; a++)
        shape.at[a] = as_extent(choose(equal(integer(a), axis), transform.bins, shape.at[a]), NULL);
    return cast_tensor(input(call, 0)->type, reshape(move_axis(rows, 2, 1), shape));
}

static Tensor *build_stft(Call *call) {
    Tensor *x = input_of_rank(call, 0, 2, 3);
    // PyTorch leaves out the axis of parts.
    x = as_signal(x->shape.rank == 2 ? reshape(x, dims_insert(x->shape, 2, integer(1))) : x);
    Tensor *window = optional_input(call, 2) ? input_of_rank(call, 2, 1, 1) : NULL;
    Expr *step = positive_extent(scalar_input(call, 1, NULL), "the frame step");
    Expr *length = positive_extent(
        scalar_input(call, 3, window ? window->shape.at[0] : x->shape.at[1]), "the frame length");
    if (window)
        length = same_extent(length, window->shape.at[0], "the frame's and the window's lengths");
    require(at_most(length, x->shape.at[1]), "the signal is shorter than one frame");
    Expr *frames = as_extent(plus(divide(sub(x->shape.at[1], length), step), 1), x->shape.at[1]);
    Dims shape = DIMS(x->shape.at[0], frames, length, x->shape.at[2]);
    Dims i = index_over(shape);
    Expr *sample = load(x, DIMS(i.at[0], add(mul(i.at[1], step), i.at[2]), i.at[3]));
    if (window)
        sample = mul(sample, cast(x->type, load(window, DIMS(i.at[2]))));
    Expr *bins = flag_attribute(call, "onesided", true) ? one_sided_bins(length) : length;
    return cast_tensor(
        input(call, 0)->type,
        fourier_transform(map(shape, sample), (Transform){length, -1, bins, integer(2)}));
}

typedef enum { BLACKMAN, HAMMING, HANN } WindowKind;

static Tensor *build_window(Call *call) {
    static const double harmonics[][3] = {
        [BLACKMAN] = {0.42, -0.5, 0.08}, [HAMMING] = {25.0 / 46, -21.0 / 46}, [HANN] = {0.5, -0.5}};
    const double *weights = harmonics[call->row->variant];
    // Opset 29 made Hamming's two weights attributes, and rounded their defaults.
    double given[COUNT_OF(harmonics[0])] = {float_attribute(call, "alpha", 0.54F),
                                            -float_attribute(call, "beta", 0.46F)};
    if (call->row->variant == HAMMING && call->opset >= 29)
        weights = given;
    Type type = type_attribute(call, "output_datatype", TYPE_F32);
    Dims shape = DIMS(as_extent(scalar_input(call, 0, NULL), NULL));
    Expr *period = plus(shape.at[0], flag_attribute(call, "periodic", true) ? 0 : -1);
    Type wide = precision_for(type, period);
    Expr *value = number(wide, weights[0]);
    for (int n = 1; n < COUNT_OF(harmonics[0]) && weights[n] != 0; n++) {
        Expr *wave = cosine_of_turns(wide, times(index_over(shape).at[0], n), period);
        value = add(value, mul(wave, number(wide, weights[n])));
    }
    return precomputed(map(shape, cast(type, value)));
}

// The bins at which the triangles start, peak and end. Equal steps in mel are equal ratios of
// 700 Hz plus the frequency. Rounding down makes the bins too sensitive for float32.
static Tensor *mel_corners(const Call *call, Expr *bands, Expr *length) {
    Dims shape = DIMS(plus(bands, 2));
    Expr *offset = number(TYPE_F64, 700);
    Expr *low = add(cast(TYPE_F64, scalar_input(call, 3, NULL)), offset);
    Expr *high = add(cast(TYPE_F64, scalar_input(call, 4, NULL)), offset);
    Expr *progress = divide(cast(TYPE_F64, index_over(shape).at[0]), cast(TYPE_F64, shape.at[0]));
    Expr *hertz = sub(mul(low, binary(OP_POW, divide(high, low), progress)), offset);
    Expr *bin = divide(mul(hertz, cast(TYPE_F64, plus(length, 1))),
                       cast(TYPE_F64, scalar_input(call, 2, NULL)));
    return precomputed(map(shape, cast(TYPE_I32, unary(OP_FLOOR, bin))));
}

static Tensor *build_mel_weight_matrix(Call *call) {
    Type type = type_attribute(call, "output_datatype", TYPE_F32);
    Type real = type == TYPE_F64 ? TYPE_F64 : TYPE_F32;
    Expr *length = as_extent(scalar_input(call, 1, NULL), NULL);
    Dims shape = DIMS(one_sided_bins(length), as_extent(scalar_input(call, 0, NULL), NULL));
    Dims i = index_over(shape);
    Tensor *corners = mel_corners(call, shape.at[1], length);
    Expr *bin = cast(real, i.at[0]);
    Expr *peak = cast(real, load(corners, DIMS(plus(i.at[1], 1))));
    Expr *side = choose(less(bin, peak), integer(0), integer(2));
    Expr *foot = cast(real, load(corners, DIMS(add(i.at[1], side))));
    Expr *height = divide(unary(OP_ABS, sub(bin, foot)), unary(OP_ABS, sub(peak, foot)));
    Expr *is_on_slope = less(unary(OP_ABS, sub(bin, peak)), unary(OP_ABS, sub(foot, peak)));
    return precomputed(
        map(shape, cast(type, choose(is_on_slope, height, cast(real, equal(bin, peak))))));
}

const Operator signal_operators[] = {
    {"BlackmanWindow", build_window, BLACKMAN},
    {"DFT", build_dft},
    {"HammingWindow", build_window, HAMMING},
    {"HannWindow", build_window, HANN},
    {"MelWeightMatrix", build_mel_weight_matrix},
    {"STFT", build_stft},
    {0},
};
