// A parser by recursive descent, over the pattern's characters.
#include "compiler/regex/syntax.h"

#include "compiler/support/text.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

enum { IGNORES_CASE = 1, MULTILINE = 2, DOT_TAKES_NEWLINE = 4 }; // in the order of "imsU"
enum { END = -1, MOST_REPEATS = 1000, DEEPEST = 200 };

typedef struct {
    Bytes pattern;
    size_t at;
    unsigned flags;
    int depth;
    bool is_quoting; // between \Q and \E
} Parser;

static _Noreturn void refuse(const Parser *parser, const char *cause) {
    unsupported("the pattern '%.*s' is not supported: %s, at byte %zu", (int)parser->pattern.count,
                (const char *)parser->pattern.at, cause, parser->at);
}

static int peek(const Parser *parser, size_t ahead) {
    return parser->at + ahead < parser->pattern.count ? parser->pattern.at[parser->at + ahead]
                                                      : END;
}

static bool take(Parser *parser, const char *text) {
    for (size_t i = 0; text[i]; i++)
        if (peek(parser, i) != text[i])
            return false;
    parser->at += strlen(text);
    return true;
}

static int32_t take_character(Parser *parser) {
    if (peek(parser, 0) == END)
        refuse(parser, "it ends too soon");
    int32_t character;
    utf8proc_ssize_t length =
        utf8proc_iterate(parser->pattern.at + parser->at,
                         (utf8proc_ssize_t)(parser->pattern.count - parser->at), &character);
    if (length < 0)
        refuse(parser, "it is not UTF-8");
    parser->at += (size_t)length;
    return character;
}

static bool is_among(int byte, const char *bytes) {
    return byte > 0 && byte <= LAST_ASCII && strchr(bytes, byte);
}

Side side_of_byte(int byte) {
    bool is_word = byte <= LAST_ASCII && (isalnum(byte) || byte == '_');
    return is_word ? SIDE_WORD : byte == '\n' ? SIDE_NEWLINE : SIDE_OTHER;
}

// The text up to `closing`, which is taken too.
static const char *take_name(Parser *parser, const char *closing) {
    size_t start = parser->at;
    while (!take(parser, closing))
        if (!take_character(parser))
            refuse(parser, "a name holds a zero");
    return format("%.*s", (int)(parser->at - start - strlen(closing)),
                  (const char *)parser->pattern.at + start);
}

// ---- Characters and their classes

// Takes up to `most` digits, and returns how many there were.
static int take_digits(Parser *parser, int base, int most, int32_t *value) {
    int count = 0;
    for (*value = 0; count < most && isxdigit(peek(parser, 0)); count++, parser->at++) {
        int byte = tolower(peek(parser, 0));
        int digit = isdigit(byte) ? byte - '0' : byte - 'a' + 10;
        if (digit >= base)
            break;
        *value = MIN(*value * base + digit, LAST_CHARACTER + 1);
    }
    return count;
}

// One character, as itself or as an escape.
static int32_t parse_character(Parser *parser) {
    static const char letters[] = "afnrtv";
    int32_t code;
    if (!take(parser, "\\"))
        return take_character(parser);
    if (take(parser, "x")) {
        bool is_whole = take(parser, "{")
                            ? take_digits(parser, 16, INT32_MAX, &code) && take(parser, "}")
                            : take_digits(parser, 16, 2, &code) == 2;
        if (!is_whole || code > LAST_CHARACTER)
            refuse(parser, "\\x needs two hexadecimal digits, or a character's number in braces");
        return code;
    }
    if (isdigit(peek(parser, 0))) {
        int least = peek(parser, 0) == '0' ? 1 : 2;
        if (take_digits(parser, 8, 3, &code) < least)
            refuse(parser, "RE2 has no backreferences");
        return code;
    }
    code = take_character(parser);
    if (is_among(code, letters))
        return "\a\f\n\r\t\v"[strchr(letters, code) - letters];
    if (code > LAST_ASCII || isalpha(code))
        refuse(parser, code == 'C' ? "dnnc lacks \\C" : "this escape is unknown");
    return code;
}

// Each pair of bytes is a range. \x80 stands for zero.
static CharSet ascii_class(const char *name) {
    static const char *const classes[][2] = {
        {"alnum", "09AZaz"},  {"alpha", "AZaz"},    {"ascii", "\x80\x7f"},
        {"blank", "\t\t  "},  {"digit", "09"},      {"cntrl", "\x80\x1f\x7f\x7f"},
        {"graph", "!~"},      {"lower", "az"},      {"print", " ~"},
        {"space", "\t\r  "},  {"upper", "AZ"},      {"punct", "!/:@[`{~"},
        {"word", "09AZaz__"}, {"xdigit", "09AFaf"}, {"\\d", "09"},
        {"\\w", "09AZaz__"},  {"\\s", "\t\n\f\r  "}};
    CharSet set = {0};
    for (int i = 0; i < COUNT_OF(classes); i++)
        for (const char *at = classes[i][1]; *at && same_text(classes[i][0], name); at += 2)
            PUSH(set, (CharRange){at[0] & LAST_ASCII, at[1]});
    return set;
}

// Cases are added before the set is negated, so that (?i)[^a] does not match A.
static void add_class(const Parser *parser, CharSet *set, CharSet added, bool is_negated) {
    added = parser->flags & IGNORES_CASE ? with_all_cases(added) : added;
    added = is_negated ? complement_of(added) : added;
    FOR_EACH (range, added)
        PUSH(*set, range);
}

static CharSet range_set(int32_t first, int32_t last) {
    CharSet set = {0};
    PUSH(set, (CharRange){first, last});
    return set;
}

// Takes \d, \pL or their like, if one comes next.
static bool take_escaped_class(Parser *parser, CharSet *set) {
    int letter = peek(parser, 1);
    if (peek(parser, 0) != '\\' || !is_among(letter, "dDsSwWpP"))
        return false;
    parser->at += 2;
    if (tolower(letter) != 'p') {
        add_class(parser, set, ascii_class(format("\\%c", tolower(letter))), isupper(letter));
        return true;
    }
    int32_t next = take_character(parser);
    const char *name = next == '{' ? take_name(parser, "}") : format("%c", MIN(next, LAST_ASCII));
    bool has_caret = *name == '^';
    name += has_caret;
    CharSet named = same_text(name, "Any") ? range_set(0, LAST_CHARACTER) : general_category(name);
    if (!named.count)
        refuse(parser, format("'%s' is no general category, and dnnc lacks scripts; give the "
                              "characters as ranges",
                              name));
    add_class(parser, set, named, (letter == 'P') != has_caret);
    return true;
}

static bool take_posix_class(Parser *parser, CharSet *set) {
    Parser ahead = *parser;
    if (!take(&ahead, "[:"))
        return false;
    for (; !take(&ahead, ":]"); ahead.at++)
        if (peek(&ahead, 0) == END)
            return false;
    take(parser, "[:");
    bool is_negated = take(parser, "^");
    const char *name = take_name(parser, ":]");
    if (*name == '\\' || !ascii_class(name).count)
        refuse(parser, format("there is no class [:%s:]", name));
    add_class(parser, set, ascii_class(name), is_negated);
    return true;
}

static CharSet parse_brackets(Parser *parser) {
    bool is_negated = take(parser, "^");
    CharSet set = {0};
    do {
        if (take_posix_class(parser, &set) || take_escaped_class(parser, &set))
            continue;
        int32_t first = parse_character(parser);
        int32_t last =
            peek(parser, 1) != ']' && take(parser, "-") ? parse_character(parser) : first;
        if (last < first)
            refuse(parser, "a range runs backwards");
        add_class(parser, &set, range_set(first, last), false);
    } while (!take(parser, "]"));
    return is_negated ? complement_of(set) : set;
}

static CharSet parse_characters(Parser *parser) {
    CharSet set = {0};
    if (!parser->is_quoting && take(parser, "["))
        return parse_brackets(parser);
    if (!parser->is_quoting && take(parser, "."))
        return complement_of(parser->flags & DOT_TAKES_NEWLINE ? set : range_set('\n', '\n'));
    if (!parser->is_quoting && take_escaped_class(parser, &set))
        return set;
    int32_t character = parser->is_quoting ? take_character(parser) : parse_character(parser);
    add_class(parser, &set, range_set(character, character), false);
    return set;
}

// ---- Positions

static bool holds_between(char letter, Side before, Side after, bool is_multiline) {
    switch (letter) {
    case '^': return before == SIDE_EDGE || (is_multiline && before == SIDE_NEWLINE);
    case '$': return after == SIDE_EDGE || (is_multiline && after == SIDE_NEWLINE);
    case 'A': return before == SIDE_EDGE;
    case 'z': return after == SIDE_EDGE;
    default: return ((before == SIDE_WORD) != (after == SIDE_WORD)) == (letter == 'b');
    }
}

// 0 unless an assertion comes next.
static unsigned take_positions(Parser *parser) {
    static const char *const assertions[] = {"^", "$", "\\A", "\\z", "\\b", "\\B"};
    unsigned positions = 0;
    for (int i = 0; i < COUNT_OF(assertions) && !positions; i++) {
        char letter = assertions[i][strlen(assertions[i]) - 1];
        for (int bit = take(parser, assertions[i]) ? 0 : SIDES * SIDES; bit < SIDES * SIDES; bit++)
            positions |= (unsigned)holds_between(letter, (Side)(bit / SIDES), (Side)(bit % SIDES),
                                                 parser->flags & MULTILINE)
                         << bit;
    }
    return positions;
}

// ---- Structure

static Regex *new_regex(Regex description) {
    Regex *regex = NEW(Regex);
    *regex = description;
    return regex;
}

static bool take_count(Parser *parser, int *count) {
    bool has_leading_zero = peek(parser, 0) == '0' && isdigit(peek(parser, 1));
    return !has_leading_zero && take_digits(parser, 10, INT32_MAX, count);
}

// A brace that begins no count stands for itself.
static bool take_repeat(Parser *parser, Regex *repeat) {
    Parser ahead = *parser;
    *repeat = (Regex){.kind = REGEX_REPEAT, .least = peek(parser, 0) == '+', .most = NO_LIMIT};
    if (take(&ahead, "?")) {
        repeat->most = 1;
    } else if (take(&ahead, "{")) {
        if (!take_count(&ahead, &repeat->least))
            return false;
        if (!take(&ahead, ","))
            repeat->most = repeat->least;
        else if (peek(&ahead, 0) != '}' && !take_count(&ahead, &repeat->most))
            return false;
        if (!take(&ahead, "}"))
            return false;
    } else if (!take(&ahead, "*") && !take(&ahead, "+")) {
        return false;
    }
    *parser = ahead;
    take(parser, "?");
    if (MAX(repeat->least, repeat->most) > MOST_REPEATS ||
        (repeat->most != NO_LIMIT && repeat->most < repeat->least))
        refuse(parser, "the counts of a repetition must be in order, and at most 1000");
    return true;
}

// Takes the `i-s` of `(?i-s:` or `(?i-s)`.
static void parse_flags(Parser *parser) {
    static const char letters[] = "imsU";
    for (int clears = 0; clears < 2 && (!clears || take(parser, "-")); clears++) {
        if (clears && !is_among(peek(parser, 0), letters))
            refuse(parser, "a flag is missing");
        for (; is_among(peek(parser, 0), letters); parser->at++) {
            unsigned flag = 1U << (strchr(letters, peek(parser, 0)) - letters);
            parser->flags = clears ? parser->flags & ~flag : parser->flags | flag;
        }
    }
}

static const Regex *parse_choice(Parser *parser);

// NULL if it only sets flags, which then hold to the end of the enclosing group.
static const Regex *parse_group(Parser *parser) {
    unsigned outer_flags = parser->flags;
    bool looks_behind = peek(parser, 1) == '<' && is_among(peek(parser, 2), "=!");
    if (take(parser, "?P<") || (!looks_behind && take(parser, "?<"))) {
        const char *name = take_name(parser, ">");
        if (!*name || name[strcspn(name, " ()[]{}\\|*+?.^$<=!-")])
            refuse(parser, "a group's name must be a word");
    } else if (take(parser, "?")) {
        parse_flags(parser);
        if (take(parser, ")"))
            return NULL;
        if (!take(parser, ":"))
            refuse(parser, "RE2 has no lookaround, and only the flags i, m, s and U");
    }
    if (++parser->depth > DEEPEST)
        refuse(parser, "groups are nested too deep");
    const Regex *inner = parse_choice(parser);
    if (!take(parser, ")"))
        refuse(parser, "a group is not closed");
    parser->depth--;
    parser->flags = outer_flags;
    return inner;
}

static const Regex *parse_atom(Parser *parser) {
    if (!parser->is_quoting && take(parser, "("))
        return parse_group(parser);
    unsigned positions = parser->is_quoting ? 0 : take_positions(parser);
    return new_regex(positions ? (Regex){REGEX_POSITION, .positions = positions}
                               : (Regex){REGEX_CHARACTER, merged_ranges(parse_characters(parser))});
}

static const Regex *parse_sequence(Parser *parser) {
    Regex *sequence = new_regex((Regex){REGEX_SEQUENCE});
    bool may_repeat = false;
    while (peek(parser, 0) != END && (parser->is_quoting || !is_among(peek(parser, 0), "|)"))) {
        Regex repeat;
        if (take(parser, parser->is_quoting ? "\\E" : "\\Q")) {
            parser->is_quoting = !parser->is_quoting;
        } else if (!parser->is_quoting && take_repeat(parser, &repeat)) {
            if (!may_repeat)
                refuse(parser, "a repetition follows nothing, or another repetition");
            PUSH(repeat.parts, LAST(sequence->parts));
            LAST(sequence->parts) = new_regex(repeat);
            may_repeat = false;
        } else {
            const Regex *atom = parse_atom(parser);
            may_repeat = atom;
            if (atom)
                PUSH(sequence->parts, atom);
        }
    }
    return sequence;
}

static const Regex *parse_choice(Parser *parser) {
    Regex *choice = new_regex((Regex){REGEX_CHOICE});
    do {
        PUSH(choice->parts, parse_sequence(parser));
    } while (take(parser, "|"));
    return choice;
}

const Regex *parse_regex(Bytes pattern) {
    Parser parser = {pattern};
    const Regex *regex = parse_choice(&parser);
    if (peek(&parser, 0) != END)
        refuse(&parser, "a parenthesis closes no group");
    return regex;
}

Bytes quote_regex(Bytes text) {
    Text pattern = {0};
    for (size_t i = 0; i < text.count; i++)
        text_printf(&pattern, text.at[i] > LAST_ASCII ? "%c" : "\\x%02x", text.at[i]);
    return bytes_of(text_string(&pattern));
}
