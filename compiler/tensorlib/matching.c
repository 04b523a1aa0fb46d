#include "compiler/tensorlib/matching.h"

Matcher *make_matchers(Texts patterns) {
    Matcher *matchers = NEW_ARRAY(Matcher, patterns.count);
    Integers entries = {0};
    FOR_EACH (pattern, patterns)
        matchers[pattern_index].automaton = add_automaton(&entries, pattern);
    Type type = 2 * entries.count <= UINT16_MAX ? TYPE_U16 : TYPE_I32;
    void *data = allocate((size_t)entries.count, (size_t)type_bytes(type));
    FOR_EACH (entry, entries)
        scalar_write(type, data, entry_index, (Scalar){.whole = entry});
    Tensor *table = literal(type, DIMS(integer(entries.count)), data);
    for (int i = 0; i < patterns.count; i++)
        matchers[i].table = table;
    return matchers;
}

Matcher *make_matcher(Bytes pattern) {
    return make_matchers((Texts){&pattern, 1, 1});
}

static Expr *entry_at(const Matcher *matcher, Expr *place) {
    return cast(TYPE_I64, load(matcher->table, DIMS(place)));
}

static Expr *class_at(const Matcher *matcher, Span text, Expr *position) {
    return entry_at(matcher, plus(byte_at(text, position), matcher->automaton.classes));
}

static Expr *class_or_edge(const Matcher *matcher, Span text, Expr *is_inside, Expr *position) {
    return choose_guarded(is_inside, class_at(matcher, text, position),
                          integer(matcher->automaton.edge));
}

static Expr *first_state(const Matcher *matcher, Span text, Expr *start) {
    Expr *before = matcher->automaton.looks_back
                       ? class_or_edge(matcher, text, less(text.start, start), plus(start, -1))
                       : integer(0);
    return entry_at(matcher, plus(before, matcher->automaton.starts));
}

static Expr *next_state(const Matcher *matcher, Expr *state, Expr *class) {
    return binary(OP_SHR, entry_at(matcher, add(state, class)), integer(1));
}

static Expr *ends_match(const Matcher *matcher, Expr *state, Expr *class) {
    return equal(binary(OP_AND, entry_at(matcher, add(state, class)), integer(1)), integer(1));
}

Search begin_search(Code *code, const Matcher *matcher, Span text) {
    Expr *from = mutable(code, "from", text.start);
    return (Search){code, matcher, text, from, mutable(code, "failed", integer(0))};
}

void move_search(const Search *search, Expr *from) {
    assign(search->code, search->from, from);
    assign(search->code, search->failed, integer(0));
}

// Brings the failed attempt to where the next one begins. If there is none, the one that has just
// ended takes its place, since it finds no match after that.
static void carry_failure(const Search *search, Expr *first, Expr *start) {
    Code *code = search->code;
    Expr *failed = search->failed;
    assign(code, failed, choose(equal(failed, integer(0)), first, failed));
    Expr *at = begin_for(code, "at", start, search->from);
    assign(code, failed,
           next_state(search->matcher, failed, class_at(search->matcher, search->text, at)));
    end(code);
}

// Tries each start in turn. A long stretch that almost matches would be read again from each of its
// bytes, so an attempt that failed runs alongside, and the new one ends when it is in that state.
Span find_match(const Search *search) {
    Code *code = search->code;
    const Matcher *matcher = search->matcher;
    Span text = search->text;
    Expr *zero = integer(0);
    Expr *start = mutable(code, "match_start", search->from);
    Expr *stop = mutable(code, "match_stop", search->from);
    begin_while(code, both(equal(start, stop), less(start, text.stop)));
    Expr *first = let(code, "first_state", first_state(matcher, text, start));
    Expr *state = mutable(code, "state", first);
    Expr *alongside = mutable(code, "alongside", search->failed);
    Expr *at = mutable(code, "at", start);
    begin_while(code, both(differ(state, zero), differ(state, alongside)));
    Expr *class = let(code, "class", class_or_edge(matcher, text, less(at, text.stop), at));
    assign(code, stop, choose(ends_match(matcher, state, class), at, stop));
    assign(code, state, next_state(matcher, state, class));
    assign(code, alongside, next_state(matcher, alongside, class));
    assign(code, at, plus(at, 1));
    end(code);
    assign(code, search->from, maximum(stop, plus(start, 1)));
    begin_when(code, either(differ(search->failed, zero), less(plus(stop, 1), at)));
    carry_failure(search, first, start);
    end(code);
    assign(code, start, choose(equal(start, stop), search->from, start));
    assign(code, stop, search->from);
    end(code);
    return (Span){text.bytes, let(code, "start", start), let(code, "stop", stop)};
}

Tensor *full_matches(StringTensor x, Bytes pattern) {
    const Matcher *matcher = make_matcher(pattern);
    Dims i = index_over(x.spans->shape);
    Program *program = begin_program(x.spans->shape);
    Code *code = &program->code;
    Tensor *matches = program_result(program, TYPE_BOOL, x.spans->shape);
    Span text = read_span(code, x, i);
    Expr *state = mutable(code, "state", first_state(matcher, text, text.start));
    Expr *at = begin_for(code, "at", text.start, text.stop);
    assign(code, state, next_state(matcher, state, class_at(matcher, text, at)));
    end(code);
    store(code, matches, i, ends_match(matcher, state, integer(matcher->automaton.edge)));
    end_program(program);
    return matches;
}

void require_matches(StringTensor x, const char *pattern, const char *message) {
    Dims shape = x.spans->shape;
    require_all(shape, load(full_matches(x, bytes_of(pattern)), reduction_over(shape)), message);
}

void require_utf8(StringTensor x) {
    if (!x.slab->is_utf8)
        require_matches(x, "(?s).*", "a string is not valid UTF-8");
}
