// The primitives that compute tensors.
#include "compiler/ir/build.h"

#include "compiler/ir/evaluate.h"
#include "compiler/support/text.h"

Cursor *cursor(void) {
    static const char key;
    return session_singleton(&key, sizeof(Cursor));
}

static Node *new_node(NodeKind kind) {
    Node *node = NEW(Node);
    *node = (Node){.kind = kind,
                   .region = cursor()->region,
                   .label = cursor()->label,
                   .origins = cursor()->origins};
    return node;
}

Node *append_node(NodeKind kind) {
    Node *node = new_node(kind);
    PUSH(node->region->nodes, node);
    return node;
}

Tensor *add_result(Node *node, Type type, Dims shape) {
    Tensor *result = new_tensor(type, shape);
    result->producer = node;
    PUSH(node->results, result);
    return result;
}

static bool depends_only_on_constants(const Node *node) {
    Exprs exprs = node_exprs(node);
    FOR_EACH (e, exprs)
        if (e->flags & (HAS_INPUT_DIM | HAS_SYMBOL))
            return false;
    Tensors operands = node_operands(node);
    FOR_EACH (operand, operands)
        if (!operand->is_constant)
            return false;
    return dims_are_static(result_of(node)->shape) && dims_are_static(node->extents);
}

static Tensor *finish_compute(Node *node, Dims shape) {
    Tensor *result = add_result(node, node->value->type, shape);
    // A very long reduction is left to the generated code, which is far faster than the evaluator.
    const double most_folded_terms = 0x1p34;
    result->is_constant = depends_only_on_constants(node) &&
                          (!node->term || evaluation_steps(node) <= most_folded_terms);
    return result;
}

Tensor *map(Dims shape, Expr *value) {
    Node *node = append_node(NODE_MAP);
    node->value = value;
    // Moving data is not worth a word in a kernel's name.
    if (value->op == OP_LOAD || !(value->flags & HAS_LOAD))
        node->label = NULL;
    return finish_compute(node, shape);
}

static Expr *unrolled(Op combine, Dims extents, Expr *term) {
    Expr *total = identity_of(combine, term->type);
    for (int64_t step = 0; step < element_count(extents)->lo; step++) {
        Dims at = unflatten_index(integer(step), extents);
        AxisValues values = {0};
        for (int axis = 0; axis < at.rank; axis++)
            values.at[MAX_RANK + axis] = at.at[axis];
        Expr *next = substitute(term, &values);
        total = step ? binary(combine, total, next) : next;
    }
    return total;
}

Tensor *reduce(Op combine, Dims shape, Dims extents, Expr *term) {
    // Short integer reductions are usually over shapes, and must be transparent.
    Expr *count = element_count(extents);
    if (is_constant(count) && count->lo <= (is_float(term->type) ? 1 : MAX_RANK))
        return map(shape, unrolled(combine, extents, term));
    Node *node = append_node(NODE_REDUCE);
    node->combine = combine;
    node->extents = extents;
    node->term = cast(type_carrier(term->type), term);
    node->value = cast(term->type, accumulator(node->term->type));
    return finish_compute(node, shape);
}

Tensor *contract(Dims shape, Dims extents, Expr *data, Expr *weights) {
    Expr *product = mul(data, weights);
    if (data->op != OP_LOAD || weights->op != OP_LOAD || type_bits(product->type) < 32)
        return reduce(OP_ADD, shape, extents, product);
    Node *node = append_node(NODE_CONTRACT);
    node->combine = OP_ADD;
    node->extents = extents;
    node->term = data;
    node->factor = weights;
    node->value = accumulator(product->type);
    return finish_compute(node, shape);
}

Tensor *move_axis(Tensor *tensor, int from, int to) {
    if (from == to)
        return tensor;
    Dims shape = dims_move(tensor->shape, from, to);
    return map(shape, load(tensor, dims_move(index_over(shape), to, from)));
}

Tensor *fresh_copy(Tensor *tensor) {
    Tensor *copy = map(tensor->shape, load(tensor, index_over(tensor->shape)));
    copy->layout.is_fixed = true;
    copy->is_constant = false;
    return copy;
}

static void add_piece(Node *node, Tensor *whole, Dims origin, Tensor *piece) {
    piece->whole = whole;
    piece->origin = origin;
    piece->is_constant = false;
    PUSH(node->operands, piece);
}

static Tensor *concat_as_map(Tensors parts, int axis, Dims shape) {
    Dims index = index_over(shape);
    Expr *value = NULL;
    Expr *stop = shape.at[axis];
    for (int i = parts.count - 1; i >= 0; i--) {
        Expr *start = sub(stop, parts.at[i]->shape.at[axis]);
        Expr *at = sub(index.at[axis], start);
        Expr *element = load_if(within(at, parts.at[i]->shape.at[axis]), parts.at[i],
                                dims_with(index, axis, at));
        value = value ? choose(less(index.at[axis], stop), element, value) : element;
        stop = start;
    }
    return map(shape, value);
}

static Dims concat_shape(Tensors parts, int axis) {
    Dims shape = parts.at[0]->shape;
    for (int i = 1; i < parts.count; i++) {
        Dims other = parts.at[i]->shape;
        if (other.rank != shape.rank || parts.at[i]->type != parts.at[0]->type)
            fail("cannot join %s%s with %s%s", type_name(parts.at[0]->type), dims_text(shape),
                 type_name(parts.at[i]->type), dims_text(other));
        for (int a = 0; a < shape.rank; a++)
            shape.at[a] =
                a == axis ? add(shape.at[a], other.at[a])
                          : same_extent(shape.at[a], other.at[a], "the joined tensors' other axes");
    }
    return shape;
}

// Whether a tensor is a function of its index and of sizes, as a range or a causal mask is.
static bool is_formula(const Tensor *tensor, int *budget) {
    if (tensor->is_constant && static_count(tensor) == 1)
        return true;
    if (--*budget < 0 || !tensor->producer || tensor->producer->kind != NODE_MAP)
        return false;
    Tensors operands = node_operands(tensor->producer);
    FOR_EACH (operand, operands)
        if (!is_formula(operand, budget))
            return false;
    return true;
}

static bool are_formulas(Tensors parts) {
    enum { MOST_PARTS = 8, MOST_MAPS = 32 };
    FOR_EACH (part, parts)
        if (!is_formula(part, &(int){MOST_MAPS}))
            return false;
    return parts.count <= MOST_PARTS;
}

Tensor *concat(Tensors parts, int axis) {
    enum { SMALL = 64, MOST_CONSTANTS = 256 };
    Dims shape = concat_shape(parts, axis);
    if (parts.count == 1)
        return parts.at[0];
    bool all_constant = true;
    FOR_EACH (part, parts)
        all_constant = all_constant && part->is_constant;
    // Shapes and weights must stay transparent. Anything else is written in place by its producers.
    if (all_constant ? parts.count <= MOST_CONSTANTS
                     : parts.count <= MOST_OPERANDS && element_count(shape)->hi <= SMALL)
        return concat_as_map(parts, axis, shape);
    if (!dims_are_static(shape) && are_formulas(parts))
        return concat_as_map(parts, axis, shape);
    Node *node = new_node(NODE_PROGRAM);
    Tensor *whole = add_result(node, parts.at[0]->type, shape);
    Dims origin = dims_filled(shape.rank, integer(0));
    FOR_EACH (part, parts) {
        Dims piece_shape = dims_with(shape, axis, part->shape.at[axis]);
        add_piece(node, whole, origin, map(piece_shape, load(part, index_over(piece_shape))));
        origin.at[axis] = add(origin.at[axis], part->shape.at[axis]);
    }
    PUSH(node->region->nodes, node);
    return whole;
}

Program *begin_program(Dims parallel) {
    Program *program = NEW(Program);
    program->node = new_node(NODE_PROGRAM);
    program->node->extents = parallel;
    return program;
}

Tensor *program_result(Program *program, Type type, Dims shape) {
    Tensor *result = add_result(program->node, type, shape);
    result->is_mutable = result->layout.is_fixed = true;
    return result;
}

Tensor *program_result_from(Program *program, Tensor *initial) {
    Tensor *result = program_result(program, initial->type, initial->shape);
    add_piece(program->node, result, dims_filled(result->shape.rank, integer(0)),
              fresh_copy(initial));
    return result;
}

void end_program(Program *program) {
    ASSERT(program->code.open.count == 0);
    program->node->body = program->code.top;
    PUSH(program->node->region->nodes, program->node);
}
