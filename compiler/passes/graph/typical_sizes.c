// The typical size of an open length suits a sentence. A sound is far longer: layers with strides
// would leave nothing of that size, and later ones would be tiled for a single row.
#include "compiler/passes/passes.h"

typedef struct {
    Exprs lengths;
    Table seen;
} Survey;

// Notes the extent of each tensor that has one open axis besides its batch.
static bool note_length(Node *node, void *context) {
    Survey *survey = context;
    FOR_EACH (result, node->results) {
        Expr *length = NULL;
        int count = 0;
        for (int axis = 0; axis < result->shape.rank; axis++) {
            Exprs dims = parts_of(result->shape.at[axis], OP_VARIABLE);
            FOR_EACH (dim, dims) {
                if (dim->variable->typical != 1) {
                    length = result->shape.at[axis];
                    count++;
                }
            }
        }
        if (count == 1 && table_add(&survey->seen, length))
            PUSH(survey->lengths, length);
    }
    return true;
}

static int64_t length_at(Expr *length, Expr *dim, int64_t size) {
    return typical_value(replace(length, dim, integer(size)));
}

void settle_typical_sizes(Graph *graph) {
    enum { FEWEST_FRAMES = 32, LONGEST = 1 << 17 };
    Survey survey = {0};
    visit_nodes(graph->body, note_length, &survey);
    FOR_EACH (length, survey.lengths) {
        Exprs dims = parts_of(length, OP_VARIABLE);
        FOR_EACH (dim, dims) {
            if (!is_variable(dim, VARIABLE_INPUT_DIM) || dim->variable->typical == 1 ||
                length_at(length, dim, LONGEST) < FEWEST_FRAMES)
                continue;
            int64_t size = MAX(typical_value(dim), 1);
            while (length_at(length, dim, size) < FEWEST_FRAMES && size < LONGEST)
                size *= 2;
            if (size > typical_value(dim))
                set_typical_value(dim, size);
        }
    }
}
