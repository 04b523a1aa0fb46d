// An index of open size has a range too wide for 32 bits, though its values rarely are. So each
// gets a bound on its magnitude, as a polynomial that the host can compute. An index whose bound
// grows no faster than the kernel's tensors is computed in 32 bits, and the host checks the bounds
// before the launch. The others, such as the product of a place and a length in Resize, keep 64
// bits.
#include "targets/lower/short_indices.h"

#include "compiler/ir/bounds.h"
#include "compiler/ir/polynomial.h"
#include "compiler/ir/profiles.h"

#include <math.h>

// A loop's counter passes its limit by a step, and a work-group's task by the number of groups.
enum { LARGEST_INDEX = INT32_MAX - (1 << 20) };
enum { MOST_DIVIDERS = 12 }; // devices limit a kernel's arguments

typedef struct {
    Kernel *kernel;
    Table magnitudes; // index -> its bound, or false if none is known
    Table seen;
    double most_at_probe;
    Terms bound; // of all the short indices
    int divider_count;
} Shortener;

static bool is_index(const Expr *e) {
    return e->type == TYPE_I64 && !(e->flags & HAS_DATA);
}

static bool is_on_host(const Expr *e) {
    return !(e->flags & ~(unsigned)(HAS_INPUT_DIM | HAS_SYMBOL));
}

static bool has_short_range(const Expr *e) {
    return e->lo > INT32_MIN && e->hi <= INT32_MAX;
}

// Keeps the larger coefficient of each product, which bounds both since no product is negative.
static void raise_terms(Terms *terms, Expr *polynomial) {
    Terms others = terms_of(polynomial);
    FOR_EACH (other, others) {
        int i = 0;
        while (i < terms->count && terms->at[i].product != other.product)
            i++;
        if (i == terms->count)
            PUSH(*terms, (Term){0, other.product});
        terms->at[i].coefficient = MAX(terms->at[i].coefficient, other.coefficient);
    }
}

static Expr *sum_of(Terms terms) {
    Expr *sum = integer(0);
    FOR_EACH (term, terms)
        sum = add(sum, term_value(term));
    return sum;
}

static Expr *larger_of(Expr *a, Expr *b) {
    Terms terms = {0};
    if (!a || !b)
        return NULL;
    raise_terms(&terms, a);
    raise_terms(&terms, b);
    return sum_of(terms);
}

static double coefficient_sum(Expr *polynomial) {
    double sum = 0;
    Terms terms = terms_of(polynomial);
    FOR_EACH (term, terms)
        sum += (double)term.coefficient;
    return sum;
}

// typical_value would wrap.
static double value_at_probe(Expr *polynomial) {
    double sum = 0;
    Terms terms = terms_of(polynomial);
    FOR_EACH (term, terms) {
        double product = (double)term.coefficient;
        Exprs factors = factors_of(term.product);
        FOR_EACH (factor, factors)
            product *= (double)typical_value(factor);
        sum += product;
    }
    return sum;
}

static Expr *magnitude(Shortener *shortener, Expr *e);

// A bound from above alone, to which a constant that is subtracted adds nothing.
static Expr *upper_bound(Shortener *shortener, Expr *e) {
    bool subtracts = e->op == OP_ADD && is_constant(e->args[1]) && e->args[1]->lo < 0;
    return magnitude(shortener, subtracts ? e->args[0] : e);
}

static Expr *magnitude_of_minimum(Shortener *shortener, const Expr *e) {
    enum { SMALL = 1 << 10 };
    Expr *a = upper_bound(shortener, e->args[0]);
    Expr *b = upper_bound(shortener, e->args[1]);
    if (e->lo < -SMALL)
        return larger_of(magnitude(shortener, e->args[0]), magnitude(shortener, e->args[1]));
    Expr *less = a && (!b || value_at_probe(a) < value_at_probe(b)) ? a : b;
    return larger_of(less, integer(MAX(-e->lo, 0)));
}

static Expr *magnitude_of_operation(Shortener *shortener, Expr *e) {
    if (e->op == OP_SELECT || e->op == OP_PICK) {
        Expr *most = integer(0);
        for (int i = 1; i < e->count; i++)
            most = larger_of(most, magnitude(shortener, e->args[i]));
        return most;
    }
    if (e->count != 2)
        return NULL;
    if (e->op == OP_MIN)
        return magnitude_of_minimum(shortener, e);
    Expr *a = magnitude(shortener, e->args[0]);
    Expr *b = magnitude(shortener, e->args[1]);
    if (e->op == OP_MOD)
        return b;
    if (e->op == OP_DIV && a && is_on_host(e->args[1]) && e->args[1]->lo >= 0)
        return plus(divide(a, e->args[1]), e->lo < 0);
    if (e->op == OP_DIV || !a || !b)
        return e->op == OP_DIV ? a : NULL;
    if (e->op == OP_MUL)
        return coefficient_sum(a) * coefficient_sum(b) < 0x1p40 ? mul(a, b) : NULL;
    return e->op == OP_ADD ? add(a, b) : e->op == OP_MAX ? larger_of(a, b) : NULL;
}

// A polynomial of host values, none of them negative, that is at least |e|; or NULL.
static Expr *magnitude(Shortener *shortener, Expr *e) {
    enum { SMALL = 1 << 12 };
    if (!is_index(e))
        return NULL;
    if (is_constant(e) || magnitude_of(e) <= SMALL)
        return magnitude_of(e) < 0x1p40 ? integer((int64_t)magnitude_of(e)) : NULL;
    Expr *known = table_get(&shortener->magnitudes, e);
    if (!known) {
        if (is_on_host(e) && e->lo >= 0 && e->op != OP_ADD && e->op != OP_MUL)
            known = e;
        else if (is_on_host(e) && e->op == OP_VARIABLE)
            known = maximum(maximum(e, negate(e)), integer(0));
        else
            known = magnitude_of_operation(shortener, e);
        table_set(&shortener->magnitudes, e, known = known ? known : boolean(false));
    }
    return known->type == TYPE_BOOL ? NULL : known;
}

static bool try_to_shorten(Shortener *shortener, Expr *e, bool is_covered) {
    Expr *most = magnitude(shortener, e);
    if (!most || value_at_probe(most) > shortener->most_at_probe ||
        coefficient_sum(most) > LARGEST_INDEX / 16.0)
        return false;
    table_add(&shortener->kernel->short_indices, e);
    if (!is_covered)
        raise_terms(&shortener->bound, most);
    return true;
}

static bool is_short(const Shortener *shortener, const Expr *e) {
    return is_index(e) && (has_short_range(e) || table_get(&shortener->kernel->short_indices, e));
}

static void add_divider(Shortener *shortener, const Expr *division) {
    Kernel *kernel = shortener->kernel;
    Expr *divisor = division->args[1];
    if (!is_short(shortener, division->args[0]) || !is_short(shortener, divisor) ||
        is_constant(divisor) || !is_on_host(divisor) || divisor->lo < 0 ||
        table_get(&kernel->dividers, divisor) || shortener->divider_count == MOST_DIVIDERS)
        return;
    shortener->divider_count++;
    PUSH(kernel->scalars, intrinsic("divider_for", TYPE_I64, EXPRS(divisor)));
    table_set(&kernel->dividers, divisor, LAST(kernel->scalars));
}

static Expr *first_lane(Expr *part, void *context) {
    (void)context;
    return is_variable(part, VARIABLE_LANE) ? integer(0) : part;
}

// `is_covered` if the bound of a short sum or product that holds `e` is checked already.
static void visit(Shortener *shortener, Expr *e, bool is_covered) {
    if (is_constant(e) || !table_add(&shortener->seen, e))
        return;
    bool is_checked =
        is_index(e) && !has_short_range(e) && try_to_shorten(shortener, e, is_covered);
    for (int i = 0; i < e->count; i++)
        visit(shortener, e->args[i],
              is_checked && (e->op == OP_ADD || (e->op == OP_MUL && is_constant(e->args[!i]))));
    if (e->op == OP_DIV || e->op == OP_MOD)
        add_divider(shortener, e);
    // A vector is printed by the place of its first lane.
    if (e->op == OP_LOAD && e->flags & IS_VECTOR)
        visit(shortener, rewrite(&(Rewriter){first_lane, NULL, IS_VECTOR, {0}}, e->args[0]), false);
}

static void bound_variable(Shortener *shortener, Expr *variable, Expr *most) {
    table_set(&shortener->magnitudes, variable, most ? most : boolean(false));
}

static void visit_stmts(Shortener *shortener, Stmts stmts) {
    FOR_EACH (stmt, stmts) {
        Expr *target = stmt->target;
        if (stmt->kind == STMT_FOR && is_index(target)) {
            bound_variable(
                shortener, target,
                larger_of(magnitude(shortener, stmt->value), magnitude(shortener, stmt->limit)));
            if (stmt->limit->hi > LARGEST_INDEX)
                try_to_shorten(shortener, target, false);
        } else if (stmt->kind == STMT_DECLARE && is_index(target)) {
            Expr *most = target->variable->most;
            bound_variable(shortener, target,
                           most && target->lo >= 0 ? upper_bound(shortener, most)
                                                   : magnitude(shortener, stmt->value));
        }
        Exprs exprs = {0};
        stmt_exprs(stmt, &exprs);
        FOR_EACH (e, exprs)
            visit(shortener, e, false);
        visit_stmts(shortener, stmt->body);
        visit_stmts(shortener, stmt->otherwise);
    }
}

// Sizes so large that an index which grows faster than the tensors stands out.
static const SizeProfile *probe_sizes(const Kernel *kernel, const Graph *graph) {
    enum { GROWTH = 256 };
    SizeProfile *probe = NEW(SizeProfile);
    Exprs sizes = {0};
    FOR_EACH (dim, graph->dims)
        PUSH(sizes, dim);
    FOR_EACH (scalar, kernel->scalars)
        if (is_index(scalar) && !scalar->variable->meaning)
            PUSH(sizes, scalar);
    FOR_EACH (size, sizes)
        table_set(&probe->sizes, size, integer(MAX(typical_value(size), 1) * GROWTH));
    return probe;
}

void shorten_indices(Kernel *kernel, const Graph *graph) {
    enum { SLACK = 16, ALWAYS_SHORT = 1 << 24 };
    Shortener shortener = {kernel, .most_at_probe = ALWAYS_SHORT};
    const SizeProfile *before = assume_profile(probe_sizes(kernel, graph));
    FOR_EACH (buffer, kernel->buffers)
        if (buffer.owner && !dims_are_static(buffer.owner->shape))
            shortener.most_at_probe =
                fmax(shortener.most_at_probe, SLACK * typical_count(buffer.owner->shape));
    bound_variable(&shortener, kernel->task, magnitude(&shortener, kernel->task_count));
    if (kernel->task->hi > LARGEST_INDEX)
        try_to_shorten(&shortener, kernel->task, false);
    visit_stmts(&shortener, kernel->body);
    assume_profile(before);
    // Sizes in bytes need 64 bits, and a division to keep them from overflowing.
    FOR_EACH (buffer, kernel->buffers)
        if (buffer.scratch_offset && buffer.scratch_offset->count)
            PUSH(kernel->scalars, buffer.scratch_offset);
    kernel->fits_32_bits = at_most(sum_of(shortener.bound), integer(LARGEST_INDEX));
}
