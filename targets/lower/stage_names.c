#include "targets/lower/stage_names.h"

#include "compiler/support/text.h"

static const char *word_for(Op op) {
    switch (op) {
    case OP_ADD: return "add";
    case OP_SUB: return "subtract";
    case OP_MUL:
    case OP_FMA: return "scale";
    case OP_DIV: return "divide";
    case OP_CAST: return "convert";
    case OP_ROUND_WITHIN: return "quantize";
    default: return same_text(op_name(op), as_identifier(op_name(op))) ? op_name(op) : "map";
    }
}

static const char *reduction_word(const Node *node) {
    return node->kind == NODE_CONTRACT || node->combine == OP_MUL ? "product"
           : node->combine == OP_ADD                              ? "sum"
                                                                  : word_for(node->combine);
}

// The costliest operation on values, and the outermost of those that tie. NULL for a plain load.
static const Expr *main_operation(const Expr *e, Table *seen) {
    if (e->op == OP_LOAD || !(e->flags & HAS_LOAD) || !table_add(seen, e))
        return NULL;
    const Expr *best = e;
    for (int i = 0; i < e->count; i++) {
        const Expr *inner = main_operation(e->args[i], seen);
        if (inner && op_info(inner->op)->cycles > op_info(best->op)->cycles)
            best = inner;
    }
    return best;
}

static const char *action_of(const Node *node) {
    if (node->term)
        return reduction_word(node);
    const Expr *operation = main_operation(node->value, &(Table){0});
    if (operation)
        return word_for(operation->op);
    return node->value->op == OP_LOAD && !is_true(load_guard(node->value)) ? "pad" : "copy";
}

static bool share_operator(const Node *a, const Node *b) {
    return a->label && b->label && same_text(a->label, b->label) && a->origins.count &&
           b->origins.count && same_text(LAST(a->origins), LAST(b->origins));
}

Strings stage_names_of(Nodes nodes) {
    Strings names = {0};
    FOR_EACH (node, nodes) {
        // The stages of one operator, such as a Softmax, are told apart by their arithmetic.
        bool is_ambiguous = false;
        FOR_EACH (other, nodes)
            is_ambiguous |= other != node && share_operator(node, other);
        const char *plain = !node->label   ? action_of(node)
                            : is_ambiguous ? format("%s_%s", node->label, action_of(node))
                                           : node->label;
        const char *name = plain;
        for (int n = 2; holds_text(names, name); n++)
            name = format("%s_%d", plain, n);
        PUSH(names, name);
    }
    return names;
}

const char *stage_comment(const Node *node) {
    const Tensor *result = result_of(node);
    return format("The task's part of %s%s%s", type_name(result->type), dims_text(result->shape),
                  node->term ? format(", reduced over %s", dims_text(node->extents)) : "");
}
