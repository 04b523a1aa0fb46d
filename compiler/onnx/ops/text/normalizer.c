// StringNormalizer. Each character maps to one, by a table that is made at compile time, so the
// result does not depend on the locales of the machine that runs it.
#include "compiler/onnx/ops/common.h"
#include "compiler/tensorlib/matching.h"

#include <utf8proc.h>

typedef enum { KEEP_CASE, LOWER, UPPER } Case;

typedef struct {
    Case to;
    int32_t stop; // the characters from here on stay as they are
} Mapping;

static int32_t map_character(Mapping mapping, int32_t character) {
    return character >= mapping.stop ? character
           : mapping.to == LOWER     ? to_lower_case(character)
                                     : to_upper_case(character);
}

static int32_t cased_in_locale(const Call *call) {
    const char *locale = string_attribute(call, "locale", "en_US");
    Strings parts = split(locale, "_-.");
    if (parts.count && holds_text(split("tr az crh ku tt", " "), parts.at[0]))
        unsupported("the locale '%s' is not supported: its rules for i are not Unicode's", locale);
    return holds_text(split("C POSIX", " "), locale) ? LAST_ASCII + 1 : CASED_CHARACTERS;
}

// Most blocks of characters have no cases, and share one block of differences.
static Expr *look_up_case(Mapping mapping, Expr *character) {
    enum { BLOCK = 64 };
    Integers blocks = {0};
    Integers differences = {NEW_ARRAY(int64_t, BLOCK), BLOCK, BLOCK};
    for (int32_t first = 0; first <= mapping.stop; first += BLOCK) {
        int start = differences.count;
        bool has_cases = false;
        for (int32_t it = first; it < first + BLOCK; it++) {
            PUSH(differences, map_character(mapping, it) - it);
            has_cases = has_cases || LAST(differences);
        }
        differences.count = has_cases ? differences.count : start;
        PUSH(blocks, has_cases ? start / BLOCK : 0);
    }
    Expr *block = minimum(divide(character, integer(BLOCK)), integer(blocks.count - 1));
    Expr *first = times(cast(TYPE_I64, load(integer_table(TYPE_U8, blocks), DIMS(block))), BLOCK);
    Expr *place = add(first, modulo(character, integer(BLOCK)));
    return add(character, cast(TYPE_I64, load(integer_table(TYPE_I32, differences), DIMS(place))));
}

// How many of three limits a value has reached, which is the number of continuation bytes.
static Expr *count_reached(Expr *value, int64_t first, int64_t second, int64_t third) {
    int64_t limits[] = {first, second, third};
    Expr *count = integer(0);
    for (int i = 0; i < COUNT_OF(limits); i++)
        count = add(count, cast(TYPE_I64, at_most(integer(limits[i]), value)));
    return count;
}

static Expr *take_character(Code *code, Span text, Expr *lead, Expr *at) {
    Expr *more = let(code, "more", count_reached(lead, 0xc0, 0xe0, 0xf0));
    Expr *character =
        mutable(code, "character", binary(OP_AND, lead, binary(OP_SHR, integer(0x3f), more)));
    begin_for(code, "k", integer(0), more);
    assign(code, character, add(times(character, 64), plus(byte_at(text, at), -0x80)));
    assign(code, at, plus(at, 1));
    end(code);
    return character;
}

static void put_character(Writer *writer, Expr *character) {
    Code *code = writer->code;
    Expr *more = let(code, "more", count_reached(character, 0x80, 0x800, 0x10000));
    Expr *marker =
        choose(equal(more, integer(0)), integer(0), binary(OP_SHR, integer(0xf80), more));
    put_byte(writer, binary(OP_OR, marker, binary(OP_SHR, character, times(more, 6))));
    Expr *left = sub(more, begin_for(code, "k", integer(1), plus(more, 1)));
    put_byte(writer,
             plus(binary(OP_AND, binary(OP_SHR, character, times(left, 6)), integer(0x3f)), 0x80));
    end(code);
}

// The strings must be valid UTF-8. At most, a character of two bytes maps to one of three.
static StringTensor change_case(StringTensor x, Mapping mapping) {
    Dims shape = x.spans->shape;
    Writer writer =
        begin_strings(shape, divide(times(span_length(element(x.spans)), 3), integer(2)));
    Code *code = writer.code;
    Span text = read_span(code, x, index_over(shape));
    Expr *at = mutable(code, "at", text.start);
    begin_while(code, less(at, text.stop));
    Expr *lead = let(code, "lead", byte_at(text, at));
    assign(code, at, plus(at, 1));
    begin_if(code, at_most(lead, integer(LAST_ASCII)));
    bool lowers = mapping.to == LOWER;
    Expr *changes = within(plus(lead, lowers ? -'A' : -'a'), integer('z' - 'a' + 1));
    put_byte(&writer, binary(OP_XOR, lead, times(cast(TYPE_I64, changes), 'a' - 'A')));
    begin_else(code);
    Expr *character = take_character(code, text, lead, at);
    put_character(&writer, let(code, "mapped", look_up_case(mapping, character)));
    end(code);
    end(code);
    StringTensor changed = end_strings(&writer);
    changed.slab->is_utf8 = true;
    return changed;
}

static Bytes change_case_now(Bytes text, Mapping mapping) {
    Text changed = {0};
    for (size_t at = 0; at < text.count;) {
        int32_t character;
        uint8_t encoded[4];
        utf8proc_ssize_t length =
            utf8proc_iterate(text.at + at, (utf8proc_ssize_t)(text.count - at), &character);
        if (length < 0)
            fail("a stop word is not valid UTF-8");
        text_append(&changed, encoded,
                    (size_t)utf8proc_encode_char(map_character(mapping, character), encoded));
        at += (size_t)length;
    }
    return (Bytes){(const uint8_t *)text_string(&changed), changed.length};
}

// If nothing else is left, one empty string is.
static StringTensor without_stop_words(const Call *call, StringTensor x, Texts words) {
    StringTensor compared = x;
    if (!flag_attribute(call, "is_case_sensitive", false)) {
        Mapping lowering = {LOWER, cased_in_locale(call)};
        compared = change_case(x, lowering);
        FOR_EACH (word, words)
            words.at[word_index] = change_case_now(word, lowering);
    }
    Tensor *found = find_strings(compared, words);
    Tensor *kept = true_positions(map(found->shape, less(element(found), integer(0))));
    Tensor *spans = take_along(reshape(x.spans, DIMS(element_count(found->shape))), 0, kept);
    int last = found->shape.rank - 1;
    Dims shape = dims_with(found->shape, last, maximum(kept->shape.at[0], integer(1)));
    Expr *i = index_over(shape).at[last];
    x.spans = map(shape, load_if(less(i, kept->shape.at[0]), spans, DIMS(i)));
    return x;
}

static Tensor *build_string_normalizer(Call *call) {
    static const char *const actions[] = {"NONE", "LOWER", "UPPER", NULL};
    Case to = (Case)choice_attribute(call, "case_change_action", actions);
    StringTensor x = string_input(call, 0);
    Dims shape = x.spans->shape;
    require(shape.rank == 2 ? equal(shape.at[0], integer(1)) : boolean(shape.rank == 1),
            "the input has shape %s, but needs [C] or [1, C]", dims_text(shape));
    require_utf8(x);
    Texts stop_words = texts_attribute(call, "stopwords");
    if (stop_words.count)
        x = without_stop_words(call, x, stop_words);
    return give_strings(call, to ? change_case(x, (Mapping){to, cased_in_locale(call)}) : x);
}

const Operator string_normalizer_operators[] = {
    {"StringNormalizer", build_string_normalizer, .note = "no Turkic locales"},
    {0},
};
