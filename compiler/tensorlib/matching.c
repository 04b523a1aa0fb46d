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

// Tries each start in turn. A long stretch that almost matches would be read again from each of its
// bytes, so an attempt that failed runs alongside, and the new one ends when it is in that state.
Span find_match(Code *code, const Matcher *matcher, Span text, Expr *from) {
    Expr *zero = integer(0);
    Expr *start = mutable(code, "match_start", from);
    Expr *stop = mutable(code, "match_stop", from);
    Expr *failed = mutable(code, "failed", zero);
    begin_while(code, both(equal(start, stop), less(start, text.stop)));
    Expr *first = let(code, "first_state", first_state(matcher, text, start));
    Expr *state = mutable(code, "state", first);
    Expr *alongside = mutable(code, "alongside", failed);
    Expr *at = mutable(code, "at", start);
    begin_while(code, both(differ(state, zero), differ(state, alongside)));
    Expr *class = let(code, "class", class_or_edge(matcher, text, less(at, text.stop), at));
    assign(code, stop, choose(ends_match(matcher, state, class), at, stop));
    assign(code, state, next_state(matcher, state, class));
    assign(code, alongside, next_state(matcher, alongside, class));
    assign(code, at, plus(at, 1));
    end(code);
    begin_when(code, equal(start, stop));
    assign(code, failed,
           next_state(matcher, choose(equal(failed, zero), first, failed),
                      class_at(matcher, text, start)));
    assign(code, start, plus(start, 1));
    assign(code, stop, start);
    end(code);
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
