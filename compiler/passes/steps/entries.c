// The order of keys, as an order of integers.
#include "compiler/passes/steps/entries.h"

#define PLACES ((int64_t)1 << 32) // that a packed entry tells apart

static bool has_short_keys(const Expr *key) {
    return type_bits(key->type) <= 32;
}

Order order_of(SortNode sort) {
    Expr *items = sort.extents.at[0];
    if (!is_value(sort.extents.at[1], 1))
        return (Order){sort, ENTRY_INDIRECT};
    if (!has_short_keys(sort.key) || (is_constant(items) && items->lo > PLACES))
        return (Order){sort, ENTRY_WIDE};
    require(at_most(items, integer(PLACES)),
            "more than 2^32 items of an open size cannot be sorted");
    return (Order){sort, ENTRY_PACKED};
}

Order order_in(Order order, Program *program, int row_rank) {
    order.code = &program->code;
    order.row = dims_slice(index_over(program->node->program.extents), 0, row_rank);
    return order;
}

Expr *key_of_item(const Order *order, Expr *item, Expr *column) {
    return substitute(order->sort.key, &(AxisValues){{[MAX_RANK] = item, column}});
}

// Both zeros are equal, and every NaN is the largest. The bits are compared, since some devices
// would flush subnormal numbers.
static Expr *rank_of_float(Expr *x) {
    x = cast(type_carrier(x->type), x);
    Type type = x->type == TYPE_F64 ? TYPE_I64 : TYPE_I32;
    Expr *bits = bitcast(type, x);
    Expr *size = binary(OP_AND, bits, highest(type));
    Expr *sign = binary(OP_SHR, bits, like(bits, type_bits(type) - 1));
    return choose(less(bitcast(type, highest(x->type)), size), highest(type),
                  sub(binary(OP_XOR, size, sign), sign));
}

// A signed integer that rises along the order. It has 32 bits if the key has no more.
static Expr *rank_of(const Order *order, Expr *item, Expr *column) {
    Expr *key = key_of_item(order, item, column);
    Type type = has_short_keys(order->sort.key) ? TYPE_I32 : TYPE_I64;
    Expr *rank = is_float(key->type) ? rank_of_float(key) : cast(type, key);
    if (key->type == TYPE_U32 || key->type == TYPE_U64)
        rank = binary(OP_XOR, rank, lowest(type));
    return cast(TYPE_I64, order->sort.descending ? unary(OP_NOT, rank) : rank);
}

Entry entry_of_item(const Order *order, Expr *item) {
    if (order->form == ENTRY_INDIRECT)
        return (Entry){item};
    Expr *rank = rank_of(order, item, integer(0));
    return order->form == ENTRY_WIDE ? (Entry){rank, item}
                                     : (Entry){add(times(rank, PLACES), item)};
}

Expr *position_of(const Order *order, Entry entry) {
    if (order->form == ENTRY_PACKED)
        return binary(OP_AND, entry.word, integer(PLACES - 1));
    return entry.place ? entry.place : entry.word;
}

Expr *ranked_key(const Order *order, Entry entry) {
    ASSERT(order->form != ENTRY_INDIRECT);
    return order->form == ENTRY_PACKED ? binary(OP_SHR, entry.word, integer(32)) : entry.word;
}

Entry let_entry(const Order *order, const char *name, Entry entry) {
    entry.word = let(order->code, name, entry.word);
    entry.place = entry.place ? let(order->code, "place", entry.place) : NULL;
    return entry;
}

// The first column in which the keys differ decides.
static Expr *precedes_by_columns(const Order *order, Expr *a, Expr *b) {
    Code *code = order->code;
    Expr *width = order->sort.extents.at[1];
    Expr *is_first = mutable(code, "is_first", less(a, b));
    Expr *column = mutable(code, "column", integer(0));
    begin_while(code, less(column, width));
    Expr *x = let(code, "key", rank_of(order, a, column));
    Expr *y = let(code, "key", rank_of(order, b, column));
    assign(code, is_first, choose(equal(x, y), is_first, less(x, y)));
    assign(code, column, choose(equal(x, y), plus(column, 1), width));
    end(code);
    return is_first;
}

Expr *precedes(const Order *order, Entry a, Entry b) {
    if (order->form == ENTRY_INDIRECT)
        return precedes_by_columns(order, a.word, b.word);
    if (order->form == ENTRY_PACKED)
        return less(a.word, b.word);
    // As integers, since C's && and || would become branches that no processor can predict.
    Expr *wins_tie = binary(OP_AND, cast(TYPE_I64, equal(a.word, b.word)),
                            cast(TYPE_I64, less(a.place, b.place)));
    return cast(TYPE_BOOL, binary(OP_OR, cast(TYPE_I64, less(a.word, b.word)), wins_tie));
}

Entries new_entries(const Order *order, Program *program, Dims shape) {
    Entries entries = {program_result(program, TYPE_I64, shape)};
    entries.places = order->form == ENTRY_WIDE ? program_result(program, TYPE_I64, shape) : NULL;
    return entries;
}

Entry entry_at(const Order *order, Entries entries, Expr *slot) {
    Dims at = dims_join(order->row, DIMS(slot));
    return (Entry){load(entries.words, at), entries.places ? load(entries.places, at) : NULL};
}

void store_entry(const Order *order, Entries entries, Expr *slot, Entry entry) {
    Entry place = entry_at(order, entries, slot);
    assign(order->code, place.word, entry.word);
    if (entries.places)
        assign(order->code, place.place, entry.place);
}
