#include "compiler/support/json.h"

#include "compiler/support/files.h"
#include "compiler/support/text.h"

#include <string.h>

static void *allocate_for_json(size_t bytes) {
    return allocate(bytes, 1);
}

static void leave_to_session(void *memory) {
    (void)memory;
}

// Every tree begins with a call of this.
static void use_session(void) {
    cJSON_InitHooks(&(cJSON_Hooks){allocate_for_json, leave_to_session});
}

static Json *parse_named(const char *prefix, const void *bytes, size_t count) {
    use_session();
    Text text = {0};
    text_append(&text, bytes, count);
    const char *end = NULL;
    Json *value = cJSON_ParseWithOpts(text_string(&text), &end, true);
    if (!value || end != text_string(&text) + count)
        fail("%sthis is not JSON, from byte %td on", prefix, end ? end - text_string(&text) : 0);
    return value;
}

Json *parse_json(const void *bytes, size_t count) {
    return parse_named("", bytes, count);
}

Json *read_json(const char *path) {
    Bytes file = read_file(path);
    return parse_named(format("%s: ", path), file.at, file.count);
}

const char *print_json(const Json *value, bool indents) {
    const char *text = indents ? cJSON_Print(value) : cJSON_PrintUnformatted(value);
    if (!text)
        unsupported("the JSON is too large to print");
    return text;
}

Json *new_json_object(void) {
    use_session();
    return cJSON_CreateObject();
}

static Json *put(Json *parent, const char *key, Json *value) {
    ASSERT(key ? cJSON_AddItemToObject(parent, key, value) : cJSON_AddItemToArray(parent, value));
    return value;
}

Json *put_object(Json *parent, const char *key) {
    return put(parent, key, cJSON_CreateObject());
}

Json *put_array(Json *parent, const char *key) {
    return put(parent, key, cJSON_CreateArray());
}

void put_null(Json *parent, const char *key) {
    put(parent, key, cJSON_CreateNull());
}

void put_bool(Json *parent, const char *key, bool value) {
    put(parent, key, cJSON_CreateBool(value));
}

void put_number(Json *parent, const char *key, double value) {
    put(parent, key, cJSON_CreateNumber(value));
}

// The bytes of the character that `text` begins with; 0 if it is not well-formed UTF-8.
static size_t character_bytes(const unsigned char *text) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*text < 0x80)
        return 1;
    size_t count = *text < 0xc0 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : *text < 0xf8 ? 4 : 0;
    uint32_t code = *text & 0x7fU >> count;
    for (size_t i = 1; i < count; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool is_surrogate = code >= 0xd800 && code < 0xe000;
    return code >= least[count] && code <= 0x10ffff && !is_surrogate ? count : 0;
}

static const char *as_utf8(const char *text) {
    static const char replacement[] = "\xef\xbf\xbd";
    Text valid = {0};
    while (*text) {
        size_t count = character_bytes((const unsigned char *)text);
        text_append(&valid, count ? text : replacement, count ? count : strlen(replacement));
        text += MAX(count, 1);
    }
    return text_string(&valid);
}

void put_text(Json *parent, const char *key, const char *text) {
    put(parent, key, text ? cJSON_CreateString(as_utf8(text)) : cJSON_CreateNull());
}

void put_texts(Json *parent, const char *key, Strings texts) {
    Json *array = put_array(parent, key);
    FOR_EACH (text, texts)
        put_text(array, NULL, text);
}

void put_integer(Json *parent, const char *key, int64_t value) {
    put(parent, key, cJSON_CreateRaw(format("%lld", (long long)value)));
}

void put_bytes(Json *parent, const char *key, const void *bytes, size_t count) {
    const char *text = memcpy(allocate(count + 1, 1), bytes, count);
    Text raw = {0};
    for (const char *part = text; part <= text + count; part += strlen(part) + 1) {
        const char *in_quotes = print_json(cJSON_CreateString(as_utf8(part)), false);
        text_printf(&raw, "%s", part == text ? "\"" : "\\u0000");
        text_append(&raw, in_quotes + 1, strlen(in_quotes) - 2);
    }
    put(parent, key, cJSON_CreateRaw(format("%s\"", text_string(&raw))));
}

Json *json_first(const Json *array) {
    return cJSON_IsArray(array) ? array->child : NULL;
}

Json *member(const Json *object, const char *key) {
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

const char *member_text(const Json *object, const char *key) {
    return cJSON_GetStringValue(member(object, key));
}

double member_number(const Json *object, const char *key) {
    const Json *value = member(object, key);
    return cJSON_IsNumber(value) ? value->valuedouble : 0;
}
