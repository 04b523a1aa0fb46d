#include "compiler/ir/wrapping.h"

#include "compiler/ir/bounds.h"
#include "compiler/ir/polynomial.h"

#include <math.h>

// An estimate leaves room below 2^63 for what is done to an index later: tiles that overhang their
// axis, and the differences that prove comparisons. A range has room for row * width + column.
static const double LARGEST_ESTIMATE = 0x1p56, LARGEST_RANGE = 0x1.8p62;

static bool has_part_beyond(Expr *e, double limit, Table *seen) {
    if (!table_add(seen, e))
        return false;
    if (e->type == TYPE_I64 && magnitude_of(e) > limit)
        return true;
    for (int i = 0; i < e->count; i++)
        if (has_part_beyond(e->args[i], limit, seen))
            return true;
    return false;
}

// ---- How large a formula of sizes becomes, if the sizes count elements together

// A way to share the elements out: every open size is `size`, except that in a product of two open
// values, the smaller is divided by `discount`.
typedef struct {
    double size, discount;
} Sharing;

// One size as large as it can be, or all of them moderate. Within LARGEST_ESTIMATE, the first
// leaves room for any product of up to three sizes that is below 2^40.
static const Sharing sharings[] = {{MAX_EXTENT, 0x1p27}, {0x1p10, 1}};

typedef struct {
    double most;
    bool is_open;      // it grows with an open size
    bool may_overflow; // in any of its parts
} Estimate;

static Estimate estimate(Expr *e, const Sharing *sharing);

static double most_of_product(Estimate a, Estimate b, const Sharing *sharing) {
    if (!a.is_open || !b.is_open)
        return a.most * b.most;
    return fmax(a.most, b.most) * fmax(fmin(a.most, b.most) / sharing->discount, 1);
}

// An area may be a square, but a higher power of one size counts no elements.
static bool has_cube(Expr *product, const Sharing *sharing) {
    Exprs factors = factors_of(product); // equal ones are neighbours
    for (int i = 2; i < factors.count; i++)
        if (factors.at[i] == factors.at[i - 2] && estimate(factors.at[i], sharing).is_open)
            return true;
    return false;
}

// Whether the operation may turn small operands into any value of its type.
static bool scrambles(const Expr *e) {
    return e->op == OP_SHL || !is_signed(e->type) ||
           (e->op == OP_BITCAST && e->args[0]->type != e->type);
}

static Estimate estimate_operation(Expr *e, const Sharing *sharing) {
    Estimate all = {0};
    for (int i = e->op == OP_SELECT || e->op == OP_PICK; i < e->count; i++) {
        Estimate arg = estimate(e->args[i], sharing);
        all = (Estimate){fmax(all.most, arg.most), all.is_open || arg.is_open,
                         all.may_overflow || arg.may_overflow};
    }
    Expr *last = e->args[e->count - 1];
    Estimate a = estimate(e->args[0], sharing);
    Estimate b = estimate(last, sharing);
    switch (e->op) {
    case OP_ADD:
    case OP_SUB: all.most = a.most + b.most; break;
    case OP_MUL:
        all.most = most_of_product(a, b, sharing);
        all.may_overflow = all.may_overflow || (e->type == TYPE_I64 && has_cube(e, sharing));
        break;
    case OP_DIV: all.most = is_constant(last) && b.most > 0 ? a.most / b.most + 1 : a.most; break;
    case OP_MOD: all = (Estimate){b.most, b.is_open, all.may_overflow}; break;
    case OP_SQRT: all.most = sqrt(a.most); break;
    case OP_LOG: all.most = log1p(a.most); break;
    case OP_EXP: all.most = exp(a.most); break;
    case OP_POW: all.most = pow(a.most, b.most); break;
    default: break;
    }
    return scrambles(e) ? (Estimate){INFINITY, false, all.may_overflow} : all;
}

static Estimate estimate(Expr *e, const Sharing *sharing) {
    const double smallest_open_range = 0x1p24;
    Table *done = session_singleton(sharing, sizeof(Table));
    Estimate *known = table_get(done, e);
    if (known)
        return *known;
    Estimate found = {sharing->size, true, false};
    if (is_constant(e))
        found = (Estimate){fabs(is_float(e->type) ? e->value.real : (double)e->value.whole)};
    else if (e->count)
        found = estimate_operation(e, sharing);
    if (!is_float(e->type) && e->type != TYPE_U64) {
        found.most = fmin(found.most, magnitude_of(e));
        found.is_open = found.is_open && magnitude_of(e) >= smallest_open_range;
    }
    found.may_overflow =
        found.may_overflow || (e->type == TYPE_I64 && found.most > LARGEST_ESTIMATE);
    known = NEW(Estimate);
    *known = found;
    table_set(done, e, known);
    return found;
}

// ---- Rebuilding

static bool may_overflow(Expr *e, Purpose purpose) {
    if (!has_part_beyond(e, LARGEST_ESTIMATE, &(Table){0}))
        return false;
    for (int i = 0; i < COUNT_OF(sharings); i++)
        if (estimate(e, &sharings[i]).may_overflow)
            return true;
    return purpose == FOR_VALUES && has_part_beyond(e, LARGEST_RANGE, &(Table){0});
}

// Of a polynomial with data in it: each term without data, and each run of such factors that begins
// a term.
static void append_parts_without_data(Exprs *parts, Expr *polynomial) {
    Terms terms = terms_of(polynomial);
    FOR_EACH (term, terms) {
        Expr *part = term.product->flags & HAS_DATA ? term.product : term_value(term);
        while (part->flags & HAS_DATA && part->op == OP_MUL)
            part = part->args[0];
        if (!(part->flags & HAS_DATA) && part->op == OP_MUL)
            PUSH(*parts, part);
    }
}

bool hides_overflow(Expr *result, Exprs args, Purpose purpose) {
    if (result->type != TYPE_I64 || !result->count)
        return false;
    FOR_EACH (arg, args)
        if (arg == result)
            return false;
    if (!(result->flags & HAS_DATA))
        return may_overflow(result, purpose);
    // (data + index) * factor has a part without data. So has the offset of a gathered element, but
    // there it is not new.
    Exprs parts = {0};
    append_parts_without_data(&parts, result);
    Exprs old = {0};
    for (int i = 0; parts.count && i < args.count; i++)
        if (args.at[i]->type == TYPE_I64)
            append_parts_without_data(&old, args.at[i]);
    FOR_EACH (part, parts) {
        bool is_new = true;
        FOR_EACH (other, old)
            is_new = is_new && other != part;
        if (is_new && may_overflow(part, purpose))
            return true;
    }
    return false;
}

Expr *expr_rebuild_for(Purpose purpose, Expr *e, Expr **args) {
    Expr *result = expr_apply(e, args);
    if (!(e->flags & HAS_DATA) || e->op == OP_LOAD ||
        !hides_overflow(result, (Exprs){args, e->count, 0}, purpose))
        return result;
    Expr **marked = NEW_ARRAY(Expr *, e->count);
    for (int i = 0; i < e->count; i++)
        marked[i] = args[i]->type == TYPE_I64 ? as_data(args[i]) : args[i];
    result = expr_apply(e, marked);
    return result->flags & HAS_DATA ? result : as_data(result);
}

Expr *expr_rebuild(Expr *e, Expr **args) {
    return expr_rebuild_for(FOR_VALUES, e, args);
}

Expr *progression(Expr *start, Expr *index, Expr *step) {
    Expr *value = add(start, mul(index, step));
    return hides_overflow(value, (Exprs){0}, FOR_SIZES)
               ? add(as_data(start), mul(as_data(index), as_data(step)))
               : value;
}
