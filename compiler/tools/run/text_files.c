// Strings in the files that editors, spreadsheets and scripts save.
#include "compiler/tools/run/string_data.h"

#include "compiler/support/json.h"
#include "compiler/support/text.h"

#include <inttypes.h>
#include <string.h>
#include <utf8proc.h>

static const char *extension_of(const char *path) {
    const char *dot = strrchr(path_name(path), '.');
    return dot ? lower_case(dot + 1) : "txt";
}

bool is_text_path(const char *path) {
    return holds_text(split("txt csv tsv json", " "), extension_of(path));
}

static Bytes bytes_in(const Text *text) {
    return (Bytes){(const uint8_t *)text_string(text), text->length};
}

static Bytes from_utf16(Bytes file, bool is_big_endian) {
    enum { HIGH = 0xd800, LOW = 0xdc00, PAYLOAD = 0x3ff, FIRST_PAIR = 0x10000 };
    Text text = {0};
    int32_t pending = 0;
    for (size_t at = 2; at + 1 < file.count; at += 2) {
        int32_t code = file.at[at + !is_big_endian] << 8 | file.at[at + is_big_endian];
        if (((code & ~PAYLOAD) == LOW) != (pending != 0))
            fail("it begins as UTF-16, but is not");
        if (pending)
            code = FIRST_PAIR + ((pending & PAYLOAD) << 10) + (code & PAYLOAD);
        pending = (code & ~PAYLOAD) == HIGH ? code : 0;
        uint8_t encoded[4];
        if (!pending)
            text_append(&text, encoded, (size_t)utf8proc_encode_char(code, encoded));
    }
    if (pending || file.count % 2)
        fail("it begins as UTF-16, but is cut short");
    return bytes_in(&text);
}

static const char *as_utf8(Bytes file) {
    if (file.count >= 2 && (!memcmp(file.at, "\xff\xfe", 2) || !memcmp(file.at, "\xfe\xff", 2)))
        file = from_utf16(file, file.at[0] == 0xfe);
    Text copy = {0};
    text_append(&copy, file.at, file.count);
    const char *text = text_string(&copy);
    if (strlen(text) < file.count)
        fail("it holds a zero byte, so it is not text");
    return starts_with(text, "\xef\xbb\xbf") ? text + 3 : text;
}

// `stops` are the characters that end a field. With `has_quotes`, the rules are those of RFC 4180.
static Bytes take_cell(const char **rest, const char *stops, bool has_quotes, int64_t row) {
    Text cell = {0};
    const char *at = *rest;
    if (!has_quotes || *at != '"') {
        *rest = at + strcspn(at, stops);
        return (Bytes){(const uint8_t *)at, (size_t)(*rest - at)};
    }
    while (*at == '"') {
        const char *closing = strchr(at + 1, '"');
        if (!closing)
            fail("in row %" PRId64 ", a quote is not closed", row);
        text_append(&cell, at + 1, (size_t)(closing - at - 1) + (closing[1] == '"'));
        at = closing + 1;
    }
    if (*at && !strchr(stops, *at))
        fail("in row %" PRId64 ", text follows a closing quote: '%.*s'", row,
             (int)MIN(strcspn(at, stops), 40), at);
    *rest = at;
    return bytes_in(&cell);
}

static StringArray read_table(const char *text, const char *separator) {
    const char *stops = format("%s\r\n", separator);
    StringArray table = {0};
    int64_t rows = 0;
    int64_t columns = 1;
    for (; *text; rows++) {
        int64_t cells = 0;
        do {
            text += cells++ > 0;
            PUSH(table.texts, take_cell(&text, stops, *separator, rows + 1));
        } while (*text && *text == *separator);
        if (rows && cells != columns)
            fail("row %" PRId64 " has %" PRId64 " column%s, but the first has %" PRId64, rows + 1,
                 cells, plural(cells), columns);
        columns = cells;
        // An empty line is an empty string, but it cannot be a row of several.
        text += columns > 1 ? strspn(text, "\r\n") : starts_with(text, "\r\n") ? 2 : *text != '\0';
    }
    table.shape = DIMS(integer(rows), integer(columns));
    return table;
}

static void collect_json(const Json *value, int depth, StringArray *strings) {
    if (depth == strings->shape.rank && cJSON_IsString(value)) {
        PUSH(strings->texts, bytes_of(value->valuestring));
        return;
    }
    if (depth == strings->shape.rank || !cJSON_IsArray(value) ||
        cJSON_GetArraySize(value) != strings->shape.at[depth]->lo)
        fail("it must hold only strings, in arrays of one shape");
    FOR_EACH_JSON (item, value)
        collect_json(item, depth + 1, strings);
}

static StringArray read_json_strings(const char *text) {
    // cJSON would end the string there.
    if (strstr(replace_all(text, "\\\\", ""), "\\u0000"))
        unsupported("the character U+0000 is not supported in JSON; use a .pb file");
    const Json *root = parse_json(text, strlen(text));
    StringArray strings = {0};
    for (const Json *level = root; cJSON_IsArray(level); level = json_first(level))
        dims_push(&strings.shape, integer(cJSON_GetArraySize(level)));
    collect_json(root, 0, &strings);
    return strings;
}

// A list fills one axis, whatever the rank, and never rows of several strings: it may be a table
// with another separator. If it cannot, the caller sees it as it is.
static Dims shape_for_list(int64_t count, Dims declared) {
    Dims shape = declared;
    int filled = -1;
    int fixed = 0;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        filled = is_constant(shape.at[axis]) ? filled : axis;
        shape.at[axis] = is_constant(shape.at[axis]) ? shape.at[axis] : integer(1);
        fixed += !is_value(shape.at[axis], 1);
    }
    if (filled >= 0)
        shape.at[filled] = integer(count);
    bool is_one_axis = fixed + (filled >= 0) <= 1;
    return is_one_axis && is_value(element_count(shape), count) ? shape : DIMS(integer(count));
}

StringArray decode_text_file(const char *path, Bytes file, Dims declared) {
    const char *kind = extension_of(path);
    const char *text = as_utf8(file);
    bool is_json = same_text(kind, "json");
    StringArray strings = is_json ? read_json_strings(text)
                                  : read_table(text, same_text(kind, "csv")   ? ","
                                                     : same_text(kind, "tsv") ? "\t"
                                                                              : "");
    bool is_list = is_json ? strings.shape.rank < 2 : is_value(strings.shape.at[1], 1);
    if (is_list)
        strings.shape = shape_for_list(strings.texts.count, declared);
    return strings;
}
