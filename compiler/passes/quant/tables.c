// Tables that are looked up by data, such as embeddings, stay as narrow as the model has them. Each
// reader widens just the rows that it takes.
#include "compiler/passes/quant/narrow_operands.h"

bool is_table_lookup(const Expr *e) {
    if (e->op != OP_LOAD || !e->tensor->is_constant || static_count(e->tensor) < FEWEST_WEIGHTS)
        return false;
    for (int axis = 0; axis < e->tensor->shape.rank; axis++)
        if (e->args[axis]->flags & (HAS_DATA | HAS_SYMBOL))
            return true;
    return false;
}

static Expr *widen_rows(Expr *part, void *context) {
    (void)context;
    Coded coded;
    if (!is_table_lookup(part) || !is_float(part->type) ||
        !find_codes(cast(TYPE_F32, part), &coded) ||
        type_bits(coded.code->type) >= type_bits(part->type))
        return part;
    Expr *value = centred_code(coded, TYPE_F32);
    value = cast(part->type, coded.scale ? mul(value, coded.scale) : value);
    return choose_guarded(coded.inside, value, like(value, 0));
}

// Neighbours along the last axis share a byte, the first in the low bits.
static Tensor *in_pairs(Tensor *table) {
    int last = table->shape.rank - 1;
    Dims shape = dims_with(table->shape, last, ceil_divide(table->shape.at[last], integer(2)));
    Dims i = index_over(shape);
    Expr *nibbles[2];
    for (int half = 0; half < 2; half++) {
        Expr *place = plus(times(i.at[last], 2), half);
        Expr *code = load_if(less(place, table->shape.at[last]), table, dims_with(i, last, place));
        nibbles[half] = binary(OP_AND, cast(TYPE_U8, code), number(TYPE_U8, 15));
    }
    Tensor *pairs =
        map(shape, binary(OP_OR, nibbles[0], binary(OP_SHL, nibbles[1], number(TYPE_U8, 4))));
    make_weight(pairs);
    return pairs;
}

static Expr *read_nibble(Expr *part, void *paired) {
    if (!is_table_lookup(part) || !is_integer(part->type) || type_bits(part->type) > 4)
        return part;
    if (!table_get(paired, part->tensor))
        table_set(paired, part->tensor, in_pairs(part->tensor));
    Dims i = load_index(part);
    Expr *place = i.at[i.rank - 1];
    Expr *byte = load_if(load_guard(part), table_get(paired, part->tensor),
                         dims_with(i, i.rank - 1, divide(place, integer(2))));
    Expr *shift = cast(TYPE_U8, times(modulo(place, integer(2)), 4));
    return cast(part->type, binary(OP_SHR, byte, shift));
}

static bool rewrite_lookups(Node *node, void *context) {
    if (!is_compute(node) || result_of(node)->is_constant)
        return true;
    node->value = rewrite(context, node->value);
    if (node->kind == NODE_REDUCE)
        node->term = rewrite(context, node->term);
    return true;
}

void keep_narrow_tables(Graph *graph) {
    Rewriter steps[] = {{widen_rows, NULL, HAS_LOAD, {0}},
                        {read_nibble, NEW(Table), HAS_LOAD, {0}}};
    for (int i = 0; i < COUNT_OF(steps); i++)
        visit_nodes(graph->body, rewrite_lookups, &steps[i]);
}
