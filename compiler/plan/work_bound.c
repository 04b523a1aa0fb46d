// The work bound. Each task recomputes the stages that do not follow its block, such as a mean over
// all rows. That is cheap at one size and quadratic at another, and no estimate at a typical size
// can tell. So the repeated work is written as a polynomial in the open extents, and each of its
// terms must be covered by terms of the work that the nodes would do one by one.
#include "compiler/plan/plan.h"

enum { MOST_FACTORS = 12, MOST_TERMS = 32 };
enum { WORK_FACTOR = 8 }; // the constant of the bound

// A coefficient times open extents, which may repeat.
typedef struct {
    double coefficient;
    int count;
    Expr *factors[MOST_FACTORS];
} Monomial;

// How something grows, up to small constants. An extent counts as at least 1.
typedef struct {
    Monomial at[MOST_TERMS];
    int count; // -1 if they did not fit
} Growth;

static void begin_growth(Growth *growth) {
    growth->count = 1;
    growth->at[0] = (Monomial){.coefficient = 1};
}

static void scale(Growth *growth, double factor) {
    for (int i = 0; i < growth->count; i++)
        growth->at[i].coefficient *= factor;
}

static void multiply_by_factor(Growth *growth, Expr *factor) {
    for (int i = 0; i < growth->count; i++) {
        Monomial *term = &growth->at[i];
        if (term->count == MOST_FACTORS)
            growth->count = -1;
        else
            term->factors[term->count++] = factor;
    }
}

static void multiply(Growth *growth, Expr *extent);

static void multiply_by_sum(Growth *growth, Expr *a, Expr *b) {
    Growth other = *growth;
    multiply(growth, a);
    multiply(&other, b);
    if (growth->count < 0 || other.count < 0 || growth->count + other.count > MOST_TERMS)
        growth->count = -1;
    for (int i = 0; growth->count >= 0 && i < other.count; i++)
        growth->at[growth->count++] = other.at[i];
}

// Estimates are near enough for an extent that cannot be much more than is typical.
static bool is_settled(Expr *extent) {
    return is_constant(extent) ||
           (extent->lo > -MAX_EXTENT && extent->hi / 4 <= typical_value(extent));
}

// Whatever is not a sum, product or quotient of extents is a factor of its own.
static void multiply(Growth *growth, Expr *extent) {
    if (is_settled(extent)) {
        scale(growth, (double)MAX(typical_value(extent), 1));
        return;
    }
    Op op = extent->count == 2 ? extent->op : OP_VARIABLE;
    Expr *a = op == OP_VARIABLE ? extent : extent->args[0];
    Expr *b = op == OP_VARIABLE ? extent : extent->args[1];
    if ((op == OP_ADD || op == OP_SUB || op == OP_MAX) && is_constant(b)) {
        multiply(growth, a);
    } else if (op == OP_DIV && is_constant(b) && b->lo > 0) {
        multiply(growth, a);
        scale(growth, 1 / (double)b->lo);
    } else if (op == OP_MUL && (a->lo >= 0 || b->lo >= 0) && a->hi > 0 && b->hi > 0) {
        multiply(growth, a);
        multiply(growth, b);
    } else if (op == OP_ADD && a->lo >= 0 && b->lo >= 0) {
        multiply_by_sum(growth, a, b);
    } else {
        multiply_by_factor(growth, extent);
    }
}

static void multiply_all(Growth *growth, Dims extents) {
    for (int axis = 0; axis < extents.rank; axis++)
        multiply(growth, extents.at[axis]);
}

// The root's axes that are cut into blocks, each of which repeats this stage's work.
static unsigned repeating_axes(const Stage *stage, const Stage *root) {
    unsigned axes = 0;
    for (int axis = 0; axis < result_of(root->node)->shape.rank; axis++)
        axes |= root->spans[axis].step ? 1U << axis : 0;
    for (int axis = 0; axis < result_of(stage->node)->shape.rank; axis++)
        axes &= stage->spans[axis].step ? ~(1U << stage->spans[axis].source) : ~0U;
    return axes;
}

static void work_of_all_tasks(const Stage *stage, const Stage *root, Growth *work) {
    begin_growth(work);
    Dims shape = result_of(stage->node)->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        multiply(work, stage->spans[axis].step ? integer(stage->spans[axis].size) : shape.at[axis]);
    multiply_all(work, stage->node->extents);
    Dims blocked = result_of(root->node)->shape;
    for (int axis = 0; axis < blocked.rank; axis++) {
        if (!root->spans[axis].step)
            continue;
        multiply(work, blocked.at[axis]);
        scale(work, 1 / (double)root->spans[axis].step);
    }
}

// The coefficient of `term` in `larger`, whose further factors count at their typical sizes; or 0.
static double cover(Monomial larger, const Monomial *term) {
    for (int i = 0; i < term->count; i++) {
        int match = 0;
        while (match < larger.count && larger.factors[match] != term->factors[i])
            match++;
        if (match == larger.count)
            return 0;
        larger.factors[match] = larger.factors[--larger.count];
    }
    for (int i = 0; i < larger.count; i++)
        larger.coefficient *= (double)MAX(typical_value(larger.factors[i]), 1);
    return larger.coefficient;
}

static bool is_covered(const Monomial *term, const Stage *stages, int count) {
    double covered = 0;
    for (int s = 0; s < count; s++) {
        Growth alone;
        begin_growth(&alone);
        multiply_all(&alone, result_of(stages[s].node)->shape);
        multiply_all(&alone, stages[s].node->extents);
        for (int i = 0; i < alone.count; i++)
            covered += cover(alone.at[i], term);
    }
    return term->coefficient <= WORK_FACTOR * covered;
}

// A stage that follows every block repeats only a halo of constant size.
bool keeps_work_bound(const Stage *stages, int count) {
    const Stage *root = &stages[count - 1];
    for (const Stage *stage = stages; stage < root; stage++) {
        if (!repeating_axes(stage, root))
            continue;
        Growth work;
        work_of_all_tasks(stage, root, &work);
        if (work.count < 0)
            return false;
        for (int i = 0; i < work.count; i++)
            if (work.at[i].count && !is_covered(&work.at[i], stages, count))
                return false;
    }
    return true;
}
