// Einsum, as contractions of two operands at a time.
#include "compiler/onnx/ops/common.h"

#include <ctype.h>
#include <string.h>

// A label is a character. The axes that an ellipsis covers get 1, 2, 3..., counted from the right.
enum { LABELS = 128 };

typedef struct {
    Tensor *tensor;
    const char *labels; // one for each axis
} Operand;

typedef struct {
    LIST(Operand) operands;
    const char *result;
    Expr *extents[LABELS];
    int broadcast_rank; // the most axes that an ellipsis covers
} Equation;

static void append_ellipsis(Text *labels, int rank) {
    for (char label = (char)rank; label > 0; label--)
        text_append(labels, &label, 1);
}

static const char *read_labels(const char *term, int ellipsis_rank) {
    Text labels = {0};
    const char *ellipsis = strstr(term, "...");
    for (const char *at = term; *at; at += at == ellipsis ? 3 : 1) {
        if (at == ellipsis)
            append_ellipsis(&labels, ellipsis_rank);
        else if ((unsigned char)*at < LABELS && isalpha((unsigned char)*at))
            text_append(&labels, at, 1);
        else
            fail("'%s' is not a valid term of an equation", term);
    }
    return text_string(&labels);
}

// An extent of 1 broadcasts. Under a letter, that has to be known at compile time.
static Expr *merge_extents(char label, Expr *known, Expr *extent) {
    if (!known)
        return extent;
    if (label <= MAX_RANK || is_value(known, 1) || is_value(extent, 1))
        return broadcast_shapes(DIMS(known), DIMS(extent)).at[0];
    return same_extent(known, extent, format("the sizes of '%c'", label));
}

static void add_operand(Equation *equation, Tensor *tensor, const char *term) {
    int spare = tensor->shape.rank - (int)strlen(read_labels(term, 0));
    if (spare < 0 || (spare > 0 && !strstr(term, "...")))
        fail("the term '%s' does not fit the shape %s", term, dims_text(tensor->shape));
    const char *labels = read_labels(term, spare);
    for (int axis = 0; labels[axis]; axis++) {
        Expr **extent = &equation->extents[(int)labels[axis]];
        *extent = merge_extents(labels[axis], *extent, tensor->shape.at[axis]);
    }
    equation->broadcast_rank = MAX(equation->broadcast_rank, spare);
    PUSH(equation->operands, (Operand){contraction_operand(tensor), labels});
}

// The ellipsis, then the letters that occur once, in order.
static const char *implicit_result(const char *terms, int broadcast_rank) {
    Text labels = {0};
    append_ellipsis(&labels, broadcast_rank);
    for (int letter = 'A'; letter <= 'z'; letter++)
        if (strchr(terms, letter) && strchr(terms, letter) == strrchr(terms, letter))
            text_printf(&labels, "%c", letter);
    return text_string(&labels);
}

static Equation read_equation(const Call *call) {
    required_attribute(call, "equation");
    const char *text = replace_all(string_attribute(call, "equation", ""), " ", "");
    const char *arrow = strstr(text, "->");
    const char *terms = arrow ? format("%.*s", (int)(arrow - text), text) : text;
    Equation equation = {0};
    for (const char *at = terms; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL)
        add_operand(&equation, input(call, equation.operands.count),
                    format("%.*s", (int)strcspn(at, ","), at));
    if (equation.operands.count != call->inputs.count)
        fail("the equation '%s' does not have %d operands", text, call->inputs.count);
    equation.result = arrow ? read_labels(arrow + 2, equation.broadcast_rank)
                            : implicit_result(terms, equation.broadcast_rank);
    for (const char *at = equation.result; *at; at++)
        if (!equation.extents[(int)*at] || strchr(at + 1, *at))
            fail("the result of '%s' repeats '%c', or no operand has it", text, *at);
    return equation;
}

// The labels that are, or are not, among `others`, each once.
static const char *filter_labels(const char *labels, const char *others, bool among) {
    Text kept = {0};
    for (const char *at = labels; *at; at++)
        if (strchr(labels, *at) == at && (strchr(others, *at) != NULL) == among)
            text_append(&kept, at, 1);
    return text_string(&kept);
}

// The labels of the result and of all operands but two.
static const char *labels_elsewhere(const Equation *equation, int a, int b) {
    const char *labels = equation->result;
    FOR_EACH (operand, equation->operands)
        if (operand_index != a && operand_index != b)
            labels = filter_labels(format("%s%s", labels, operand.labels), "", false);
    return labels;
}

static Dims extents_of(const Equation *equation, const char *labels) {
    Dims extents = {0};
    for (const char *at = labels; *at; at++)
        dims_push(&extents, equation->extents[(int)*at]);
    return extents;
}

// The operand's element in a node whose axes are `kept`, and which reduces over `summed`.
static Expr *operand_element(const Equation *equation, Operand operand, const char *kept,
                             const char *summed) {
    Dims outer = index_over(extents_of(equation, kept));
    Dims inner = reduction_over(extents_of(equation, summed));
    Dims index = {0};
    for (const char *at = operand.labels; *at; at++)
        dims_push(&index, strchr(kept, *at) ? outer.at[strchr(kept, *at) - kept]
                                            : inner.at[strchr(summed, *at) - summed]);
    return load(operand.tensor, broadcast_index(operand.tensor->shape,
                                                extents_of(equation, operand.labels), index));
}

// Takes diagonals, sums over the labels that are not kept, and orders the rest.
static Operand reduce_to(const Equation *equation, Operand operand, const char *kept) {
    const char *summed = filter_labels(operand.labels, kept, false);
    return (Operand){reduce(OP_ADD, extents_of(equation, kept), extents_of(equation, summed),
                            operand_element(equation, operand, kept, summed)),
                     kept};
}

// What is left of two operands, in the order of a matrix product: batch, rows, columns.
static const char *product_labels(const Equation *equation, int a, int b) {
    const char *left = equation->operands.at[a].labels;
    const char *right = equation->operands.at[b].labels;
    return filter_labels(format("%s%s%s", filter_labels(left, right, true), left, right),
                         labels_elsewhere(equation, a, b), true);
}

// Operand `a` becomes the product, and the later operand `b` goes.
static void contract_pair(Equation *equation, int a, int b) {
    Operand *operands = equation->operands.at;
    const char *kept = product_labels(equation, a, b);
    const char *summed =
        filter_labels(format("%s%s", operands[a].labels, operands[b].labels), kept, false);
    Expr *data = operand_element(equation, operands[a], kept, summed);
    Expr *weights = operand_element(equation, operands[b], kept, summed);
    Dims shape = extents_of(equation, kept);
    operands[a] = (Operand){*summed ? contract(shape, extents_of(equation, summed), data, weights)
                                    : map(shape, mul(data, weights)),
                            kept};
    operands[b] = operands[--equation->operands.count];
}

static double product_size(const Equation *equation, int a, int b) {
    double size = 1;
    for (const char *at = product_labels(equation, a, b); *at; at++)
        size *= (double)typical_value(equation->extents[(int)*at]);
    return size;
}

// Greedily, so as not to build a large outer product that a later operand would have avoided.
static void contract_smallest_pair(Equation *equation) {
    enum { MOST_CANDIDATES = 8 };
    int best[] = {0, 1};
    for (int b = 2; b < MIN(equation->operands.count, MOST_CANDIDATES); b++) {
        for (int a = 0; a < b; a++) {
            if (product_size(equation, a, b) < product_size(equation, best[0], best[1])) {
                best[0] = a;
                best[1] = b;
            }
        }
    }
    contract_pair(equation, best[0], best[1]);
}

static Tensor *build_einsum(Call *call) {
    Equation equation = read_equation(call);
    FOR_EACH (operand, equation.operands) {
        const char *needed = labels_elsewhere(&equation, operand_index, operand_index);
        equation.operands.at[operand_index] =
            reduce_to(&equation, operand, filter_labels(operand.labels, needed, true));
    }
    while (equation.operands.count > 1)
        contract_smallest_pair(&equation);
    return cast_tensor(input(call, 0)->type,
                       reduce_to(&equation, equation.operands.at[0], equation.result).tensor);
}

const Operator einsum_operators[] = {
    {"Einsum", build_einsum},
    {0},
};
