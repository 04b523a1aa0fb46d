// CropAndResize, TensorFlow's way of cutting boxes out of images.
#include "compiler/onnx/ops/microsoft/microsoft.h"

// The corners are fractions of the image, on which the crop's outermost pixels lie. A crop of one
// pixel lies halfway between them.
static Expr *source_of(Expr *place, Expr *count, Expr *low, Expr *high, Expr *last) {
    Expr *step = divide(mul(sub(high, low), last), cast(last->type, plus(count, -1)));
    return choose(less(integer(1), count), add(mul(low, last), mul(cast(last->type, place), step)),
                  mul(mul(like(last, 0.5), add(low, high)), last));
}

static Tensor *build_crop_and_resize(Call *call) {
    Tensor *image = widened(float_input(call, 0, 4, 4));
    Tensor *boxes = cast_tensor(image->type, input_of_rank(call, 1, 2, 2));
    same_extent(boxes->shape.at[1], integer(4), "a box and its four coordinates");
    expect_shape(input(call, 2), DIMS(boxes->shape.at[0]), "batch indices");
    Tensor *owners = checked_indices(input(call, 2), image->shape.at[0]);
    expect_shape(input(call, 3), DIMS(integer(2)), "crop sizes");
    Dims shape = dims_join(DIMS(boxes->shape.at[0], image->shape.at[1]), extents_input(call, 3));
    bool is_nearest = choice_attribute(call, "mode", (const char *[]){"bilinear", "nearest", NULL});
    Dims i = index_over(shape);
    Dims point = {0};
    Expr *is_inside = boolean(true);
    for (int axis = 0; axis < 2; axis++) {
        require(less(integer(0), image->shape.at[2 + axis]), "the images are empty");
        Expr *last = cast(image->type, plus(image->shape.at[2 + axis], -1));
        Expr *at =
            source_of(i.at[2 + axis], shape.at[2 + axis], load(boxes, DIMS(i.at[0], integer(axis))),
                      load(boxes, DIMS(i.at[0], integer(2 + axis))), last);
        is_inside = both(is_inside, both(at_most(like(at, 0), at), at_most(at, last)));
        dims_push(&point, is_nearest ? unary(OP_FLOOR, add(at, like(at, 0.5))) : at);
    }
    Sampler sampler = {image, is_nearest ? FILTER_NEAREST : FILTER_LINEAR, BORDER_REPEATS, OP_ADD};
    Expr *value = sample(&sampler, DIMS(load(owners, DIMS(i.at[0])), i.at[1]), point);
    Expr *outside = like(value, float_attribute(call, "extrapolation_value", 0));
    return map(shape, cast(input(call, 0)->type, choose(is_inside, value, outside)));
}

const Operator crop_operators[] = {
    {"com.microsoft.CropAndResize", build_crop_and_resize},
    {0},
};
