// Thompson's construction over the bytes of UTF-8, then the subset construction. An assertion needs
// both sides of a position: a state remembers the one before it, and the next byte tells the other.
#include "compiler/regex/automaton.h"

#include "compiler/support/table.h"
#include "compiler/support/text.h"

#include <stdlib.h>
#include <utf8proc.h>

enum { BYTES = 256, EVERYWHERE = (1 << SIDES * SIDES) - 1 };
enum { MOST_STEPS = 1 << 20, MOST_ENTRIES = 1 << 22, MOST_WORK = 1 << 28 };

typedef struct Step Step;
typedef LIST(Step *) Steps;

// It takes a byte from `first` to `last`, or else it leads on at `positions` without taking one.
struct Step {
    int id, first, last;
    unsigned positions;
    Steps next; // none at the end of a match
    int visit;
};

typedef struct {
    Steps steps;
    Side before;
    int64_t row;
} State;

typedef struct {
    Bytes pattern;
    int step_count, visit;
    int64_t work;
    Table byte_steps, states; // by their descriptions, so that equal ones are made once
    bool has_assertions, begins_class[BYTES];
    Integers samples; // a byte of each class
    LIST(State *) queue;
    Integers *table;
} Builder;

static void spend(Builder *it, int64_t work) {
    it->work += work;
    if (it->work > MOST_WORK || it->step_count > MOST_STEPS || it->table->count > MOST_ENTRIES)
        unsupported("the pattern '%.*s' is not supported: its automaton is too large. Give its "
                    "repetitions smaller counts",
                    (int)it->pattern.count, (const char *)it->pattern.at);
}

// ---- The nondeterministic automaton, built from its end

static Step *new_step(Builder *it, unsigned positions, Step *next) {
    spend(it, 1);
    Step *step = NEW(Step);
    *step = (Step){.id = it->step_count++, .positions = positions};
    if (next)
        PUSH(step->next, next);
    return step;
}

static Step *byte_step(Builder *it, int first, int last, Step *next) {
    const char *key = format("%x %x %x", first, last, next->id);
    Step *step = table_get_named(&it->byte_steps, key);
    if (!step) {
        table_set_named(&it->byte_steps, key, step = new_step(it, 0, next));
        step->first = first;
        step->last = last;
        it->begins_class[first] = it->begins_class[(last + 1) % BYTES] = true;
    }
    return step;
}

// Where a range must be cut, so that each byte of its encodings has a range of its own; or -1.
static int32_t cut_after(CharRange range) {
    static const int32_t ends[] = {LAST_ASCII, 0x7ff, 0xd7ff, 0xdfff, 0xffff};
    for (int i = 0; i < COUNT_OF(ends); i++)
        if (range.first <= ends[i] && ends[i] < range.last)
            return ends[i];
    for (int32_t low = 0x3f; range.first > LAST_ASCII && low < LAST_CHARACTER;
         low = low << 6 | 0x3f) {
        if ((range.first | low) == (range.last | low))
            break;
        if (range.first & low)
            return range.first | low;
        if (~range.last & low)
            return (range.last & ~low) - 1;
    }
    return -1;
}

static void add_encodings(Builder *it, Step *fork, CharRange range, Step *next) {
    int32_t cut = cut_after(range);
    if (cut >= 0) {
        add_encodings(it, fork, (CharRange){range.first, cut}, next);
        add_encodings(it, fork, (CharRange){cut + 1, range.last}, next);
    } else if (utf8proc_codepoint_valid(range.first)) {
        uint8_t first[4];
        uint8_t last[4];
        utf8proc_encode_char(range.first, first);
        for (utf8proc_ssize_t i = utf8proc_encode_char(range.last, last) - 1; i >= 0; i--)
            next = byte_step(it, first[i], last[i], next);
        PUSH(fork->next, next);
    }
}

static Step *steps_before(Builder *it, const Regex *regex, Step *next);

static Step *repeats_before(Builder *it, const Regex *regex, Step *next) {
    Step *rest = next;
    if (regex->most == NO_LIMIT) {
        rest = new_step(it, EVERYWHERE, next);
        PUSH(rest->next, steps_before(it, regex->parts.at[0], rest));
    }
    for (int i = regex->least; i < regex->most; i++) {
        Step *fork = new_step(it, EVERYWHERE, next);
        PUSH(fork->next, steps_before(it, regex->parts.at[0], rest));
        rest = fork;
    }
    for (int i = 0; i < regex->least; i++)
        rest = steps_before(it, regex->parts.at[0], rest);
    return rest;
}

static Step *steps_before(Builder *it, const Regex *regex, Step *next) {
    Step *fork = new_step(it, EVERYWHERE, NULL);
    switch (regex->kind) {
    case REGEX_CHARACTER:
        FOR_EACH (range, regex->characters)
            add_encodings(it, fork, range, next);
        return fork;
    case REGEX_CHOICE:
        FOR_EACH (part, regex->parts)
            PUSH(fork->next, steps_before(it, part, next));
        return fork;
    case REGEX_SEQUENCE:
        for (int i = regex->parts.count - 1; i >= 0; i--)
            next = steps_before(it, regex->parts.at[i], next);
        return next;
    case REGEX_POSITION: it->has_assertions = true; return new_step(it, regex->positions, next);
    default: return repeats_before(it, regex, next);
    }
}

// ---- The deterministic one

static int compare_steps(const void *a, const void *b) {
    return (*(Step *const *)a)->id - (*(Step *const *)b)->id;
}

static int64_t row_for(Builder *it, Steps steps, Side before) {
    static const char key;
    if (!steps.count)
        return 0;
    qsort(steps.at, (size_t)steps.count, sizeof(Step *), compare_steps);
    before = it->has_assertions ? before : SIDE_OTHER;
    Text *name = session_singleton(&key, sizeof(Text));
    name->length = 0;
    text_printf(name, "%d", before);
    FOR_EACH (step, steps)
        text_printf(name, " %x", step->id);
    spend(it, 32 * (int64_t)steps.count);
    State *state = table_get_named(&it->states, text_string(name));
    if (!state) {
        table_set_named(&it->states, format("%s", text_string(name)), state = NEW(State));
        *state = (State){.before = before, .row = it->table->count};
        FOR_EACH (step, steps)
            PUSH(state->steps, step);
        for (int i = 0; i <= it->samples.count; i++)
            PUSH(*it->table, 0);
        PUSH(it->queue, state);
    }
    return state->row;
}

static void add_unvisited(const Builder *it, Steps *steps, Steps added) {
    FOR_EACH (step, added) {
        if (step->visit != it->visit)
            PUSH(*steps, step);
        step->visit = it->visit;
    }
}

// Fills `reached` with the steps that a state reaches without taking a byte.
static void follow_positions(Builder *it, const State *state, Side after, Steps *reached) {
    it->visit++;
    reached->count = 0;
    add_unvisited(it, reached, state->steps);
    FOR_EACH (step, *reached)
        if (step->positions >> (state->before * SIDES + after) & 1)
            add_unvisited(it, reached, step->next);
}

static Side side_of_class(const Builder *it, int class) {
    return class < it->samples.count ? side_of_byte((int)it->samples.at[class]) : SIDE_EDGE;
}

// Returns whether a match can end in the state.
static bool fill_row(Builder *it, const State *state, const Step *match, Steps lists[2]) {
    Steps *reached = &lists[0];
    Steps *moved = &lists[1];
    bool may_end = false;
    for (int after = 0; after < SIDES; after++) {
        follow_positions(it, state, (Side)after, reached);
        bool ends = match->visit == it->visit;
        may_end = may_end || ends;
        for (int class = 0; class <= it->samples.count; class ++) {
            if (side_of_class(it, class) != (Side)after)
                continue;
            int64_t byte = after == SIDE_EDGE ? -1 : it->samples.at[class];
            it->visit++;
            moved->count = 0;
            FOR_EACH (step, *reached)
                if (!step->positions && step->first <= byte && byte <= step->last)
                    add_unvisited(it, moved, step->next);
            spend(it, reached->count);
            int64_t next = row_for(it, *moved, (Side)after);
            it->table->at[state->row + class] = 2 * next + ends;
        }
    }
    return may_end;
}

Automaton add_automaton(Integers *table, Bytes pattern) {
    while (table->count <= BYTES) // the row of state 0
        PUSH(*table, 0);
    Builder it = {pattern, .table = table};
    Step *match = new_step(&it, EVERYWHERE, NULL);
    Step *first = steps_before(&it, parse_regex(pattern), match);

    Automaton automaton = {.classes = table->count, .looks_back = it.has_assertions};
    for (int byte = 0; byte < BYTES; byte++) {
        if (!byte || it.begins_class[byte] ||
            (it.has_assertions && side_of_byte(byte) != side_of_byte(byte - 1)))
            PUSH(it.samples, byte);
        PUSH(*table, it.samples.count - 1);
    }
    automaton.edge = it.samples.count;
    Integers starts = {0};
    for (int class = 0; class <= automaton.edge; class ++)
        PUSH(starts, row_for(&it, (Steps){&first, 1, 1}, side_of_class(&it, class)));
    automaton.starts = table->count;
    FOR_EACH (start, starts)
        PUSH(*table, start);

    int first_states = it.queue.count;
    Steps lists[2] = {0};
    FOR_EACH (state, it.queue)
        if (fill_row(&it, state, match, lists) && state_index < first_states)
            automaton.matches_empty = true;
    return automaton;
}
