// Operators that cut each string into tokens, along a new last axis. A token is a span of the same
// bytes. The text is read twice: to count the tokens, which gives that axis, and to store them.
#include "compiler/onnx/ops/common.h"
#include "compiler/tensorlib/matching.h"

typedef struct Cutter {
    void (*cut)(struct Cutter *it, Span text); // calls `add_token` for each
    const Matcher *matchers;
    int matcher_count;
    int64_t shortest; // in characters; shorter tokens are dropped
    int64_t most;     // the last of so many tokens takes in all later ones

    // Of the pass that is being built. The first has no tokens.
    Code *code;
    Tensor *tokens;
    Dims row;
    Expr *count, *last_start;
    bool has_marks;
} Cutter;

static void add_token(Cutter *it, Span token) {
    Code *code = it->code;
    begin_when(code, it->most ? less(it->count, integer(it->most)) : boolean(true));
    assign(code, it->last_start, token.start);
    assign(code, it->count, plus(it->count, 1));
    end(code);
    if (it->tokens)
        store(code, it->tokens, dims_join(it->row, DIMS(plus(it->count, it->has_marks - 1))),
              encode_span(it->last_start, sub(token.stop, it->last_start)));
}

static Expr *is_long_enough(const Cutter *it, Span token) {
    if (it->shortest <= 1)
        return at_most(integer(it->shortest), sub(token.stop, token.start));
    Code *code = it->code;
    Expr *characters = mutable(code, "characters", integer(0));
    Expr *byte = byte_at(token, begin_for(code, "at", token.start, token.stop));
    Expr *begins_one = differ(binary(OP_AND, byte, integer(0xc0)), integer(0x80));
    assign(code, characters, add(characters, cast(TYPE_I64, begins_one)));
    end(code);
    return at_most(integer(it->shortest), characters);
}

static void take_matches(Cutter *it, Span text) {
    Code *code = it->code;
    Search search = begin_search(code, it->matchers, text);
    begin_while(code, less(search.from, text.stop));
    Span match = find_match(&search);
    begin_if(code, is_long_enough(it, match));
    add_token(it, match);
    begin_else(code);
    move_search(&search, plus(match.start, 1));
    end(code);
    end(code);
}

// Each separator cuts the pieces that the one before it has left.
static void cut_at_separators(Cutter *it, Span text, int level) {
    if (level == it->matcher_count) {
        add_token(it, text);
        return;
    }
    Code *code = it->code;
    Search search = begin_search(code, &it->matchers[level], text);
    Expr *goes_on = mutable(code, "goes_on", less(text.start, text.stop));
    begin_while(code, goes_on);
    Expr *start = let(code, "start", search.from);
    Span match = find_match(&search);
    Span piece = {text.bytes, start, match.start};
    assign(code, goes_on, less(match.start, match.stop));
    begin_when(code, is_long_enough(it, piece));
    cut_at_separators(it, piece, level + 1);
    end(code);
    end(code);
}

static void take_pieces(Cutter *it, Span text) {
    cut_at_separators(it, text, 0);
}

static void cut_row(Cutter *it, Program *program, StringTensor x) {
    it->code = &program->code;
    it->row = index_over(x.spans->shape);
    it->count = mutable(it->code, "count", integer(0));
    it->last_start = mutable(it->code, "last_start", integer(0));
    it->cut(it, read_span(it->code, x, it->row));
}

static Tensor *count_tokens(Cutter it, StringTensor x) {
    Program *program = begin_program(x.spans->shape);
    Tensor *counts = program_result(program, TYPE_I64, x.spans->shape);
    cut_row(&it, program, x);
    store(it.code, counts, it.row, it.count);
    end_program(program);
    return counts;
}

// `marks` is NULL, or the spans that stand before and after each string's tokens.
static Tensor *store_tokens(Cutter it, StringTensor x, Tensor *counts, Expr *padding,
                            Expr *const *marks) {
    Dims rows = x.spans->shape;
    Tensor *most = reduce(OP_MAX, NO_DIMS, rows, load(counts, reduction_over(rows)));
    Expr *width = maximum(on_host(element(most)), integer(0));
    width = as_extent(marks ? add(width, times(minimum(width, integer(1)), 2)) : width, NULL);
    Tensor *blank = map(dims_join(rows, DIMS(width)), padding);

    Program *program = begin_program(rows);
    it.tokens = program_result_from(program, blank);
    it.has_marks = marks;
    cut_row(&it, program, x);
    begin_when(it.code, less(integer(0), width));
    for (int i = 0; marks && i < 2; i++)
        store(it.code, it.tokens, dims_join(it.row, DIMS(i ? plus(it.count, 1) : integer(0))),
              marks[i]);
    end(it.code);
    end_program(program);
    return it.tokens;
}

static Tensor *build_string_split(Call *call) {
    static const char blanks[] = "[\\t-\\r\\x1c-\\x20\\x85\\pZ]+";
    StringTensor x = string_input(call, 0);
    Bytes delimiter = text_attribute(call, "delimiter", "");
    int64_t splits = int_attribute(call, "maxsplit", -1);
    Cutter cutter = {.cut = take_pieces,
                     .matchers =
                         make_matcher(delimiter.count ? quote_regex(delimiter) : bytes_of(blanks)),
                     .matcher_count = 1,
                     .shortest = !delimiter.count,
                     .most = splits >= 0 && splits < MAX_EXTENT ? splits + 1 : 0};
    Tensor *counts = count_tokens(cutter, x);
    set_output(call, 1, counts);
    x.spans = store_tokens(cutter, x, counts, integer(0), NULL);
    return give_strings(call, x);
}

static Cutter tokenizer_rules(const Call *call) {
    enum { MOST_SEPARATORS = 60 }; // each nests the loops deeper
    Cutter cutter = {.cut = take_matches, .shortest = required_int(call, "mincharnum")};
    Texts separators = texts_attribute(call, "separators");
    Bytes token = text_attribute(call, "tokenexp", "");
    if (cutter.shortest < 1 || cutter.shortest > MAX_EXTENT)
        fail("'mincharnum' must be from 1 to %d", MAX_EXTENT);
    if (!separators.count && !token.count)
        fail("either 'separators' or 'tokenexp' must be given");
    bool takes_characters = separators.count ? separators.count == 1 && !separators.at[0].count
                                             : token.count == 1 && *token.at == '.';
    if (takes_characters && cutter.shortest > 1)
        fail("'mincharnum' must be 1 where each character is a token");
    if (takes_characters || !separators.count) {
        cutter.matchers = make_matcher(takes_characters ? bytes_of("(?s).") : token);
        return cutter;
    }
    if (separators.count > MOST_SEPARATORS)
        unsupported("over %d separators are not supported; join them with |", MOST_SEPARATORS);
    cutter.cut = take_pieces;
    cutter.matchers = make_matchers(separators);
    cutter.matcher_count = separators.count;
    FOR_EACH (separator, separators)
        if (cutter.matchers[separator_index].automaton.matches_empty)
            unsupported("the separator '%.*s' is not supported: it can match the empty string",
                        (int)separator.count, (const char *)separator.at);
    return cutter;
}

static Tensor *build_tokenizer(Call *call) {
    Cutter cutter = tokenizer_rules(call);
    StringTensor x = string_input(call, 0);
    if (x.spans->shape.rank < 1 || x.spans->shape.rank > 2)
        fail("the input has shape %s, but needs 1 or 2 axes", dims_text(x.spans->shape));
    require_utf8(x);
    required_attribute(call, "pad_value");
    Bytes texts[] = {text_attribute(call, "pad_value", ""), bytes_of("\2"), bytes_of("\3")};
    StringTensor joined[] = {x, string_literal((Texts){texts, 3, 3}, DIMS(integer(3)))};
    share_slab(joined, 2);
    Expr *added[3];
    for (int i = 0; i < 3; i++)
        added[i] = load(joined[1].spans, DIMS(integer(i)));
    // The input comes first in the joined slab, so its spans hold there too.
    joined[0].spans = store_tokens(cutter, x, count_tokens(cutter, x), added[0],
                                   required_int(call, "mark") ? added + 1 : NULL);
    return give_strings(call, joined[0]);
}

const Operator token_operators[] = {
    {"StringSplit", build_string_split},
    {"com.microsoft.Tokenizer", build_tokenizer,
     .note = "no Unicode scripts, and no separator that can be empty"},
    {0},
};
