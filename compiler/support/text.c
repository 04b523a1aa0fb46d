#include "compiler/support/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// Makes room for `count` more bytes and a terminator.
static char *text_extend(Text *text, size_t count) {
    if (!text->bytes || text->length + count >= text->capacity) {
        text->capacity = MAX(2 * text->capacity, text->length + count + 1);
        char *grown = allocate(text->capacity, 1);
        text->bytes = text->bytes ? memcpy(grown, text->bytes, text->length) : grown;
    }
    text->length += count;
    return text->bytes + text->length - count;
}

void text_append(Text *text, const void *bytes, size_t count) {
    if (count)
        memcpy(text_extend(text, count), bytes, count);
}

void text_vprintf(Text *text, const char *pattern, va_list arguments) {
    va_list copy;
    va_copy(copy, arguments);
    size_t count = (size_t)vsnprintf(NULL, 0, pattern, copy);
    va_end(copy);
    vsnprintf(text_extend(text, count), count + 1, pattern, arguments);
}

void text_printf(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

const char *text_string(const Text *text) {
    return text->bytes ? text->bytes : "";
}

const char *format(const char *format, ...) {
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    return text_string(&text);
}

const char *join(Strings parts, const char *separator) {
    Text text = {0};
    FOR_EACH (part, parts)
        text_printf(&text, "%s%s", part_index ? separator : "", part);
    return text_string(&text);
}

Strings split(const char *text, const char *separators) {
    Strings parts = {0};
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        PUSH(parts, format("%.*s", (int)length, text));
        text += length;
    }
    return parts;
}

bool split_shell_words(const char *text, Strings *words) {
    static const char blanks[] = " \t\n";
    while (*(text += strspn(text, blanks))) {
        Text word = {0};
        char quote = '\0';
        for (; *text && (quote || !strchr(blanks, *text)); text++) {
            if (*text == quote) {
                quote = '\0';
            } else if (!quote && strchr("'\"", *text)) {
                quote = *text;
            } else {
                text += *text == '\\' && text[1] &&
                        (!quote || (quote == '"' && strchr("\"\\$`", text[1])));
                text_append(&word, text, 1);
            }
        }
        if (quote)
            return false;
        PUSH(*words, text_string(&word));
    }
    return true;
}

const char *replace_all(const char *text, const char *old, const char *replacement) {
    Text result = {0};
    for (const char *found; (found = strstr(text, old)); text = found + strlen(old)) {
        text_append(&result, text, (size_t)(found - text));
        text_append(&result, replacement, strlen(replacement));
    }
    text_append(&result, text, strlen(text));
    return text_string(&result);
}

static const char *map_characters(const char *text, int (*convert)(int)) {
    char *result = allocate(strlen(text) + 1, 1);
    for (size_t i = 0; text[i]; i++)
        result[i] = (char)convert((unsigned char)text[i]);
    return result;
}

const char *upper_case(const char *text) {
    return map_characters(text, toupper);
}

const char *lower_case(const char *text) {
    return map_characters(text, tolower);
}

bool same_text(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

bool holds_text(Strings texts, const char *wanted) {
    FOR_EACH (text, texts)
        if (same_text(text, wanted))
            return true;
    return false;
}

bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text);
    return length >= strlen(suffix) && same_text(text + length - strlen(suffix), suffix);
}

const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

const char *format_bytes(int64_t bytes) {
    double size = (double)bytes;
    if (size < 1e3)
        return format("%.0f bytes", size);
    if (size < 1e6)
        return format("%.1f kB", size / 1e3);
    return size < 1e9 ? format("%.1f MB", size / 1e6) : format("%.2f GB", size / 1e9);
}

const char *as_identifier(const char *text) {
    enum { LONGEST = 48 };
    Text name = {0};
    bool gap = false;
    for (; *text && name.length < LONGEST; text++) {
        if (!isalnum((unsigned char)*text)) {
            gap = name.length > 0;
            continue;
        }
        bool leading_digit = !name.length && isdigit((unsigned char)*text);
        text_printf(&name, "%s%c", gap ? "_" : leading_digit ? "n" : "", *text);
        gap = false;
    }
    return name.length ? name.bytes : "unnamed";
}

static int comment_character(int c) {
    // A backslash, or the trigraph for one, would pull the next line into the comment.
    return c < ' ' || c > '~' || c == '\\' || c == '?' ? '_' : c;
}

const char *as_comment(const char *text) {
    return replace_all(replace_all(map_characters(text, comment_character), "*/", "* /"), "/*",
                       "/ *");
}

const char *as_c_string(const void *bytes, size_t count) {
    char *literal = allocate(count + 1, 4);
    char *end = literal;
    *end++ = '"';
    for (size_t i = 0; i < count; i++) {
        unsigned c = ((const uint8_t *)bytes)[i];
        if (c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?') {
            *end++ = (char)c;
            continue;
        }
        *end++ = '\\';
        for (int shift = 6; shift >= 0; shift -= 3)
            *end++ = (char)('0' + (c >> shift & 7));
    }
    *end = '"';
    return literal;
}

const char *quoted(const char *text) {
    return as_c_string(text, strlen(text));
}

static int terminal_character(int c) {
    return (c < ' ' && c != '\n') || c == 127 ? '?' : c;
}

const char *as_shell_word(const char *text) {
    bool is_plain = *text;
    for (const char *c = text; *c; c++)
        is_plain = is_plain && (isalnum((unsigned char)*c) || strchr("/._-+,:@", *c));
    return is_plain ? text : format("'%s'", replace_all(text, "'", "'\\''"));
}

const char *as_terminal_text(const char *text) {
    return map_characters(text, terminal_character);
}
