// The shape of the tables in options.c. The parser, the help, the man page and the shells'
// completions all read them, so a row there is all that a new command or flag needs.
#pragma once

#include "compiler/cli/options.h"

typedef struct {
    const char *name;    // empty for the command that writes a bundle
    const char *operand; // NULL if it takes none
    const char *groups;  // of flags that it takes, besides those that name it
    void (*perform)(const Options *options);
    const char *help;
    const char *examples; // one per line
} Command;

typedef struct Flag Flag;
struct Flag {
    const char *name;
    const char *value; // NULL for none. Shells complete `a|b`, and what ends in FILE or DIR
    const char *scope; // the groups and commands that take it
    const char *help;
    void (*apply)(Options *options, const Flag *flag, const char *value);
    size_t field;             // the offset in Options of what `apply` sets
    Strings (*choices)(void); // if `value` does not spell them. `help` may list them as @CHOICES@
};

extern const Command commands[]; // ends with a row without a name
extern const Flag flags[];       // likewise

bool takes_flag(const Command *command, const Flag *flag);

// Whether an updatable bundle's weights file records it, for `dnnc weights`. That command takes
// a tuning file itself.
bool is_recorded(const Flag *flag);

// The words of a placeholder such as `cpu|opencl`; none for one such as `FILE`, or NULL.
Strings spelled_choices(const char *placeholder);

// The words that the flag's value may be, or none if it is free.
Strings flag_choices(const Flag *flag);

const char *flag_help(const Flag *flag);

// ---- What a flag can do. The macros fill a row's `apply` and `field`, and check the field's type.

#define FIELD(member, type) _Generic(((Options *)0)->member, type : offsetof(Options, member))
#define SWITCH(member) set_switch, FIELD(member, bool)
#define TEXT(member) set_text, FIELD(member, const char *)
// A value `a|b|c` sets an int or an enum to 1, 2 or 3, and leaves 0 for the default.
#define CHOICE(member)                                                                             \
    set_choice, _Generic(((Options *)0)->member, int                                               \
                         : offsetof(Options, member), unsigned                                     \
                         : offsetof(Options, member))
// A value `a|b` sets a bool to whether it is `b`.
#define IS_SECOND(member) set_is_second, FIELD(member, bool)
// Each value is added to a list.
#define TEXTS(member) add_text, FIELD(member, Strings)
// A value with an `=` in it is added to a list.
#define PAIRS(member) add_pair, FIELD(member, Strings)

void set_switch(Options *options, const Flag *flag, const char *value);
void set_text(Options *options, const Flag *flag, const char *value);
void set_number(Options *options, const Flag *flag, const char *value);
void set_choice(Options *options, const Flag *flag, const char *value);
void set_is_second(Options *options, const Flag *flag, const char *value);
void add_text(Options *options, const Flag *flag, const char *value);
void add_pair(Options *options, const Flag *flag, const char *value);
void pass_to_driver(Options *options, const Flag *flag, const char *value);

// ---- For a flag with a function of its own

#define bad_usage(...) fail_as(FAILURE_USAGE, __VA_ARGS__)

int parse_choice(const Flag *flag, const char *value);
int64_t parse_count(const Flag *flag, const char *text, int64_t least, int64_t most);
double parse_number(const Flag *flag, const char *text, const char **rest); // `rest` may be NULL
int64_t parse_size(const Flag *flag, const char *text);
