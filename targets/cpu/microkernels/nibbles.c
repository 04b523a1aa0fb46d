// 4-bit weights. A step loads one word of eight for each column, and widens them in turn.
#include "targets/cpu/microkernels/microkernels.h"

static bool serves(const Node *node, const Machine *machine) {
    (void)machine;
    Exprs loads = parts_of(node->factor, OP_LOAD);
    FOR_EACH (part, loads)
        if (part->type == TYPE_U4)
            return true;
    return false;
}

// Each column's word holds its codes for the places of the last axis, the first in the lowest bits.
static Expr *packed_nibbles(const Node *node, const Tile *tile, Expr *code) {
    int last = node->extents.rank - 1;
    Expr *word = NULL;
    for (int i = 0; i < NIBBLES_PER_WORD; i++) {
        Expr *nibble = cast(TYPE_I32, substitute_axis(code, MAX_RANK + last, integer(i)));
        word = i ? binary(OP_OR, word, binary(OP_SHL, nibble, like(nibble, 4 * i))) : nibble;
    }
    Expr *shift = cast(TYPE_I32, times(reduction_over(node->extents).at[last], 4));
    return binary(OP_AND, binary(OP_SHR, pack_panels(node, tile, word, false), shift),
                  like(word, 15));
}

static Expr *pack_part(const Node *node, const Tile *tile, Expr *part) {
    if (part->op == OP_CAST && part->args[0]->type == TYPE_U4 &&
        uses_axis(part, MAX_RANK + node->extents.rank - 1))
        return cast(part->type, packed_nibbles(node, tile, part->args[0]));
    return part->op == OP_LOAD ? pack_panels(node, tile, part, false) : NULL;
}

static Expr *pack(const Node *node, const Tile *tile) {
    return pack_parts(node, tile, node->factor, pack_part);
}

const Microkernel nibbles_microkernel = {.name = "nibbles",
                                         .serves = serves,
                                         .depth_group = NIBBLES_PER_WORD,
                                         .products_per_instruction = 1,
                                         .most_row_vectors =
                                             MOST_VECTORS - 2, // each keeps its word in a register
                                         .has_narrow_weights = true,
                                         .pack = pack,
                                         .widening_cycles = cycles_of_widening,
                                         .reduce = reduce_widening,
                                         .for_one_row = &split_row_microkernel};
