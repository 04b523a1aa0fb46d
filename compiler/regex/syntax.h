// Regular expressions in RE2's syntax, as trees. Only what a pattern matches is kept, and not how:
// groups capture nothing, and a repetition is neither greedy nor lazy.
#pragma once

#include "compiler/regex/unicode.h"
#include "compiler/support/files.h"

// What lies on one side of a position in the text.
typedef enum { SIDE_EDGE, SIDE_NEWLINE, SIDE_WORD, SIDE_OTHER, SIDES } Side;

Side side_of_byte(int byte);

typedef enum {
    REGEX_CHARACTER,
    REGEX_POSITION,
    REGEX_SEQUENCE,
    REGEX_CHOICE,
    REGEX_REPEAT
} RegexKind;

enum { NO_LIMIT = -1 };

typedef struct Regex {
    RegexKind kind;
    CharSet characters;
    unsigned positions; // bit `before * SIDES + after` is set where it matches
    LIST(const struct Regex *) parts;
    int least, most; // repeats of the one part
} Regex;

// Fails, with the cause, on a pattern that RE2 refuses or dnnc lacks.
const Regex *parse_regex(Bytes pattern);

// A pattern that matches just this text.
Bytes quote_regex(Bytes text);
