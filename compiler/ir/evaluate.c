// The evaluator works on a run of up to RUN elements of one axis at a time, so that the
// cost of interpreting is shared: it packs all of a model's weights.
#include "compiler/ir/evaluate.h"

#include "compiler/ir/evaluate_steps.h"
#include "compiler/ir/polynomial.h"

enum { RUN = 128 };

// An expression, ready to be evaluated.
typedef struct Step {
    const Expr *expr;
    struct Step **args; // for a load: the offset, and then the guard
    int64_t stride;     // if a load's offset is that of the run's start, the step from there on
    int64_t size;       // of a load's tensor
    bool varies;        // along the run; if not, only values[0] is set
    uint64_t time;      // when `values` were computed
    Scalar *values;
} Step;

typedef struct {
    Table steps;
    int run_axis, run_length;
    int64_t position[2 * MAX_RANK];
    uint64_t now, moved_at[2 * MAX_RANK];
} Evaluator;

static Step *prepare(Evaluator *evaluator, Expr *e);

static void prepare_load(Evaluator *evaluator, Step *step, Expr *e) {
    tensor_data(e->tensor);
    step->size = static_count(e->tensor);
    Expr *offset = flatten_index(load_index(e), e->tensor->shape);
    Exprs variables = parts_of(offset, OP_VARIABLE);
    FOR_EACH (variable, variables) {
        Expr *stride =
            uses_axis(variable, evaluator->run_axis) ? stride_of(offset, variable) : NULL;
        Expr *start = stride && is_constant(stride) ? sub(offset, mul(stride, variable)) : offset;
        if (start != offset && !uses_axis(start, evaluator->run_axis)) {
            step->stride = stride->lo;
            offset = start;
            break;
        }
    }
    step->args[0] = prepare(evaluator, offset);
    step->args[1] = prepare(evaluator, load_guard(e));
}

static Step *prepare(Evaluator *evaluator, Expr *e) {
    Step *step = table_get(&evaluator->steps, e);
    if (step)
        return step;
    step = NEW(Step);
    *step = (Step){.expr = e,
                   .args = NEW_ARRAY(Step *, e->count + 2),
                   .varies = uses_axis(e, evaluator->run_axis)};
    step->values = NEW_ARRAY(Scalar, step->varies ? RUN : 1);
    if (e->op == OP_LOAD)
        prepare_load(evaluator, step, e);
    else
        for (int i = 0; i < e->count; i++)
            step->args[i] = prepare(evaluator, e->args[i]);
    if (is_constant(e))
        step->values[0] = e->value;
    table_set(&evaluator->steps, e, step);
    return step;
}

static inline Scalar value_at(const Step *step, int i) {
    return step->values[step->varies ? i : 0];
}

static void run_load(const Evaluator *evaluator, Step *step, int count) {
    const Tensor *tensor = step->expr->tensor;
    int64_t first = evaluator->position[evaluator->run_axis];
    for (int i = 0; i < count; i++) {
        int64_t offset = value_at(step->args[0], i).whole + (first + i) * step->stride;
        // An index out of range is reported by the check that its operator adds.
        if (!value_at(step->args[1], i).whole || offset < 0 || offset >= step->size)
            step->values[i].whole = 0;
        else if (tensor->type == TYPE_F32)
            step->values[i].real = ((const float *)tensor->data)[offset];
        else if (tensor->type == TYPE_I8)
            step->values[i].whole = (int64_t)((const int8_t *)tensor->data)[offset];
        else if (tensor->type == TYPE_U8 || tensor->type == TYPE_U4)
            step->values[i].whole = ((const uint8_t *)tensor->data)[offset] & step->expr->hi;
        else
            step->values[i] = scalar_read(tensor->type, tensor->data, offset);
    }
}

#define EACH_ELEMENT(field, formula)                                                               \
    for (int i = 0; i < count; i++) {                                                              \
        Scalar a = value_at(step->args[0], i);                                                     \
        Scalar b = value_at(step->args[1], i);                                                     \
        step->values[i].field = (formula);                                                         \
    }                                                                                              \
    return true

// The few operations that packing spends its time in.
static bool run_common(Step *step, int count) {
    const Expr *e = step->expr;
    Type type = e->args[0]->type;
    if (type == TYPE_F32 && e->op == OP_ADD) {
        EACH_ELEMENT(real, (float)(a.real + b.real));
    }
    if (type == TYPE_F32 && e->op == OP_MUL) {
        EACH_ELEMENT(real, (float)(a.real * b.real));
    }
    if (type == TYPE_F32 && e->op == OP_FMA) {
        EACH_ELEMENT(real, (float)(a.real * b.real + value_at(step->args[2], i).real));
    }
    bool keeps_value = e->op == OP_CAST && fits_int32(type) && fits_int32(e->type) &&
                       e->args[0]->lo >= type_lowest(e->type) &&
                       e->args[0]->hi <= type_highest(e->type);
    for (int i = 0; keeps_value && i < count; i++)
        step->values[i] = value_at(step->args[0], i);
    if (type == TYPE_I32 && e->op == OP_ADD) {
        EACH_ELEMENT(whole, (int32_t)((uint32_t)a.whole + (uint32_t)b.whole));
    }
    if (type == TYPE_I32 && e->op == OP_SUB) {
        EACH_ELEMENT(whole, (int32_t)((uint32_t)a.whole - (uint32_t)b.whole));
    }
    if (e->op == OP_CAST && type == TYPE_I32 && e->type == TYPE_I8) {
        for (int i = 0; i < count; i++)
            step->values[i].whole = (int64_t)(int8_t)value_at(step->args[0], i).whole;
        return true;
    }
    if (type == TYPE_I32 && e->op == OP_OR) {
        EACH_ELEMENT(whole, a.whole | b.whole);
    }
    if (type == TYPE_I32 && e->op == OP_SHL) {
        EACH_ELEMENT(whole, (int32_t)((uint32_t)a.whole << (b.whole & 31)));
    }
    return keeps_value;
}

static bool is_current(const Evaluator *evaluator, const Step *step) {
    for (unsigned axes = step->expr->axes; axes; axes &= axes - 1)
        if (evaluator->moved_at[__builtin_ctz(axes)] > step->time)
            return false;
    return step->time > 0;
}

static void run(Evaluator *evaluator, Step *step);

static void run_pick(Evaluator *evaluator, Step *step, int count) {
    run(evaluator, step->args[0]);
    const Step *previous = NULL;
    for (int i = 0; i < count; i++) {
        int64_t position = value_at(step->args[0], i).whole;
        Step *option = step->args[1 + MIN(MAX(position, 0), step->expr->count - 2)];
        if (option != previous)
            run(evaluator, option);
        previous = option;
        step->values[i] = value_at(option, i);
    }
}

static void run_operation(Evaluator *evaluator, Step *step, int count) {
    const Expr *e = step->expr;
    int operands = e->op == OP_LOAD ? 2 : e->count;
    for (int a = 0; a < operands; a++)
        run(evaluator, step->args[a]);
    if (e->op == OP_LOAD) {
        run_load(evaluator, step, count);
    } else if (!run_common(step, count)) {
        for (int i = 0; i < count; i++) {
            Scalar args[3] = {0};
            for (int a = 0; a < operands; a++)
                args[a] = value_at(step->args[a], i);
            step->values[i] = scalar_apply(e->op, e->type, e->args[0]->type, args);
        }
    }
}

static void run(Evaluator *evaluator, Step *step) {
    const Expr *e = step->expr;
    if (is_constant(e) || is_current(evaluator, step))
        return;
    step->time = evaluator->now;
    int count = step->varies ? evaluator->run_length : 1;
    if (e->op == OP_PICK)
        run_pick(evaluator, step, count);
    else if (e->op != OP_VARIABLE)
        run_operation(evaluator, step, count);
    else
        for (int i = 0; i < count; i++)
            step->values[i].whole = evaluator->position[e->variable->position] + i;
}

static void move(Evaluator *evaluator, int axis, int64_t position) {
    if (evaluator->position[axis] != position) {
        evaluator->position[axis] = position;
        evaluator->moved_at[axis] = ++evaluator->now;
    }
}

// Steps to the next index of `extents`, whose axes start at `first`. Returns false after the last.
static bool advance(Evaluator *evaluator, Dims extents, int first) {
    for (int axis = extents.rank - 1; axis >= 0; axis--) {
        int64_t next =
            evaluator->position[first + axis] + (first + axis == evaluator->run_axis ? RUN : 1);
        bool fits = next < extents.at[axis]->lo;
        move(evaluator, first + axis, fits ? next : 0);
        if (fits)
            return true;
    }
    return false;
}

static void run_reduction(Evaluator *evaluator, const Node *node, Step *term, Scalar *totals) {
    Type type = term->expr->type;
    Type wide = is_float(type) ? TYPE_F64 : type;
    for (int i = 0; i < evaluator->run_length; i++)
        totals[i] = identity_of(node->combine, type)->value;
    for (bool more = !is_value(element_count(node->extents), 0); more;
         more = advance(evaluator, node->extents, MAX_RANK)) {
        run(evaluator, term);
        for (int i = 0; i < evaluator->run_length; i++) {
            Scalar next = value_at(term, i);
            if (node->combine == OP_ADD && type == TYPE_I32)
                totals[i].whole = (int32_t)((uint32_t)totals[i].whole + (uint32_t)next.whole);
            else
                totals[i] = scalar_apply(node->combine, wide, wide, (Scalar[3]){totals[i], next});
        }
    }
}

// The innermost axis that is long enough to share the cost, or else the longest.
static int choose_run_axis(Dims shape) {
    enum { LONG_ENOUGH = 16 };
    int best = shape.rank - 1;
    for (int axis = best - 1; axis >= 0 && shape.at[best]->lo < LONG_ENOUGH; axis--)
        best = shape.at[axis]->lo > shape.at[best]->lo ? axis : best;
    return best;
}

static void write_run(const Evaluator *evaluator, Dims shape, const Step *source, Type type,
                      void *data) {
    int64_t at = 0;
    int64_t stride = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        at = at * shape.at[axis]->lo + evaluator->position[axis];
        stride *= axis > evaluator->run_axis ? shape.at[axis]->lo : 1;
    }
    for (int i = 0; i < evaluator->run_length; i++, at += stride) {
        if (type == TYPE_F32)
            ((float *)data)[at] = (float)value_at(source, i).real;
        else if (type == TYPE_I8 || type == TYPE_U8)
            ((uint8_t *)data)[at] = (uint8_t)value_at(source, i).whole;
        else
            scalar_write(type, data, at, value_at(source, i));
    }
}

// Evaluates `value` at every index of `shape`; or the node's reduction, if there is a node.
static void *evaluate(Dims shape, Expr *value, const Node *node) {
    Evaluator *evaluator = NEW(Evaluator);
    shape = shape.rank ? shape : DIMS(integer(1));
    evaluator->run_axis = choose_run_axis(shape);
    evaluator->now = 1;
    Step *step = prepare(evaluator, value);
    Step totals = {.varies = true, .values = NEW_ARRAY(Scalar, RUN)};
    int64_t count = element_count(shape)->lo;
    void *data = allocate((size_t)count, (size_t)type_bytes(value->type));
    for (bool more = count > 0; more; more = advance(evaluator, shape, 0)) {
        int64_t left = shape.at[evaluator->run_axis]->lo - evaluator->position[evaluator->run_axis];
        evaluator->run_length = (int)MIN(left, RUN);
        if (node)
            run_reduction(evaluator, node, step, totals.values);
        else
            run(evaluator, step);
        write_run(evaluator, shape, node ? &totals : step, value->type, data);
    }
    return data;
}

void *evaluate_formula(Dims shape, Expr *value) {
    return evaluate(shape, value, NULL);
}

static Tensor *evaluate_totals(const Node *node) {
    Dims shape = result_of(node)->shape;
    return literal(node->term->type, shape, evaluate(shape, reduced_term(node), node));
}

static const void *evaluate_result(const Node *node) {
    if (!is_compute(node))
        return evaluate_steps(node);
    Dims shape = result_of(node)->shape;
    Expr *value = node->value;
    if (node->term)
        value = replace(value, accumulator(node->term->type),
                        load(evaluate_totals(node), index_over(shape)));
    return evaluate(shape, value, NULL);
}

// The tensors that `tensor` waits for, each after its operands, and then itself. It does not
// recurse, since a chain of constants may be as long as the model.
static Tensors unevaluated(Tensor *tensor) {
    Tensors ordered = {0};
    Tensors stack = {0};
    Table visits = {0};
    PUSH(stack, tensor);
    while (stack.count) {
        Tensor *top = LAST(stack);
        int visit = top->data ? 0 : table_increment(&visits, top);
        if (visit == 1) {
            Tensors operands = node_operands(top->producer);
            FOR_EACH (operand, operands)
                PUSH(stack, operand);
            continue;
        }
        stack.count--;
        if (visit == 2)
            PUSH(ordered, top);
    }
    return ordered;
}

const void *tensor_data(Tensor *tensor) {
    ASSERT(tensor->is_constant);
    Tensors waiting = tensor->data ? (Tensors){0} : unevaluated(tensor);
    FOR_EACH (next, waiting)
        next->data = evaluate_result(next->producer);
    return tensor->data;
}

double evaluation_steps(const Node *node) {
    Dims shape = result_of(node)->shape;
    if (node->kind == NODE_SORT)
        shape.rank--; // each row looks at all its items, however few it keeps
    if (is_compute(node) || node->kind == NODE_SORT)
        return typical_count(shape) * typical_count(node_extents(node));
    return typical_count(shape) + typical_count(node_extents(node));
}

bool is_quick_to_evaluate(Tensor *tensor) {
    enum { MOST_STEPS = 1 << 22 };
    if (!tensor->is_constant || tensor->data)
        return tensor->is_constant;
    double steps = 0;
    Tensors waiting = unevaluated(tensor);
    FOR_EACH (next, waiting)
        steps += evaluation_steps(next->producer);
    return steps <= MOST_STEPS;
}
