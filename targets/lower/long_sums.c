// Where a loop nest may add too many terms, its sums are carried into an array every so often, by
// compensated summation. So the error does not grow with the number of terms.
#include "targets/lower/long_sums.h"

#include "compiler/ir/bounds.h"

// Adds `sum` to `carried`, and leaves in `sum` what rounding kept out of that. For a vector,
// `carried` is the first of its lanes in an array.
static void carry_sum(Code *code, Expr *carried, Expr *sum) {
    Stmt *call =
        emit(code, (Stmt){.kind = STMT_CALL, .text = sum->flags & IS_VECTOR ? "V_CARRY" : "CARRY"});
    PUSH(call->args, carried);
    PUSH(call->args, sum);
}

// A sum of over `longest` terms is carried after every `chunk` of them.
typedef struct {
    int64_t longest, chunk;
} Limits;

typedef struct {
    Limits limits;
    Exprs sums; // that the nest adds to
    int lanes;
    Tensor *carried;
    Expr *is_long;
} Nest;

static bool adds_to(const Stmt *stmt, const Expr *sum) {
    bool adds = stmt->kind == STMT_ASSIGN && stmt->target == sum;
    FOR_EACH (inner, stmt->body)
        adds = adds || adds_to(inner, sum);
    FOR_EACH (inner, stmt->otherwise)
        adds = adds || adds_to(inner, sum);
    return adds;
}

// The most trips of a loop, in terms of sizes alone.
static Expr *trips_of(const Stmt *loop) {
    Expr *span = bounds_of(sub(loop->limit, loop->value), HAS_COUNTER | HAS_MUTABLE, NULL).hi;
    // What is left of a length after its whole steps is a remainder, though it is not spelled so.
    Exprs quotients = parts_of(span, OP_DIV);
    FOR_EACH (quotient, quotients)
        if (is_constant(quotient->args[1]) &&
            add(span, mul(quotient, quotient->args[1])) == quotient->args[0])
            span = quotient->args[1];
    return ceil_divide(maximum(span, integer(0)), integer(loop->step));
}

static Expr *terms_in(Stmts stmts, const Expr *sum);

// How many terms a statement adds to the sum, at most. The products saturate.
static Expr *terms_of_stmt(const Stmt *stmt, const Expr *sum) {
    if (stmt->kind == STMT_ASSIGN)
        return integer(stmt->target == sum);
    Expr *inside = maximum(terms_in(stmt->body, sum), terms_in(stmt->otherwise, sum));
    if (stmt->kind != STMT_FOR || is_value(inside, 0))
        return inside;
    Expr *trips = trips_of(stmt);
    return (double)trips->hi * (double)inside->hi < SAFE_MAGNITUDE / 1024
               ? mul(trips, inside)
               : binary(OP_SIZE_PRODUCT, trips, inside);
}

static Expr *terms_in(Stmts stmts, const Expr *sum) {
    Expr *count = integer(0);
    FOR_EACH (stmt, stmts)
        count = add(count, terms_of_stmt(stmt, sum));
    return count;
}

static Expr *carried_part(const Nest *nest, int position) {
    bool is_vector = nest->sums.at[position]->flags & IS_VECTOR;
    Expr *lane = is_vector ? lane_variable(integer(nest->lanes)) : integer(0);
    return load(nest->carried, DIMS(plus(lane, (int64_t)position * nest->lanes)));
}

static void emit_carry(Code *code, const Nest *nest, Expr *condition) {
    begin_when(code, condition);
    FOR_EACH (sum, nest->sums)
        carry_sum(code, load(nest->carried, DIMS(integer((int64_t)sum_index * nest->lanes))), sum);
    end(code);
}

static bool may_be_long(const Stmt *stmt, const Nest *nest) {
    return terms_of_stmt(stmt, nest->sums.at[0])->hi > nest->limits.chunk;
}

static bool holds_long_loop(const Stmt *stmt, const Nest *nest) {
    FOR_EACH (inner, stmt->body)
        if (may_be_long(inner, nest))
            return true;
    return false;
}

// Emits the statement so that no sum takes over a chunk of terms without a carry.
static void emit_with_carries(Code *code, const Nest *nest, const Stmt *stmt) {
    enum { MANY_TERMS = 4 };
    Stmt copy = *stmt;
    if (!may_be_long(stmt, nest)) {
        emit(code, copy);
        return;
    }
    Code inside = {0};
    FOR_EACH (inner, stmt->body)
        emit_with_carries(&inside, nest, inner);
    int64_t terms = terms_in(stmt->body, nest->sums.at[0])->hi;
    int64_t length = MAX(nest->limits.chunk / MAX(terms, 1), 1) * stmt->step;
    if (stmt->kind != STMT_FOR || holds_long_loop(stmt, nest)) {
        // The inner loop may turn out too short to carry anything itself.
        emit_carry(&inside, nest, nest->is_long);
    } else if (terms >= MANY_TERMS || nest->sums.count == 1) {
        // A test in each trip hides behind these additions, and takes fewer registers than a loop.
        Expr *place = modulo(stmt->target, integer(length));
        emit_carry(&inside, nest,
                   both(nest->is_long, at_most(integer(length - stmt->step), place)));
    } else {
        copy.value = begin_steps(code, "chunk", stmt->value, stmt->limit, length);
        copy.limit = minimum(plus(copy.value, length), stmt->limit);
        emit(code, copy);
        emit_carry(code, nest, nest->is_long);
        end(code);
        return;
    }
    copy.body = inside.top;
    emit(code, copy);
}

static void emit_long_nest(Code *code, Nest *nest, const Stmt *loop, Expr *terms) {
    int64_t count = (int64_t)nest->sums.count * nest->lanes;
    // For one sum, asking would cost as much as it saves.
    nest->is_long = nest->sums.count == 1
                        ? boolean(true)
                        : let(code, "is_long", less(integer(nest->limits.longest), terms));
    nest->carried = local_array(code, "carried", TYPE_F32, count);
    begin_when(code, nest->is_long);
    store(code, nest->carried, DIMS(begin_for(code, "i", integer(0), integer(count))),
          number(TYPE_F32, 0));
    end(code);
    end(code);
    emit_with_carries(code, nest, loop);
    begin_when(code, nest->is_long);
    FOR_EACH (sum, nest->sums)
        assign(code, sum, add(carried_part(nest, sum_index), sum));
    end(code);
}

static Stmts carry_within(Stmts stmts, Limits limits, int lanes) {
    Code code = {0};
    Exprs declared = {0};
    FOR_EACH (stmt, stmts) {
        stmt->body = carry_within(stmt->body, limits, lanes);
        stmt->otherwise = carry_within(stmt->otherwise, limits, lanes);
        if (stmt->kind == STMT_DECLARE && stmt->target->variable->is_sum)
            PUSH(declared, stmt->target);
        Nest nest = {.limits = limits, .lanes = lanes};
        FOR_EACH (sum, declared)
            if (stmt->kind == STMT_FOR && adds_to(stmt, sum))
                PUSH(nest.sums, sum);
        Expr *terms = nest.sums.count ? terms_of_stmt(stmt, nest.sums.at[0]) : integer(0);
        if (terms->hi > limits.longest)
            emit_long_nest(&code, &nest, stmt, terms);
        else
            emit(&code, *stmt);
    }
    return code.top;
}

// A mean's terms are often equal, as over a blank part of an image, so their roundings add up
// rather than cancel. A gate or a norm then passes that error to every element of later layers.
Stmts with_carried_sums(Stmts stmts, const Node *node, int lanes) {
    static const Limits reductions = {1024, 256};
    static const Limits products = {LONG_SUM, SUM_CHUNK};
    return carry_within(stmts, node->kind == NODE_REDUCE ? reductions : products, lanes);
}
