// Matching regular expressions against strings, by tables that are made at compile time.
#pragma once

#include "compiler/regex/automaton.h"
#include "compiler/tensorlib/spans.h"

typedef struct {
    Tensor *table;
    Automaton automaton;
} Matcher;

// One for each pattern. They share a table, since devices limit a kernel's arguments.
Matcher *make_matchers(Texts patterns);
Matcher *make_matcher(Bytes pattern);

// A search for one match after another in a text.
typedef struct {
    Code *code;
    const Matcher *matcher;
    Span text;
    Expr *from;   // where it goes on
    Expr *failed; // a state from which no match ends after `from`
} Search;

Search begin_search(Code *code, const Matcher *matcher, Span text);
void move_search(const Search *search, Expr *from);

// The next leftmost longest match that is not empty. If there is none, it is the empty span at the
// end.
Span find_match(const Search *search);

// Whether each string matches as a whole.
Tensor *full_matches(StringTensor x, Bytes pattern);

// These fail the run unless every string matches as a whole, or is valid UTF-8.
void require_matches(StringTensor x, const char *pattern, const char *message);
void require_utf8(StringTensor x);
