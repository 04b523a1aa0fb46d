#include "compiler/onnx/ops/microsoft/placement.h"

#include "compiler/onnx/ops/nn/heads.h"

static Tensor *row_input(const Call *call, int position, Dims rows) {
    return cast_tensor(TYPE_I64, reshape(input(call, position), rows));
}

static Expr *in_each_row(Tensor *values) {
    return load(values, reduction_over(values->shape));
}

// A cache that the context keeps has no room to spare, and rows of one length. That is what lets it
// be appended to in place.
static void append_tokens(Placement *it, Expr *tokens) {
    Dims rows = it->counts->shape;
    Expr *count = in_each_row(it->counts);
    it->appends = true;
    it->places = add(it->past, it->fresh);
    it->starts = map(rows, sub(it->places, tokens));
    require(equal(it->total, it->places),
            "the total length must be that of the past and the new tokens");
    require_all(
        rows, either(both(it->is_prompt, within(count, plus(tokens, 1))), equal(count, it->places)),
        "after the prompt, all rows of a cache must have its whole length");
}

// A prompt starts every row afresh, unless the rows say how many of their tokens are new.
static void find_starts(const Call *call, Placement *it, Expr *tokens) {
    Dims rows = it->counts->shape;
    Expr *added = choose(it->is_prompt, element(it->counts), tokens);
    if (optional_input(call, QUERY_LENGTHS))
        added = element(row_input(call, QUERY_LENGTHS, rows));
    it->starts = map(rows, sub(element(it->counts), added));
    Expr *count = in_each_row(it->counts);
    Expr *start = in_each_row(it->starts);
    require_all(rows,
                both(both(within(count, plus(it->total, 1)), at_most(integer(0), start)),
                     within(sub(count, start), plus(tokens, 1))),
                "a row's length does not fit the new tokens and the total length");
}

// How many of `count` tokens an evicting cache has dropped. When it is full, it drops all that lie
// before the window at once.
static Expr *dropped_of(const Call *call, const Placement *it, Expr *count) {
    Expr *step =
        maximum(plus(sub(it->past, size_attribute(call, "local_window_size")), 1), integer(1));
    return mul(ceil_divide(maximum(sub(count, it->past), integer(0)), step), step);
}

static void place_in_window(const Call *call, Placement *it) {
    Expr *window = size_attribute(call, "local_window_size");
    require(at_most(window, it->past), "an evicting cache needs room for its window of %s tokens",
            expr_text(window));
    it->dropped = map(it->starts->shape, dropped_of(call, it, element(it->starts)));
    it->places = add(it->past, it->fresh);
}

Placement place_tokens(const Call *call, const Tensor *query, const Tensor *key) {
    Dims rows = DIMS(query->shape.at[BATCH]);
    Expr *tokens = query->shape.at[TOKENS];
    Tensor *past = optional_input(call, PAST_KEY) ? input_of_rank(call, PAST_KEY, 4, 4) : NULL;
    Placement it = {.counts = map(rows, plus(element(row_input(call, LAST_POSITIONS, rows)), 1)),
                    .past = past ? past->shape.at[TOKENS] : integer(0),
                    .fresh = key->shape.at[TOKENS],
                    .total = on_host(cast(TYPE_I64, scalar_input(call, TOTAL_LENGTH, NULL)))};
    // A layer that shares another's cache brings no keys of its own.
    require(either(equal(it.fresh, tokens), both(boolean(past), equal(it.fresh, integer(0)))),
            "there must be a key for each of the %s queries, or else a past and no keys",
            expr_text(tokens));
    require(at_most(tokens, it.total), "the total length must cover the new tokens");
    it.is_prompt = equal(it.total, tokens);
    bool evicts = flag_attribute(call, "sliding_window_cache", false);
    bool is_kept = call->scope->model->keeps_state && !is_constant(it.past);
    if (!past || (is_kept && !optional_input(call, QUERY_LENGTHS))) {
        append_tokens(&it, tokens);
        return it;
    }
    find_starts(call, &it, tokens);
    if (evicts) {
        place_in_window(call, &it);
        return it;
    }
    Expr *most = add(it.past, it.fresh);
    require(at_most(it.total, most), "the total length exceeds the past and the new tokens");
    it.places = maximum(as_extent(it.total, most), it.past);
    return it;
}

Tensor *placed(const Call *call, const Placement *placement, int position, Tensor *recent) {
    if (placement->appends)
        return after_past(call, position, recent);
    Tensor *past = input_of_rank(call, position, 4, 4);
    expect_shape(past, dims_with(recent->shape, TOKENS, placement->past), "past keys or values");
    if (past->type != recent->type)
        fail("the past must hold %s, not %s", type_name(recent->type), type_name(past->type));
    Dims shape = dims_with(recent->shape, TOKENS, placement->places);
    Dims i = index_over(shape);
    Dims row = DIMS(i.at[BATCH]);
    Expr *at = placement->dropped ? add(i.at[TOKENS], load(placement->dropped, row)) : i.at[TOKENS];
    Expr *token = sub(at, load(placement->starts, row));
    Expr *is_counted = less(at, load(placement->counts, row));
    Expr *is_old = choose(equal(placement->fresh, integer(0)), is_counted, less(token, integer(0)));
    is_old = both(is_old, less(i.at[TOKENS], placement->past));
    // A prompt's padding is stored along with it.
    Expr *is_new = within(token, recent->shape.at[TOKENS]);
    if (optional_input(call, QUERY_LENGTHS))
        is_new = both(is_new, is_counted);
    return map(shape, choose(is_old, load_if(is_old, past, i),
                             load_if(is_new, recent, dims_with(i, TOKENS, token))));
}

Tensor *retained(const Call *call, const Placement *placement, Tensor *all) {
    if (!placement->dropped)
        return all;
    Dims rows = placement->counts->shape;
    Tensor *evicted = map(rows, sub(dropped_of(call, placement, element(placement->counts)),
                                    element(placement->dropped)));
    Dims shape = dims_with(all->shape, TOKENS, placement->past);
    Dims i = index_over(shape);
    Expr *place = add(i.at[TOKENS], load(evicted, DIMS(i.at[BATCH])));
    return map(shape, load_if(within(place, placement->places), all, dims_with(i, TOKENS, place)));
}
