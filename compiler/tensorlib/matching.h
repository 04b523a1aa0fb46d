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

// The leftmost longest match in `text` that is not empty, from `from` on. If there is none, it is
// the empty span at the end.
Span find_match(Code *code, const Matcher *matcher, Span text, Expr *from);

// Whether each string matches as a whole.
Tensor *full_matches(StringTensor x, Bytes pattern);

// These fail the run unless every string matches as a whole, or is valid UTF-8.
void require_matches(StringTensor x, const char *pattern, const char *message);
void require_utf8(StringTensor x);
