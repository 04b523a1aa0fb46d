// JSON, by cJSON, in the session's memory: nothing needs `cJSON_Delete`.
#pragma once

#include "compiler/support/list.h"

#include <cJSON.h>

typedef cJSON Json;

#define FOR_EACH_JSON(item, array)                                                                 \
    for (Json *item = json_first(array); (item) != NULL; (item) = (item)->next)

Json *json_first(const Json *array); // NULL if it is empty, or NULL itself

// Fails, with the path, unless the file is one JSON value.
Json *read_json(const char *path);
Json *parse_json(const void *bytes, size_t count);
const char *print_json(const Json *value, bool indents);

Json *new_json_object(void);

// These add a member to an object, or with a NULL key an element to an array.
Json *put_object(Json *parent, const char *key);
Json *put_array(Json *parent, const char *key);
void put_null(Json *parent, const char *key);
void put_bool(Json *parent, const char *key, bool value);
void put_number(Json *parent, const char *key, double value);

// NULL gives null. Bytes that are not UTF-8 become the replacement character.
void put_text(Json *parent, const char *key, const char *text);
void put_texts(Json *parent, const char *key, Strings texts);

// For what cJSON cannot hold: every digit of an integer, and text with zero bytes in it. These
// members can be printed, but not read back.
void put_integer(Json *parent, const char *key, int64_t value);
void put_bytes(Json *parent, const char *key, const void *bytes, size_t count);

// A member that is absent or of another type gives NULL, or zero.
Json *member(const Json *object, const char *key);
const char *member_text(const Json *object, const char *key);
double member_number(const Json *object, const char *key);
