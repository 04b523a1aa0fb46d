// Random tensors. An element is a hash of the node's seed, the trips of the loops around it and its
// own position, so no target, schedule or thread count can change it.
#include "compiler/onnx/lower/training_mode.h"
#include "compiler/onnx/ops/common.h"

#include <math.h>

static Expr *word(uint64_t bits) {
    return constant(TYPE_U64, (Scalar){.whole = (int64_t)bits});
}

static Expr *xor_shifted(Expr *x, uint64_t shift) {
    return binary(OP_XOR, x, binary(OP_SHR, x, word(shift)));
}

// The output of the generator SplitMix64 at `position`, when it starts from `key`.
static Expr *draw(Expr *key, Expr *position) {
    Expr *x = add(key, mul(plus(cast(TYPE_U64, position), 1), word(0x9e3779b97f4a7c15U)));
    x = mul(xor_shifted(x, 30), word(0xbf58476d1ce4e5b9U));
    x = mul(xor_shifted(x, 27), word(0x94d049bb133111ebU));
    return xor_shifted(x, 31);
}

// Nodes that have no seed are numbered, so that each gets a stream of its own, and the same one in
// every build of the model.
static uint64_t seed_of(const Call *call) {
    if (!find_attribute(call, "seed"))
        return ++call->scope->model->unseeded_nodes;
    double seed = float_attribute(call, "seed", 0);
    return hash_bytes(0, &seed, sizeof seed);
}

// NULL unless the node is part of a training step.
static const TrainingMode *step_of(const Call *call) {
    const TrainingMode *mode = call->scope->model->training;
    return mode && !mode->evaluates ? mode : NULL;
}

static Expr *stream_key(const Call *call) {
    Expr *key = draw(word(seed_of(call)), integer(0));
    if (step_of(call))
        key = draw(key, step_of(call)->random_key);
    for (const Region *region = cursor()->region; region->outer; region = region->outer)
        FOR_EACH (node, region->outer->nodes)
            if (node->kind == NODE_LOOP && node->loop.body == region)
                key = draw(key, node->loop.trip);
    return key;
}

// The axis that counts the examples, perhaps together with something else; or -1.
static int batch_axis(Dims shape, Expr *examples) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.at[axis] == examples)
            return axis;
    for (int axis = 0; axis < shape.rank; axis++)
        if (is_value(modulo(shape.at[axis], examples), 0))
            return axis;
    return -1;
}

// An element's position if the examples came first, and the step's batch were not cut into parts.
static Expr *place_in_whole_batch(const TrainingMode *step, Dims shape) {
    Dims index = index_over(shape);
    int axis = batch_axis(shape, step->examples);
    if (axis < 0)
        return flatten_index(index, shape);
    Expr *per_example = divide(shape.at[axis], step->examples);
    index.at[axis] = add(index.at[axis], mul(step->first_example, per_example));
    return flatten_index(dims_move(index, axis, 0), dims_move(shape, axis, 0));
}

// Vectors shift only signed lanes.
static Expr *high_bits(Expr *x, int shift) {
    return binary(OP_AND, binary(OP_SHR, x, like(x, shift)), like(x, ldexp(1, 32 - shift) - 1));
}

// MurmurHash3's last step, which mixes 32 bits.
static Expr *mixed(Expr *x) {
    x = mul(binary(OP_XOR, x, high_bits(x, 16)), like(x, (int32_t)0x85ebca6bU));
    x = mul(binary(OP_XOR, x, high_bits(x, 13)), like(x, (int32_t)0xc2b2ae35U));
    return binary(OP_XOR, x, high_bits(x, 16));
}

// Training draws a number for most activations, so it keeps to the 32 bits that vectors have.
static Expr *unit_random_of_step(const TrainingMode *step, Expr *key, Type type, Dims shape) {
    Expr *place = cast(TYPE_I32, place_in_whole_batch(step, shape));
    Expr *bits = mixed(add(place, cast(TYPE_I32, key)));
    bits = mixed(binary(OP_XOR, bits, cast(TYPE_I32, binary(OP_SHR, key, word(32)))));
    return mul(cast(type, high_bits(bits, 8)), number(type, 0x1p-24));
}

// In [0, 1), at `index_over(shape)`. The type is float32 or float64.
static Expr *unit_random(const Call *call, Expr *key, Type type, Dims shape) {
    if (step_of(call))
        return unit_random_of_step(step_of(call), key, type, shape);
    int digits = type == TYPE_F64 ? 53 : 24;
    Expr *bits = draw(key, flatten_index(index_over(shape), shape));
    Expr *whole = cast(TYPE_I64, binary(OP_SHR, bits, word((uint64_t)(64 - digits))));
    return mul(cast(type, whole), number(type, ldexp(1, -digits)));
}

// Drawing at run time is cheaper than storing what was drawn.
static Tensor *random_map(Dims shape, Expr *value) {
    Tensor *result = map(shape, value);
    result->is_constant = false;
    return result;
}

static Expr *uniform(const Call *call, Type type, Dims shape) {
    double low = float_attribute(call, "low", 0);
    double high = float_attribute(call, "high", 1);
    return add(mul(unit_random(call, stream_key(call), type, shape), number(type, high - low)),
               number(type, low));
}

// By the Box-Muller transform. The radius is always finite, so a scale of zero gives the mean.
static Expr *normal(const Call *call, Type type, Dims shape) {
    Expr *key = stream_key(call);
    Expr *positive = sub(number(type, 1), unit_random(call, draw(key, integer(0)), type, shape));
    Expr *radius = unary(OP_SQRT, times(unary(OP_LOG, positive), -2));
    Expr *angle =
        mul(unit_random(call, draw(key, integer(1)), type, shape), number(type, 2 * M_PI));
    Expr *standard = mul(radius, unary(OP_COS, angle));
    return add(mul(standard, number(type, float_attribute(call, "scale", 1))),
               number(type, float_attribute(call, "mean", 0)));
}

enum { UNIFORM, NORMAL };

static Tensor *random_tensor(const Call *call, Type fallback, Dims shape) {
    Type type = type_attribute(call, "dtype", fallback);
    if (!is_float(type))
        fail("'dtype' must be a float type, not %s", type_name(type));
    Expr *value =
        (call->row->variant == NORMAL ? normal : uniform)(call, type_carrier(type), shape);
    return random_map(shape, cast(type, value));
}

static Tensor *build_random(Call *call) {
    required_attribute(call, "shape");
    Integers sizes = ints_attribute(call, "shape");
    Dims shape = {0};
    FOR_EACH (size, sizes)
        dims_push(&shape, as_extent(integer(size), NULL));
    return random_tensor(call, TYPE_F32, shape);
}

static Tensor *build_random_like(Call *call) {
    return random_tensor(call, input(call, 0)->type, input(call, 0)->shape);
}

static Tensor *build_bernoulli(Call *call) {
    Tensor *chance = input(call, 0);
    Type wide = chance->type == TYPE_F64 ? TYPE_F64 : TYPE_F32;
    Expr *hit =
        less(unit_random(call, stream_key(call), wide, chance->shape), cast(wide, element(chance)));
    return random_map(chance->shape, cast(type_attribute(call, "dtype", chance->type), hit));
}

// Each sample takes the last possible class that starts at or before a uniform number.
static Tensor *build_multinomial(Call *call) {
    Tensor *chances = softmax(widened(input_of_rank(call, 0, 2, 2)), axis_range(1, 2, 2), false);
    require(less(integer(0), chances->shape.at[1]), "there are no classes");
    Expr *samples = as_extent(integer(int_attribute(call, "sample_size", 1)), NULL);
    Dims shape = DIMS(chances->shape.at[0], samples);
    Dims i = index_over(shape);
    Tensor *starts = scan(OP_ADD, chances, integer(1), true, false);
    Tensor *drawn = random_map(shape, unit_random(call, stream_key(call), chances->type, shape));
    Dims classes = DIMS(chances->shape.at[1]);
    Dims at = DIMS(i.at[0], reduction_over(classes).at[0]);
    Expr *fits = both(at_most(load(starts, at), element(drawn)),
                      less(number(chances->type, 0), load(chances, at)));
    Expr *candidate = choose(fits, cast(TYPE_I32, at.at[1]), number(TYPE_I32, 0));
    return cast_tensor(type_attribute(call, "dtype", TYPE_I32),
                       reduce(OP_MAX, shape, classes, candidate));
}

// Opsets 7 to 11 have no way to ask for training.
static Expr *is_training(const Call *call) {
    if (call->scope->model->training && !step_of(call))
        return boolean(false);
    if (call->opset < 7)
        return boolean(!int_attribute(call, "is_test", 0));
    return cast(TYPE_BOOL, scalar_input(call, 2, boolean(false)));
}

static Tensor *build_dropout(Call *call) {
    Tensor *x = input(call, 0);
    Type mask_type = call->opset < 10 ? x->type : TYPE_BOOL;
    Expr *trains = is_training(call);
    if (is_false(trains)) {
        set_output(call, 1, map(x->shape, number(mask_type, 1)));
        return x;
    }
    Expr *value = element(widened(x));
    Expr *given = scalar_input(call, 1, like(value, float_attribute(call, "ratio", 0.5)));
    Expr *ratio = choose(trains, cast(value->type, given), like(value, 0));
    require(within(ratio, like(ratio, 1)), "the ratio must be at least 0 and less than 1");
    Tensor *kept = random_map(
        x->shape, at_most(ratio, unit_random(call, stream_key(call), value->type, x->shape)));
    set_output(call, 1, cast_tensor(mask_type, kept));
    Expr *scaled = divide(value, sub(like(ratio, 1), ratio));
    return map(x->shape, cast(x->type, choose(element(kept), scaled, like(value, 0))));
}

#define REPEATS .note = "draws the same numbers on every run"

const Operator random_operators[] = {
    {"Bernoulli", build_bernoulli, REPEATS},
    {"Dropout", build_dropout, REPEATS},
    {"Multinomial", build_multinomial, REPEATS},
    {"RandomNormal", build_random, NORMAL, REPEATS},
    {"RandomNormalLike", build_random_like, NORMAL, REPEATS},
    {"RandomUniform", build_random, UNIFORM, REPEATS},
    {"RandomUniformLike", build_random_like, UNIFORM, REPEATS},
    {0},
};
