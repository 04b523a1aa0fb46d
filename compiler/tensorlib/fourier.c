// A short transform is a product with a matrix of rotations, and one of a spectrogram's length is
// two such products. That is more arithmetic than an FFT's, but it runs at a product's speed on any
// machine. A longer one is a radix-2 FFT if its length is a power of two. Other known lengths are
// split by their small factors, so that the matrices stay small. What is left becomes a
// convolution, by Bluestein's algorithm.
#include "compiler/tensorlib/fourier.h"

#include "compiler/tensorlib/derivative.h"

#include <math.h>

// A driver's sine may miss 1 by a unit in the last place, and a plain sum would then be inexact.
static Expr *sine_of_right_angles(Expr *fraction) {
    return choose(equal(unary(OP_ABS, fraction), like(fraction, 1)), fraction,
                  unary(OP_SIN, mul(fraction, like(fraction, M_PI / 2))));
}

Expr *cosine_of_turns(Type type, Expr *part, Expr *whole) {
    part = modulo(part, whole);
    Expr *to_quarter = sub(whole, times(minimum(part, sub(whole, part)), 4));
    return sine_of_right_angles(divide(cast(type, to_quarter), cast(type, whole)));
}

Type precision_for(Type type, Expr *length) {
    return is_constant(length) || type == TYPE_F64 ? TYPE_F64 : TYPE_F32;
}

// Element [m, p, q] is what part p of a number adds to part q when it is turned by m steps.
static Tensor *rotations(Type type, Transform transform) {
    Dims shape = DIMS(transform.length, integer(2), integer(2));
    Dims i = index_over(shape);
    Expr *turns = add(times(i.at[0], (int64_t)4 * transform.direction),
                      mul(sub(i.at[1], i.at[2]), transform.length));
    Expr *value =
        cosine_of_turns(precision_for(type, transform.length), turns, times(transform.length, 4));
    return precomputed(map(shape, cast(type, value)));
}

static Expr *rotation(Tensor *table, Expr *steps, Expr *from_part, Expr *to_part) {
    return load(table, DIMS(modulo(steps, table->shape.at[0]), from_part, to_part));
}

enum { LONGEST_MATRIX = 511, LARGEST_RADIX = 64, LONGEST_OPEN_SUM = 16 };

static Tensor *direct_transform(Tensor *x, Transform transform) {
    int axis = x->shape.rank - 2;
    Dims extents = dims_from(x->shape, axis);
    Dims wanted = DIMS(transform.bins, transform.parts);
    Dims shape = dims_join(dims_slice(x->shape, 0, axis), wanted);
    Dims i = index_over(shape);
    Dims k = reduction_over(extents);
    Expr *sample = load(x, dims_join(dims_slice(i, 0, axis), k));
    Tensor *table = rotations(x->type, transform);
    if (!is_constant(transform.length)) {
        Expr *weight = rotation(table, mul(k.at[0], i.at[axis]), k.at[1], i.at[axis + 1]);
        return reduce(OP_ADD, shape, extents, mul(sample, weight));
    }
    // The bins and their parts are one axis, since a product's vectors run along a single one.
    Dims columns = DIMS(element_count(wanted));
    Dims m = index_over(dims_join(extents, columns));
    Dims bin = unflatten_index(m.at[2], wanted);
    Tensor *matrix = precomputed(map(dims_join(extents, columns),
                                     rotation(table, mul(m.at[0], bin.at[0]), m.at[1], bin.at[1])));
    Dims rows = dims_join(dims_slice(shape, 0, axis), columns);
    Expr *weight = load(matrix, dims_join(k, dims_from(index_over(rows), axis)));
    return reshape(contract(rows, extents, sample, weight), shape);
}

// The number of columns in which a length's two products are cheapest, or 0 if they do not pay.
static int64_t choose_columns(int64_t length) {
    enum { SHORTEST = 96, LONGEST = 2048, FEWEST = 4, MOST = 32, MOST_ROWS = 128 };
    int64_t best = 0;
    for (int64_t columns = FEWEST; columns <= MOST && columns * columns <= length; columns++)
        best = length % columns == 0 && length / columns <= MOST_ROWS ? columns : best;
    return length >= SHORTEST && length <= LONGEST ? best : 0;
}

// The samples in rows of `width`, seen as [..., column, row, part].
static Tensor *as_columns(Tensor *x, Expr *height, Expr *width) {
    int axis = x->shape.rank - 2;
    Dims shape =
        dims_join(dims_slice(x->shape, 0, axis), DIMS(width, height, x->shape.at[axis + 1]));
    Dims i = index_over(shape);
    Expr *place = add(mul(i.at[axis + 1], width), i.at[axis]);
    return map(shape, load_if(less(place, x->shape.at[axis]), x,
                              dims_join(dims_slice(i, 0, axis), DIMS(place, i.at[axis + 2]))));
}

// Bin k is [k % height, k / height] of `rows`.
static Tensor *in_order_of_bins(Tensor *rows, Transform transform) {
    int axis = rows->shape.rank - 3;
    Expr *height = rows->shape.at[axis];
    Dims shape = dims_join(dims_slice(rows->shape, 0, axis), DIMS(transform.bins, transform.parts));
    Dims i = index_over(shape);
    Dims bin = DIMS(modulo(i.at[axis], height), divide(i.at[axis], height), i.at[axis + 1]);
    return map(shape, load(rows, dims_join(dims_slice(i, 0, axis), bin)));
}

// As split_transform, but each row has a matrix of its own, which also does the turning.
static Tensor *two_products(Tensor *x, Transform transform, Expr *width) {
    int axis = x->shape.rank - 2;
    Expr *height = divide(transform.length, width);
    Tensor *columns = direct_transform(
        as_columns(x, height, width), (Transform){height, transform.direction, height, integer(2)});
    Dims extents = DIMS(width, integer(2));
    Dims wanted = DIMS(ceil_divide(transform.bins, height), transform.parts);
    Dims sizes = DIMS(height, width, integer(2), element_count(wanted));
    Dims m = index_over(sizes);
    Dims bin = unflatten_index(m.at[3], wanted);
    Expr *steps = mul(m.at[1], add(m.at[0], mul(bin.at[0], height)));
    Tensor *matrices =
        precomputed(map(sizes, rotation(rotations(x->type, transform), steps, m.at[2], bin.at[1])));

    Dims batch = dims_join(dims_slice(x->shape, 0, axis), DIMS(height));
    Dims shape = dims_join(batch, dims_from(sizes, 3));
    Dims i = index_over(shape);
    Dims k = reduction_over(extents);
    Expr *sample =
        load(columns, dims_join(dims_slice(i, 0, axis), DIMS(k.at[0], i.at[axis], k.at[1])));
    Expr *weight = load(matrices, DIMS(i.at[axis], k.at[0], k.at[1], i.at[axis + 1]));
    Tensor *rows = contract(shape, extents, sample, weight);
    return in_order_of_bins(reshape(rows, dims_join(batch, wanted)), transform);
}

// A factor by which a long transform can be split, or 1.
static int64_t choose_radix(Expr *length) {
    int64_t radix = LARGEST_RADIX;
    while (length->lo % radix)
        radix--;
    return radix;
}

static Tensor *any_transform(Tensor *x, Transform transform);

// Lays the samples out in `radix` rows, transforms the columns, turns, and transforms the rows.
static Tensor *split_transform(Tensor *x, Transform transform, Expr *radix) {
    int axis = x->shape.rank - 2;
    Dims batch = dims_slice(x->shape, 0, axis);
    Expr *rest = divide(transform.length, radix);
    Expr *two = integer(2);
    Tensor *columns = direct_transform(as_columns(x, radix, rest),
                                       (Transform){radix, transform.direction, radix, two});

    Dims shape = dims_join(batch, DIMS(radix, rest, two));
    Dims i = index_over(shape);
    Dims outer = dims_slice(i, 0, axis);
    Tensor *table = rotations(x->type, transform);
    Expr *terms[2];
    for (int part = 0; part < 2; part++)
        terms[part] =
            mul(load(columns, dims_join(outer, DIMS(i.at[axis + 1], i.at[axis], integer(part)))),
                rotation(table, mul(i.at[axis], i.at[axis + 1]), integer(part), i.at[axis + 2]));
    Tensor *rows = any_transform(map(shape, add(terms[0], terms[1])),
                                 (Transform){rest, transform.direction,
                                             ceil_divide(transform.bins, radix), transform.parts});
    return in_order_of_bins(rows, transform);
}

// One part of sample `at` of the row that `index` is in. What `x` lacks is zero.
static Expr *padded_sample(Tensor *x, Dims index, Expr *at, Expr *part) {
    int axis = x->shape.rank - 2;
    return load_if(both(less(at, x->shape.at[axis]), less(part, x->shape.at[axis + 1])), x,
                   dims_join(dims_slice(index, 0, axis), DIMS(at, part)));
}

static Dims with_samples(const Tensor *x, Expr *samples, Expr *parts) {
    return dims_join(dims_slice(x->shape, 0, x->shape.rank - 2), DIMS(samples, parts));
}

// Stockham's FFT, for a power of two. Each pass goes from one half of `work` to the other, and
// leaves the samples in order.
static Tensor *radix_2_transform(Tensor *x, Transform transform) {
    Expr *zero = integer(0);
    Expr *one = integer(1);
    Expr *two = integer(2);
    Expr *half = divide(transform.length, two);
    Expr *quarter = maximum(divide(transform.length, integer(4)), one);
    Dims angles = DIMS(plus(quarter, 1));
    Expr *fraction = divide(cast(x->type, index_over(angles).at[0]), cast(x->type, quarter));
    Tensor *sines = map(angles, sine_of_right_angles(fraction));

    int axis = x->shape.rank - 2;
    Dims batch = dims_slice(x->shape, 0, axis);
    Dims row = index_over(batch);
    Program *program = begin_program(batch);
    Code *code = &program->code;
    Tensor *work =
        program_result(program, x->type, with_samples(x, times(transform.length, 2), two));
    Tensor *y = program_result(program, x->type, with_samples(x, transform.bins, transform.parts));
    Expr *at = begin_for(code, "at", zero, transform.length);
    for (int part = 0; part < 2; part++)
        store(code, work, dims_join(row, DIMS(at, integer(part))),
              padded_sample(x, row, at, integer(part)));
    end(code);

    Expr *from = mutable(code, "from", zero);
    Expr *span = mutable(code, "span", one);
    begin_while(code, less(span, transform.length));
    Expr *to = let(code, "to", sub(transform.length, from));
    Expr *first = mutable(code, "first", zero);
    begin_while(code, less(first, half));
    Expr *is_obtuse = less(quarter, first);
    Expr *cosine = load(sines, DIMS(maximum(sub(quarter, first), sub(first, quarter))));
    cosine = let(code, "cosine", choose(is_obtuse, negate(cosine), cosine));
    Expr *sine = load(sines, DIMS(minimum(first, sub(times(quarter, 2), first))));
    sine = let(code, "sine", transform.direction < 0 ? negate(sine) : sine);
    at = begin_for(code, "at", first, add(first, span));
    Expr *sums[2];
    Expr *differences[2];
    for (int part = 0; part < 2; part++) {
        Expr *a = load(work, dims_join(row, DIMS(add(from, at), integer(part))));
        Expr *b = load(work, dims_join(row, DIMS(add(add(from, at), half), integer(part))));
        sums[part] = let(code, "sum", add(a, b));
        differences[part] = let(code, "difference", sub(a, b));
    }
    Expr *turned[] = {sub(mul(differences[0], cosine), mul(differences[1], sine)),
                      add(mul(differences[0], sine), mul(differences[1], cosine))};
    Expr *place = add(add(to, first), at);
    for (int part = 0; part < 2; part++) {
        store(code, work, dims_join(row, DIMS(place, integer(part))), sums[part]);
        store(code, work, dims_join(row, DIMS(add(place, span), integer(part))), turned[part]);
    }
    end(code);
    assign(code, first, add(first, span));
    end(code);
    assign(code, from, to);
    assign(code, span, times(span, 2));
    end(code);

    at = begin_for(code, "bin", zero, transform.bins);
    Expr *part = begin_for(code, "part", zero, transform.parts);
    store(code, y, dims_join(row, DIMS(at, part)),
          load(work, dims_join(row, DIMS(add(from, at), part))));
    end(code);
    end(code);
    end_program(program);
    return y;
}

// The least power of two that is at least `count`, which is positive.
static Expr *power_of_two_from(Expr *count) {
    if (is_constant(count)) {
        int64_t power = 1;
        while (power < count->lo)
            power *= 2;
        return integer(power);
    }
    Dims exponents = DIMS(integer(40));
    Expr *power = binary(OP_SHL, integer(1), reduction_over(exponents).at[0]);
    Expr *candidate = choose(less(power, count), highest(TYPE_I64), power);
    return as_extent(element(reduce(OP_MIN, NO_DIMS, exponents, candidate)), times(count, 2));
}

// The complex product of each row with the one row `factors`, cut or padded to `samples`.
static Tensor *multiply_rows(Tensor *x, Tensor *factors, Expr *samples, Expr *parts) {
    Dims shape = with_samples(x, samples, parts);
    Dims i = index_over(shape);
    Expr *at = i.at[shape.rank - 2];
    Expr *part = i.at[shape.rank - 1];
    Expr *straight = mul(padded_sample(x, i, at, integer(0)), padded_sample(factors, i, at, part));
    Expr *crossed = mul(padded_sample(x, i, at, integer(1)),
                        padded_sample(factors, i, at, sub(integer(1), part)));
    return map(shape, add(straight, mul(crossed, cast(x->type, plus(times(part, 2), -1)))));
}

// Sample k is turned by k^2 half steps.
static Tensor *make_chirp(Type type, Transform transform) {
    Dims shape = DIMS(transform.length, integer(2));
    Dims i = index_over(shape);
    Expr *period = times(transform.length, 2);
    Expr *turns =
        sub(times(modulo(mul(i.at[0], i.at[0]), period), (int64_t)2 * transform.direction),
            mul(i.at[1], transform.length));
    Expr *value = cosine_of_turns(precision_for(type, transform.length), turns, times(period, 2));
    return precomputed(map(shape, cast(type, value)));
}

// Since 2jk = j^2 + k^2 - (j - k)^2, a transform is a convolution with a chirp, between two
// products with its conjugate. The convolution may be padded to a power of two.
static Tensor *chirp_transform(Tensor *x, Transform transform) {
    Expr *two = integer(2);
    Expr *size = power_of_two_from(plus(add(transform.length, transform.bins), -1));
    Tensor *chirp = make_chirp(x->type, transform);
    Dims shape = DIMS(size, two);
    Dims i = index_over(shape);
    Expr *distance = choose(less(i.at[0], transform.bins), i.at[0], sub(size, i.at[0]));
    Expr *scale = divide(cast(x->type, sub(integer(1), times(i.at[1], 2))), cast(x->type, size));
    Tensor *filter = map(shape, mul(padded_sample(chirp, i, distance, i.at[1]), scale));

    Transform forwards = {size, -1, size, two};
    Tensor *response = radix_2_transform(filter, forwards);
    x = radix_2_transform(multiply_rows(x, chirp, transform.length, two), forwards);
    x = radix_2_transform(multiply_rows(x, response, size, two),
                          (Transform){size, 1, transform.bins, two});
    return multiply_rows(x, chirp, transform.bins, transform.parts);
}

static Expr *is_power_of_two(Expr *length) {
    return equal(binary(OP_AND, length, plus(length, -1)), integer(0));
}

typedef Tensor *Algorithm(Tensor *x, Transform transform);

static Tensor *choose_at_run_time(Expr *condition, Algorithm *then, Algorithm *otherwise, Tensor *x,
                                  Transform transform) {
    Region *branches[2];
    for (int branch = 0; branch < COUNT_OF(branches); branch++) {
        branches[branch] = enter_region();
        PUSH(branches[branch]->yields, (branch ? otherwise : then)(x, transform));
        leave_region();
    }
    return build_if(condition, branches[0], branches[1]).at[0];
}

// A few samples are summed directly, which rounds less than a chirp's three FFTs do.
static Tensor *uneven_transform(Tensor *x, Transform transform) {
    return choose_at_run_time(at_most(transform.length, integer(LONGEST_OPEN_SUM)),
                              direct_transform, chirp_transform, x, transform);
}

static bool is_short(Expr *length) {
    return is_constant(length) ? length->lo <= LONGEST_MATRIX && !choose_columns(length->lo)
                               : length->hi <= LONGEST_OPEN_SUM;
}

static Tensor *any_transform(Tensor *x, Transform transform) {
    if (is_short(transform.length))
        return direct_transform(x, transform);
    if (!is_constant(transform.length))
        return choose_at_run_time(is_power_of_two(transform.length), radix_2_transform,
                                  uneven_transform, x, transform);
    if (choose_columns(transform.length->lo))
        return two_products(x, transform, integer(choose_columns(transform.length->lo)));
    if (is_true(is_power_of_two(transform.length)))
        return radix_2_transform(x, transform);
    int64_t radix = choose_radix(transform.length);
    return radix > 1 ? split_transform(x, transform, integer(radix))
                     : chirp_transform(x, transform);
}

// The transpose of a transform is the one that turns the other way.
static Tensor *gradient_of_transform(const Derivative *it, Tensor *result, Tensor *gradient) {
    Dims wanted = dims_from(it->input->shape, result->shape.rank - 2);
    return fourier_transform(
        gradient, (Transform){it->sizes.at[0], -(int)it->formula->lo, wanted.at[0], wanted.at[1]});
}

// The first and the middle bin of a real signal are real. An FFT leaves rounding noise or a
// negative zero in their imaginary parts, whose sign would decide between phases of pi and -pi.
Tensor *fourier_transform(Tensor *x, Transform transform) {
    Tensor *y = any_transform(x, transform);
    if (is_short(transform.length))
        return y;
    int axis = x->shape.rank - 2;
    Dims i = index_over(y->shape);
    Expr *is_real =
        both(equal(x->shape.at[axis + 1], integer(1)),
             either(equal(i.at[axis], integer(0)), equal(times(i.at[axis], 2), transform.length)));
    Expr *value = element(y);
    value = choose(both(is_real, equal(i.at[axis + 1], integer(1))), sub(value, value), value);
    return with_derivative(map(y->shape, value),
                           (Derivative){gradient_of_transform, x, integer(transform.direction),
                                        DIMS(transform.length)});
}
