#include "compiler/cli/parse.h"

#include "compiler/cli/help.h"
#include "compiler/tools/tune/file.h"

#include <string.h>

// How many letters must be added, dropped, changed or swapped to turn `a` into `b`.
static int edit_distance(const char *a, const char *b) {
    int rows = (int)strlen(a) + 1;
    int columns = (int)strlen(b) + 1;
    int *costs = NEW_ARRAY(int, (size_t)rows *(size_t)columns);
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) {
            int *cost = &costs[i * columns + j];
            *cost = i + j;
            if (i && j)
                *cost = MIN(MIN(cost[-1], cost[-columns]) + 1,
                            cost[-columns - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                *cost = MIN(*cost, cost[-2 * columns - 2] + 1);
        }
    return costs[rows * columns - 1];
}

static const char *without_dashes(const char *word) {
    return lower_case(word + strspn(word, "-"));
}

// The name that `word` most likely stands for, or NULL. The start of a name counts as near.
static const char *nearest(const char *word, Strings names) {
    const char *typed = without_dashes(word);
    int least = (int)strlen(typed) / 3 + 1;
    const char *best = NULL;
    FOR_EACH (name, names) {
        const char *known = without_dashes(name);
        int distance = edit_distance(typed, known);
        if ((strlen(typed) > 2 && starts_with(known, typed)) ||
            (strlen(known) > 2 && starts_with(typed, known)))
            distance = MIN(distance, 1);
        if (distance < least) {
            least = distance;
            best = name;
        }
    }
    return best;
}

// Other compilers spell these flags out.
static const char *short_form(const char *word) {
    static const char *const forms[][2] = {
        {"target", "-t"}, {"output-dir", "-o"}, {"inputs", "-i"}};
    const char *typed = without_dashes(word);
    for (int i = 0; strlen(typed) > 2 && i < COUNT_OF(forms); i++)
        if (starts_with(forms[i][0], typed))
            return forms[i][1];
    return NULL;
}

static _Noreturn void refuse_flag(const Command *command, const char *name) {
    Strings taken = split("--help --version", " ");
    Strings all = {0};
    Strings takers = {0};
    for (const Flag *flag = flags; flag->name; flag++) {
        PUSH(all, flag->name);
        if (takes_flag(command, flag))
            PUSH(taken, flag->name);
        for (const Command *other = commands; other->name; other++)
            if (same_text(flag->name, name) && takes_flag(other, flag))
                PUSH(takers, format("`%s`", *other->name ? command_title(other) : usage_of(other)));
    }
    if (takers.count)
        bad_usage("%s does not apply to this command, but to %s", name, join(takers, ", "));
    const char *meant = short_form(name);
    meant = meant ? meant : nearest(name, taken);
    meant = meant ? meant : nearest(name, all);
    bad_usage("unknown option '%s'%s", name, meant ? format("; did you mean '%s'?", meant) : "");
}

// Returns how many of the arguments the flag took.
static int parse_flag(Request *request, char **arguments) {
    const char *word = arguments[0];
    const char *equals = starts_with(word, "--") ? strchr(word, '=') : NULL;
    const char *name = equals ? format("%.*s", (int)(equals - word), word) : word;
    const Flag *flag = flags;
    while (flag->name && !(same_text(flag->name, name) && takes_flag(request->command, flag)))
        flag++;
    if (!flag->name)
        refuse_flag(request->command, name);
    const char *value = !flag->value ? "" : equals ? equals + 1 : arguments[1];
    if (flag->value ? !value || !*value : equals != NULL)
        bad_usage(flag->value ? "%s needs a value" : "%s takes no value", name);
    flag->apply(&request->options, flag, value);
    if (is_recorded(flag))
        PUSH(request->options.compile.flags, flag->value ? format("%s=%s", name, value) : name);
    return flag->value && !equals ? 2 : 1;
}

static bool is_bare_word(const char *word) {
    return word && *word && *word != '-' && !strpbrk(word, "./");
}

static _Noreturn void refuse_command(const char *word) {
    if (same_text(word, "compile"))
        bad_usage("unknown command 'compile'; `dnnc MODEL.onnx` compiles a model");
    Strings names = split("help", " ");
    for (const Command *command = commands + 1; command->name; command++)
        PUSH(names, command->name);
    if (nearest(word, names))
        bad_usage("unknown command '%s'; did you mean '%s'?", word, nearest(word, names));
    bad_usage("unknown command '%s', and no model has that name; the commands are: %s", word,
              join(names, ", "));
}

static void take_operand(Request *request, const char *word) {
    Options *options = &request->options;
    if (!options->path && request->command->operand) {
        options->path = word;
        return;
    }
    const char *earlier = options->path ? options->path : "";
    for (const Command *command = commands + 1; !*request->command->name && command->name;
         command++)
        if (same_text(earlier, command->name) || same_text(word, command->name))
            bad_usage("the command '%s' must come first, straight after dnnc", command->name);
    if (!*request->command->name && is_bare_word(earlier) && is_folder(earlier))
        refuse_command(earlier); // such as `dnnc build MODEL.onnx` beside a folder named build
    bad_usage("unexpected argument '%s'", word);
}

static void check_operand(const Command *command, const char *operand) {
    Strings choices = spelled_choices(command->operand);
    if (choices.count && !(operand && holds_text(choices, operand)))
        bad_usage("%s needs one of: %s", command->name, join(choices, ", "));
    if (command->operand && !operand)
        bad_usage("no model is given");
}

const Command *command_of(char **arguments) {
    for (const Command *command = commands + 1; *arguments && command->name; command++)
        if (same_text(*arguments, command->name))
            return command;
    return commands;
}

Request parse_arguments(char **arguments) {
    if (*arguments && same_text(*arguments, "help") && !path_exists("help"))
        return (Request){command_of(arguments + 1), .wants_help = true};
    Request request = {command_of(arguments)};
    Options *options = &request.options;
    if (*request.command->name)
        arguments++;
    else if (is_bare_word(*arguments) && !path_exists(*arguments))
        refuse_command(*arguments);
    while (*arguments) {
        request.wants_help = same_text(*arguments, "-h") || same_text(*arguments, "--help");
        request.wants_version = same_text(*arguments, "--version");
        if (request.wants_help || request.wants_version)
            return request;
        if (**arguments == '-')
            arguments += parse_flag(&request, arguments);
        else
            take_operand(&request, *arguments++);
    }
    check_operand(request.command, options->path);
    check_options(options);
    if (options->tuning_path)
        options->compile.tuning = read_tuning(options->tuning_path);
    return request;
}
