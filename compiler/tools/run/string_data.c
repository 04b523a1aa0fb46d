#include "compiler/tools/run/string_data.h"

#include "compiler/support/text.h"

#include <string.h>
#include <utf8proc.h>

void fill_string_ports(StringArray strings, Tensor **tensors) {
    int64_t *ends = NEW_ARRAY(int64_t, strings.texts.count + 1);
    Text bytes = {0};
    FOR_EACH (text, strings.texts) {
        text_append(&bytes, text.at, text.count);
        ends[text_index] = (int64_t)bytes.length;
    }
    tensors[0] = literal(TYPE_U8, DIMS(integer((int64_t)bytes.length)), text_string(&bytes));
    tensors[1] = literal(TYPE_I64, strings.shape, ends);
}

StringArray strings_in_ports(Tensor *const *tensors) {
    StringArray strings = {.shape = tensors[1]->shape};
    int64_t start = 0;
    for (int64_t i = 0; i < static_count(tensors[1]); i++) {
        int64_t stop = scalar_read(TYPE_I64, tensors[1]->data, i).whole;
        PUSH(strings.texts,
             (Bytes){(const uint8_t *)tensors[0]->data + start, (size_t)(stop - start)});
        start = stop;
    }
    return strings;
}

// In quotes, with escapes for control characters and for bytes that are not UTF-8.
static const char *shown(Bytes text) {
    enum { LONGEST = 120 };
    Text out = {0};
    size_t at = 0;
    while (at < text.count && out.length < LONGEST) {
        int32_t code;
        utf8proc_ssize_t length =
            utf8proc_iterate(text.at + at, (utf8proc_ssize_t)(text.count - at), &code);
        bool is_plain = length > 0 && utf8proc_category(code) != UTF8PROC_CATEGORY_CC;
        if (is_plain)
            text_printf(&out, "%s%.*s", code == '"' || code == '\\' ? "\\" : "", (int)length,
                        (const char *)text.at + at);
        else
            text_printf(&out, "\\x%02x", text.at[at]);
        at += is_plain ? (size_t)length : 1;
    }
    return format("\"%s\"%s", text_string(&out), at < text.count ? "..." : "");
}

const char *summarize_strings(const char *name, StringArray strings) {
    enum { SHOWN = 10 };
    Text summary = {0};
    text_printf(&summary, "%s: string%s\n ", name, dims_text(strings.shape));
    for (int i = 0; i < strings.texts.count && i <= SHOWN; i++)
        text_printf(&summary, " %s", i < SHOWN ? shown(strings.texts.at[i]) : "...");
    return as_terminal_text(text_string(&summary));
}

static bool same_bytes(Bytes a, Bytes b) {
    return a.count == b.count && (!a.count || !memcmp(a.at, b.at, a.count));
}

Verdict compare_strings(StringArray actual, StringArray expected) {
    if (!dims_equal(actual.shape, expected.shape))
        return (Verdict){false, format("it is string%s, but should be string%s",
                                       dims_text(actual.shape), dims_text(expected.shape))};
    FOR_EACH (text, actual.texts)
        if (!same_bytes(text, expected.texts.at[text_index]))
            return (Verdict){false,
                             format("at %s it is %s, but should be %s",
                                    dims_text(unflatten_index(integer(text_index), actual.shape)),
                                    shown(text), shown(expected.texts.at[text_index]))};
    return (Verdict){true, "exact"};
}

Tensor *label_indices(StringArray strings, Strings labels) {
    Table positions = {0};
    FOR_EACH (label, labels)
        if (!table_get_named(&positions, quoted(label)))
            table_set_named(&positions, quoted(label), integer(label_index));
    int64_t *indices = NEW_ARRAY(int64_t, strings.texts.count + 1);
    FOR_EACH (text, strings.texts) {
        const Expr *position = table_get_named(&positions, as_c_string(text.at, text.count));
        indices[text_index] = position ? position->lo : -1;
    }
    return literal(TYPE_I64, strings.shape, indices);
}
