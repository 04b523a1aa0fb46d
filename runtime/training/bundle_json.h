// Just enough of JSON to find things in a safetensors header. A value is a pointer to its first
// character, in text that ends with a zero; NULL is a value that is absent.
#ifndef BUNDLE_JSON_H
#define BUNDLE_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline const char *skip_blanks(const char *at) {
    return at + strspn(at, " \t\r\n");
}

static inline const char *skip_string(const char *at) {
    for (at++; *at && *at != '"'; at++)
        at += *at == '\\' && at[1];
    return at + (*at == '"');
}

// Returns the comma or the bracket after the value.
static inline const char *skip_value(const char *at) {
    for (int depth = 0; *at && (depth || !strchr(",]}", *at));) {
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        at = *at == '"' ? skip_string(at) : at + 1;
    }
    return at;
}

// Whether a string is the prefix and the text.
static inline bool spells(const char *at, const char *prefix, const char *text) {
    if (!at || *at++ != '"' || strncmp(at, prefix, strlen(prefix)) != 0)
        return false;
    for (at += strlen(prefix); *text; text++) {
        char escaped[8] = {*text};
        if ((unsigned char)*text < ' ')
            snprintf(escaped, sizeof escaped, "\\u%04x", (unsigned)*text);
        else if (*text == '"' || *text == '\\')
            snprintf(escaped, sizeof escaped, "\\%c", *text);
        if (strncmp(at, escaped, strlen(escaped)) != 0)
            return false;
        at += strlen(escaped);
    }
    return *at == '"';
}

// Steps from an object's brace, or from the end of one member, to the next key. NULL at the end.
static inline const char *next_key(const char *at) {
    at = at && (*at == '{' || *at == ',') ? skip_blanks(at + 1) : "";
    return *at == '"' && *skip_blanks(skip_string(at)) == ':' ? at : NULL;
}

static inline const char *value_of(const char *key) {
    return skip_blanks(skip_blanks(skip_string(key)) + 1);
}

static inline const char *find_member(const char *object, const char *prefix, const char *name) {
    for (const char *key = next_key(object); key; key = next_key(skip_value(value_of(key))))
        if (spells(key, prefix, name))
            return value_of(key);
    return NULL;
}

// Returns how many there are, or -1.
static inline int read_numbers(const char *at, int64_t *numbers, int most) {
    int count = 0;
    if (!at || *at != '[')
        return -1;
    for (at = skip_blanks(at + 1); *at != ']'; at = skip_blanks(at + (*at == ','))) {
        char *rest;
        const int64_t number = strtoll(at, &rest, 10);
        if (rest == at || count == most)
            return -1;
        numbers[count++] = number;
        at = skip_blanks(rest);
    }
    return count;
}

#endif
