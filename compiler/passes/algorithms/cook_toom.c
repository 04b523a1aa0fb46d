// The Cook-Toom construction. Let M be the polynomial whose roots are the chosen points, and M_p be
// M without the root p. Write P.d for the sum of P's coefficients times the data d. Then output i
// of the filter g, which is also read as a polynomial, is the sum over the points of
//
//     p^i * g(p) / M_p(p) * M_p.d
//
// and the last output also gets g's last tap times M.d, which is the "point at infinity". Points
// come in pairs p and -p, whose formulas share all but their last operation.
#include "compiler/passes/algorithms/cook_toom.h"

#include <math.h>

// The positive points for each side, m + r - 1. An even side also has the point 0. These have
// about the least `error_growth` among the eighths, and 1 saves multiplications.
static const double positive_points[LARGEST_SIDE + 1][LARGEST_SIDE / 2] = {
    [3] = {1},
    [4] = {1},
    [5] = {1, 0.5},
    [6] = {1, 1.5},
    [7] = {1, 0.25, 1.5},
    [8] = {1, 0.5, 2},
    [9] = {1, 0.25, 0.75, 2.5},
    [10] = {1, 0.375, 1.25, 2.5},
    [11] = {1, 0.25, 0.5, 1.25, 3},
};

typedef struct {
    int count;
    double at[LARGEST_SIDE];
} Numbers;

// The finite points: the pairs, each with its positive one first, and then 0.
static Numbers points_of(Form form) {
    int side = form.outputs + form.taps - 1;
    Numbers points = {side - 1};
    for (int i = 0; i < (side - 1) / 2 * 2; i++)
        points.at[i] = positive_points[side][i / 2] * (i % 2 ? -1 : 1);
    return points;
}

// The coefficients, lowest first, of the polynomial whose roots are all but `count` of the points.
static Numbers without_roots(Numbers points, int first, int count) {
    Numbers product = {1, {1}};
    for (int root = 0; root < points.count; root++) {
        if (root >= first && root < first + count)
            continue;
        for (int i = product.count++; i >= 0; i--)
            product.at[i] = (i ? product.at[i - 1] : 0) - points.at[root] * product.at[i];
    }
    return product;
}

// What the filter's taps are multiplied by for one point: p^tap / M_p(p).
static Numbers filter_row(Form form, Numbers points, int point) {
    double divisor = 1;
    for (int i = 0; i < points.count; i++)
        divisor *= i == point ? 1 : points.at[point] - points.at[i];
    Numbers row = {form.taps};
    for (int tap = 0; tap < form.taps; tap++)
        row.at[tap] = pow(points.at[point], tap) / divisor;
    return row;
}

static Expr *add_scaled(Expr *sum, double scale, Expr *value) {
    if (scale == 0)
        return sum;
    if (!sum)
        return scale == 1 ? value : mul(value, like(value, scale));
    if (fabs(scale) == 1)
        return binary(scale > 0 ? OP_ADD : OP_SUB, sum, value);
    return multiply_add(value, like(value, scale), sum);
}

// Terms with a coefficient of 1 come first, so that the sum needs no multiplication to start it.
static Expr *dot(Numbers coefficients, Expr *const *values) {
    Expr *sum = NULL;
    for (int turn = 0; turn < 2; turn++)
        for (int i = 0; i < coefficients.count; i++)
            if ((coefficients.at[i] != 1) == turn)
                sum = add_scaled(sum, coefficients.at[i], values[i]);
    return sum;
}

// ---- A filter without a stride. One of a single tap needs no transform.

static double squared_norm(Numbers numbers) {
    double sum = 0;
    for (int i = 0; i < numbers.count; i++)
        sum += numbers.at[i] * numbers.at[i];
    return sum;
}

static double plain_error_growth(Form form) {
    Numbers points = points_of(form);
    double worst = 0;
    for (int output = 0; output < form.outputs; output++) {
        double sum = output == form.outputs - 1 ? squared_norm(without_roots(points, 0, 0)) : 0;
        for (int i = 0; i < points.count; i++)
            sum += pow(points.at[i], 2 * output) * squared_norm(filter_row(form, points, i)) *
                   squared_norm(without_roots(points, i, 1));
        worst = MAX(worst, sum);
    }
    return sqrt(worst / form.taps);
}

// M_p is (x + p) Q, where Q lacks both of the pair's roots.
static void plain_data(Form form, Expr *const *d, Exprs *result) {
    Numbers points = points_of(form);
    for (int i = 0; i < points.count; i++) {
        Numbers rest =
            points.at[i] == 0 ? without_roots(points, i, 1) : without_roots(points, i / 2 * 2, 2);
        PUSH(*result, points.at[i] == 0 ? dot(rest, d)
                                        : add_scaled(dot(rest, d + 1), points.at[i], dot(rest, d)));
    }
    PUSH(*result, dot(without_roots(points, 0, 0), d));
}

static void plain_filter(Form form, Expr *const *g, Exprs *result) {
    Numbers points = points_of(form);
    for (int i = 0; i < points.count; i++)
        PUSH(*result, dot(filter_row(form, points, i), g));
    PUSH(*result, g[form.taps - 1]);
}

static Expr *plain_output(Form form, Expr *const *products, int output) {
    Numbers points = points_of(form);
    Numbers powers = {0};
    Expr *terms[LARGEST_SIDE];
    for (int i = 0; i < points.count; i += 2) {
        terms[powers.count] =
            points.at[i] == 0 ? products[i]
                              : binary(output % 2 ? OP_SUB : OP_ADD, products[i], products[i + 1]);
        powers.at[powers.count++] = pow(points.at[i], output);
    }
    terms[powers.count] = products[points.count];
    powers.at[powers.count++] = output == form.outputs - 1;
    return dot(powers, terms);
}

// ---- The phases of a stride

static Form phase_of(Form form, int phase) {
    return (Form){form.outputs, (int)ceil_quotient(form.taps - phase, form.stride), 1};
}

static Exprs items_of_phase(Exprs items, int phase, int stride) {
    Exprs taken = {0};
    for (int i = phase; i < items.count; i += stride)
        PUSH(taken, items.at[i]);
    return taken;
}

int side_of(Form form) {
    return (form.outputs - 1) * form.stride + form.taps;
}

double error_growth(Form form) {
    Form longest = phase_of(form, 0);
    if (longest.taps == 1)
        return 1;
    return side_of(longest) <= LARGEST_SIDE ? plain_error_growth(longest) : INFINITY;
}

Exprs transform_data(Form form, Exprs inputs) {
    Exprs result = {0};
    for (int phase = 0; phase < form.stride; phase++) {
        Exprs data = items_of_phase(inputs, phase, form.stride);
        if (phase_of(form, phase).taps > 1)
            plain_data(phase_of(form, phase), data.at, &result);
        else
            FOR_EACH (datum, data)
                PUSH(result, datum);
    }
    return result;
}

Exprs transform_filter(Form form, Exprs taps) {
    Exprs result = {0};
    for (int phase = 0; phase < form.stride; phase++) {
        Exprs filter = items_of_phase(taps, phase, form.stride);
        if (filter.count > 1)
            plain_filter(phase_of(form, phase), filter.at, &result);
        else
            for (int output = 0; output < form.outputs; output++)
                PUSH(result, filter.at[0]);
    }
    return result;
}

Exprs transform_products(Form form, Exprs products) {
    Exprs outputs = {0};
    for (int output = 0; output < form.outputs; output++) {
        Expr *sum = NULL;
        Expr *const *own = products.at;
        for (int phase = 0; phase < form.stride; phase++) {
            Form part = phase_of(form, phase);
            sum = add_scaled(sum, 1, part.taps > 1 ? plain_output(part, own, output) : own[output]);
            own += side_of(part);
        }
        PUSH(outputs, sum);
    }
    return outputs;
}
