// Building strings, and making a model's own text safe for the place where it will stand.
#pragma once

#include "compiler/support/list.h"

#include <stdarg.h>

// A zeroed Text is empty.
typedef struct {
    char *bytes;
    size_t length, capacity;
} Text;

void text_append(Text *text, const void *bytes, size_t count);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_vprintf(Text *text, const char *pattern, va_list arguments);
const char *text_string(const Text *text);

const char *format(const char *format, ...) PRINTF_LIKE(1);
const char *join(Strings parts, const char *separator);
// The parts of `text` between any of the `separators`, without the empty ones.
Strings split(const char *text, const char *separators);
// Adds the words of `text`, with a POSIX shell's quotes and backslashes but none of its expansions.
// Returns false if a quote is not closed.
bool split_shell_words(const char *text, Strings *words);
const char *replace_all(const char *text, const char *old, const char *replacement);
const char *upper_case(const char *text);
const char *lower_case(const char *text);
bool same_text(const char *a, const char *b);
bool holds_text(Strings texts, const char *wanted);
bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);

// The "s" that a noun takes after this number, if any.
const char *plural(int64_t count);

// "12.3 MB", in powers of 1000.
const char *format_bytes(int64_t bytes);

// Letters, digits and single underscores, starting with a letter. It may still be a keyword.
const char *as_identifier(const char *text);

// Printable ASCII that can neither end nor continue a C comment of either kind.
const char *as_comment(const char *text);

// A C string literal, with its quotes.
const char *as_c_string(const void *bytes, size_t count);
const char *quoted(const char *text);

// One word for a POSIX shell, in quotes if it needs them.
const char *as_shell_word(const char *text);

// The text without the control characters that a terminal would obey.
const char *as_terminal_text(const char *text);
