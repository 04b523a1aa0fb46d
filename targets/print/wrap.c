#include "targets/print/wrap.h"

#include "compiler/support/text.h"

#include <limits.h>
#include <string.h>

enum { WIDTH = 100, NEVER = INT_MAX };

// What the text before a place has left open.
typedef struct {
    int depth; // of brackets
    bool in_string, in_comment;
} Nesting;

static void step_over(Nesting *nesting, const char *at) {
    if (*at == '"' && !nesting->in_comment) // a quote inside a string is written in octal
        nesting->in_string = !nesting->in_string;
    else if (!nesting->in_string && at[0] == '/' && at[1] == '/')
        nesting->in_comment = true;
    else if (!nesting->in_string)
        nesting->depth += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
}

// How bad it is to break at this space: the deeper in brackets and the tighter the operator.
static int cost_of_break(Nesting nesting, const char *space) {
    enum { COMMA, CHOICE, OPERATOR, ASSIGNMENT = 6, LEVEL = 3 };
    char before = space[-1];
    if (nesting.in_comment)
        return before == '/' && space[-2] == '/' ? NEVER : nesting.depth + (space[1] == '\'');
    if (nesting.in_string)
        return LEVEL * (nesting.depth + 1) + (before != ',');
    int kind = strchr(",;", before)                            ? COMMA
               : strchr("?:", space[1])                        ? CHOICE
               : strchr("+-*/%&|", before) && space[-2] != '(' ? OPERATOR
               : before == '=' && space[-2] == ' '             ? ASSIGNMENT + LEVEL
                                                               : NEVER;
    return kind == NEVER ? NEVER : LEVEL * nesting.depth + kind;
}

// The cheapest space in the last two thirds of the room, or else the nearest one; NULL for none.
static const char *choose_break(const char *start, const char *end, int room, Nesting *nesting) {
    const char *best = NULL;
    int least = NEVER;
    Nesting here = *nesting;
    for (const char *at = start; at < end && (!best || at - start <= room); at++) {
        int cost = *at == ' ' && at - start > 1 && at + 1 < end ? cost_of_break(here, at) : NEVER;
        if (cost != NEVER && (cost <= least || best - start < room / 3)) {
            best = at;
            least = cost;
            *nesting = here;
        }
        step_over(&here, at);
    }
    return best;
}

static void append_wrapped(Text *out, const char *line, const char *end) {
    int indent = (int)strspn(line, " ");
    const char *start = line + indent;
    // A row of a table lines up after its brace, and a head stays apart from the body below it.
    int hanging = starts_with(start, "//") ? 0 : strchr("{.", *start) ? 1 : end[-1] == '{' ? 8 : 4;
    const char *lead = format("%*s", indent, "");
    Nesting nesting = {0};
    while ((int)strlen(lead) + (end - start) > WIDTH) {
        int room =
            WIDTH - (int)strlen(lead) - (int)strlen(" \""); // which may have to close a string
        const char *space = choose_break(start, end, room, &nesting);
        if (!space)
            break;
        text_printf(out, "%s%.*s%s\n", lead, (int)(space - start), start,
                    nesting.in_string ? " \"" : "");
        start = space + 1;
        int deeper =
            nesting.in_comment || nesting.in_string ? 0 : MIN(MAX(nesting.depth - 1, 0), 3);
        lead = format("%*s%s", indent + hanging + 4 * deeper, "",
                      nesting.in_comment  ? "// "
                      : nesting.in_string ? "\""
                                          : "");
    }
    text_printf(out, "%s%.*s", lead, (int)(end - start), start);
}

const char *wrap_lines(const char *code) {
    Text out = {0};
    while (*code) {
        size_t length = strcspn(code, "\n");
        if (length <= WIDTH || code[strspn(code, " ")] == '#')
            text_append(&out, code, length);
        else
            append_wrapped(&out, code, code + length);
        code += length;
        if (*code)
            text_append(&out, code++, 1);
    }
    return text_string(&out);
}
