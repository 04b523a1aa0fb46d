#include "compiler/cli/help.h"

#include "compiler/support/terminal.h"

#include <string.h>

const char *command_title(const Command *command) {
    return format("dnnc%s%s", *command->name ? " " : "", command->name);
}

const char *usage_of(const Command *command) {
    return format("%s%s%s", command_title(command), command->operand ? " " : "",
                  command->operand ? command->operand : "");
}

Strings examples_of(const Command *command) {
    return split(command->examples ? command->examples : "", "\n");
}

static void add_section(Sections *sections, const Command *command, const char *scope,
                        const char *title) {
    FOR_EACH (earlier, *sections)
        if (same_text(earlier.title, title))
            return;
    Section section = {title};
    const Command reader = {scope, .groups = ""};
    for (const Flag *flag = flags; flag->name; flag++)
        if (takes_flag(&reader, flag) && (!command || takes_flag(command, flag)))
            PUSH(section.flags, flag);
    if (section.flags.count)
        PUSH(*sections, section);
}

Sections sections_of(const Command *command) {
    Sections sections = {0};
    for (const Command *it = commands; it->name; it++) {
        Strings groups = split(it->groups, " ");
        FOR_EACH (group, groups)
            if (!command || it == command)
                add_section(&sections, command, group,
                            format("%c%s", *upper_case(group), group + 1));
    }
    for (const Command *it = commands; it->name; it++)
        if (!command || it == command)
            add_section(&sections, command, it->name,
                        *it->name ? command_title(it) : "Writing a bundle");
    return sections;
}

static void print_heading(const char *title) {
    printf("\n%s\n", styled(stdout, STYLE_HEADING, format("%s:", title)));
}

// Two columns, of which the second is wrapped.
static void print_row(const char *term, int term_width, const char *meaning) {
    enum { WIDTH = 100 };
    int indent = term_width + 3;
    int column = 2 + (int)strlen(term);
    printf("  %s", styled(stdout, STYLE_COMMAND, term));
    Strings words = split(meaning, " ");
    FOR_EACH (word, words) {
        if (column + 1 + (int)strlen(word) > WIDTH || (!word_index && column >= indent)) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s%s", MAX(indent - column, 1), "", word);
    }
    putchar('\n');
}

static void print_examples(const Command *command, int most) {
    Strings examples = examples_of(command);
    for (int i = 0; i < MIN(examples.count, most); i++)
        printf("  %s\n", examples.at[i]);
}

void print_help(const Command *command) {
    enum { COMMAND_WIDTH = 32, FLAG_WIDTH = 28 };
    bool is_overview = !*command->name;
    if (is_overview) {
        puts("dnnc compiles an ONNX model to standalone C or OpenCL.");
        print_heading("Commands");
        for (const Command *it = commands; it->name; it++)
            print_row(usage_of(it), COMMAND_WIDTH, it->help);
    } else {
        print_row(usage_of(command), COMMAND_WIDTH, command->help);
    }
    Sections sections = sections_of(is_overview ? NULL : command);
    FOR_EACH (section, sections) {
        print_heading(section.title);
        FOR_EACH (flag, section.flags)
            print_row(flag->value ? format("%s %s", flag->name, flag->value) : flag->name,
                      FLAG_WIDTH, flag_help(flag));
    }
    print_heading("Examples");
    print_examples(command, INT32_MAX);
    if (!is_overview)
        return;
    for (const Command *it = commands + 1; it->name; it++)
        print_examples(it, 1);
    puts("\n`dnnc COMMAND --help` shows one command's options, and more examples.");
}
