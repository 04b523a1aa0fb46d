// A regular expression as a deterministic automaton over bytes, in a table of numbers.
#pragma once

#include "compiler/regex/syntax.h"

// Bytes that the pattern does not tell apart form a class, and the text's edge is one more. A state
// is the place of its row in the table, which has an entry for each class: twice the next state,
// plus one if a match ends before that byte. No match can follow state 0, and the edge leads there.
typedef struct {
    int64_t classes; // the place of the 256 bytes' classes
    int64_t starts;  // the place of the first states, by the class before the match
    int64_t edge;    // its class
    bool looks_back; // the first states differ
    bool matches_empty;
} Automaton;

// Adds to `table`, which several automata may share.
Automaton add_automaton(Integers *table, Bytes pattern);
