// A dense block joins an ever longer list of tensors, and would copy each of them for each later
// layer. So a concat that starts with all the parts of an earlier one copies that result instead.
#include "compiler/passes/passes.h"

// A concat, with the pieces that it had at first.
typedef struct {
    const Node *node;
    Tensors pieces;
} Joined;

static bool starts_with(const Node *node, const Joined *earlier) {
    if (earlier->node->region != node->region || earlier->pieces.count > node->operands.count)
        return false;
    FOR_EACH (piece, earlier->pieces) {
        const Tensor *own = node->operands.at[piece_index];
        if (!source_of_copy(own) || source_of_copy(own) != source_of_copy(piece) ||
            !dims_equal(own->origin, piece->origin))
            return false;
    }
    return true;
}

// `latest` has the last concat that starts with each tensor.
static bool extend_earlier(Node *node, void *latest) {
    if (node->kind != NODE_CONCAT || result_of(node)->storage != STORAGE_WORKSPACE ||
        result_of(node)->is_constant || node->operands.count < 2 ||
        !source_of_copy(node->operands.at[0]))
        return true;
    Tensors pieces = node->operands;
    const Joined *earlier = table_get(latest, source_of_copy(pieces.at[0]));
    if (earlier && starts_with(node, earlier)) {
        Tensor *start = result_of(earlier->node);
        node->operands = (Tensors){0};
        add_piece(node, result_of(node), pieces.at[0]->origin,
                  map(start->shape, load(start, index_over(start->shape))));
        for (int i = earlier->pieces.count; i < pieces.count; i++)
            PUSH(node->operands, pieces.at[i]);
    }
    Joined *joined = NEW(Joined);
    *joined = (Joined){node, pieces};
    table_set(latest, source_of_copy(pieces.at[0]), joined);
    return true;
}

void extend_concats(Graph *graph) {
    visit_nodes(graph->body, extend_earlier, &(Table){0});
    prune(graph);
}
