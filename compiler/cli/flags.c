// Reads flags' values.
#include "compiler/cli/flags.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool takes_flag(const Command *command, const Flag *flag) {
    const char *names =
        format(" %s %s ", *command->name ? command->name : "compile", command->groups);
    Strings scope = split(flag->scope, " ");
    FOR_EACH (word, scope)
        if (strstr(names, format(" %s ", word)))
            return true;
    return false;
}

bool is_recorded(const Flag *flag) {
    return same_text(flag->scope, "compiling") &&
           !holds_text(split("--name --dump --no-validate", " "), flag->name);
}

Strings spelled_choices(const char *placeholder) {
    bool spells_them = placeholder && same_text(placeholder, lower_case(placeholder));
    return split(spells_them ? placeholder : "", "|");
}

Strings flag_choices(const Flag *flag) {
    return flag->choices ? flag->choices() : spelled_choices(flag->value);
}

const char *flag_help(const Flag *flag) {
    return replace_all(flag->help, "@CHOICES@", join(flag_choices(flag), ", "));
}

int parse_choice(const Flag *flag, const char *value) {
    Strings choices = flag_choices(flag);
    FOR_EACH (choice, choices)
        if (same_text(value, choice))
            return choice_index;
    bad_usage("%s cannot be '%s'; choose one of: %s", flag->name, value, join(choices, ", "));
}

int64_t parse_count(const Flag *flag, const char *text, int64_t least, int64_t most) {
    char *rest;
    errno = 0;
    long long count = strtoll(text, &rest, 10);
    if (errno || rest == text || *rest || count < least || count > most)
        bad_usage("%s needs a whole number from %" PRId64 " to %" PRId64 ", not '%s'", flag->name,
                  least, most, text);
    return count;
}

double parse_number(const Flag *flag, const char *text, const char **rest) {
    char *end;
    double number = strtod(text, &end);
    if (end == text || !(number >= 0) || (!rest && *end))
        bad_usage("%s needs a number that is not negative, not '%s'", flag->name, text);
    if (number >= 1e18)
        bad_usage("%s needs a number below 1e18, not '%s'", flag->name, text);
    if (rest)
        *rest = end;
    return number;
}

int64_t parse_size(const Flag *flag, const char *text) {
    static const char *const units[] = {"", "K", "M", "G", "T"};
    const char *unit;
    double size = parse_number(flag, text, &unit);
    unit = replace_all(replace_all(upper_case(unit), "IB", ""), "B", "");
    for (int i = 0; i < COUNT_OF(units); i++)
        if (same_text(unit, units[i]))
            return (int64_t)fmin(ldexp(size, 10 * i), 1e18);
    bad_usage("%s needs a size such as 512M or 2G, not '%s'", flag->name, text);
}

static void *field_of(Options *options, const Flag *flag) {
    return (char *)options + flag->field;
}

void set_switch(Options *options, const Flag *flag, const char *value) {
    (void)value;
    *(bool *)field_of(options, flag) = true;
}

void set_text(Options *options, const Flag *flag, const char *value) {
    if (flag_choices(flag).count)
        parse_choice(flag, value);
    *(const char **)field_of(options, flag) = value;
}

void set_number(Options *options, const Flag *flag, const char *value) {
    *(double *)field_of(options, flag) = parse_number(flag, value, NULL);
}

void set_choice(Options *options, const Flag *flag, const char *value) {
    *(int *)field_of(options, flag) = 1 + parse_choice(flag, value);
}

void set_is_second(Options *options, const Flag *flag, const char *value) {
    *(bool *)field_of(options, flag) = parse_choice(flag, value) == 1;
}

void add_text(Options *options, const Flag *flag, const char *value) {
    Strings *texts = field_of(options, flag);
    PUSH(*texts, value);
}

void add_pair(Options *options, const Flag *flag, const char *value) {
    if (!strchr(value, '='))
        bad_usage("%s needs %s, not '%s'", flag->name, flag->value, value);
    add_text(options, flag, value);
}

void pass_to_driver(Options *options, const Flag *flag, const char *value) {
    PUSH(options->run.driver_flags, flag->name);
    if (flag->value)
        PUSH(options->run.driver_flags, value);
}
