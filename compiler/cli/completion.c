#include "compiler/cli/help.h"
#include "compiler/cli/manual.h"

#include <string.h>

// What a shell may offer for a flag's value or a command's operand.
typedef struct {
    enum {
        OFFER_NOTHING,
        OFFER_WORDS,
        OFFER_FILES,
        OFFER_NAMED_FILES,
        OFFER_FOLDERS,
        OFFER_MODELS
    } kind;
    const char *words;
} Offer;

static Offer offer_for(const char *placeholder, Strings choices) {
    if (choices.count)
        return (Offer){OFFER_WORDS, join(choices, " ")};
    if (!placeholder)
        return (Offer){OFFER_NOTHING};
    return (Offer){strstr(placeholder, ".onnx")      ? OFFER_MODELS
                   : ends_with(placeholder, "=FILE") ? OFFER_NAMED_FILES
                   : ends_with(placeholder, "FILE")  ? OFFER_FILES
                   : ends_with(placeholder, "DIR")   ? OFFER_FOLDERS
                                                     : OFFER_NOTHING};
}

static Offer value_offer(const Flag *flag) {
    return offer_for(flag->value, flag_choices(flag));
}

static Offer operand_offer(const Command *command) {
    return offer_for(command->operand, spelled_choices(command->operand));
}

static Flags flags_of(const Command *command) {
    static const Flag help = {"--help", .help = "show the options and examples"};
    static const Flag version = {"--version", .help = "show dnnc's version"};
    Flags taken = {0};
    for (const Flag *flag = flags; flag->name; flag++)
        if (takes_flag(command, flag))
            PUSH(taken, flag);
    PUSH(taken, &help);
    PUSH(taken, &version);
    return taken;
}

static const char *command_names(void) {
    Strings names = {0};
    for (const Command *command = commands + 1; command->name; command++)
        PUSH(names, command->name);
    return join(names, " ");
}

// The command without a name comes last, since it takes whatever the others leave.
static const Command *after(const Command *command) {
    return command == commands ? NULL : command[1].name ? command + 1 : commands;
}

// ---- bash

static const char *bash_action(Offer offer) {
    static const char *const actions[] = {
        [OFFER_NOTHING] = ":",
        [OFFER_FILES] = "_dnnc_paths -f",
        [OFFER_NAMED_FILES] = "[[ -z $is_after_equals ]] || _dnnc_paths -f",
        [OFFER_FOLDERS] = "_dnnc_paths -d",
        [OFFER_MODELS] = "_dnnc_paths -o plusdirs -f -X '!*.onnx'"};
    return offer.kind == OFFER_WORDS ? format("_dnnc_offer -W '%s'", offer.words)
                                     : actions[offer.kind];
}

static void print_bash_command(Text *text, const Command *command) {
    Flags taken = flags_of(command);
    Strings names = {0};
    text_printf(text, "    %s)\n        case $previous in\n", *command->name ? command->name : "*");
    FOR_EACH (flag, taken) {
        PUSH(names, flag->name);
        if (flag->value)
            text_printf(text, "        %s) %s ;;\n", flag->name, bash_action(value_offer(flag)));
    }
    text_printf(text,
                "        *)\n            if [[ $word == -* ]]; then\n"
                "                _dnnc_offer -W '%s'\n            else\n                %s\n"
                "            fi\n            ;;\n        esac\n        ;;\n",
                join(names, " "), bash_action(operand_offer(command)));
}

const char *bash_completion(void) {
    Text text = {0};
    text_printf(&text,
                "# Completion for dnnc, from `dnnc print bash`.\n"
                "_dnnc_offer() {\n"
                "    local match\n"
                "    while IFS= read -r match; do\n"
                "        COMPREPLY+=(\"$match\")\n"
                "    done < <(compgen \"$@\" -- \"$word\")\n"
                "}\n\n"
                "_dnnc_paths() {\n"
                "    compopt -o filenames 2>/dev/null\n"
                "    _dnnc_offer \"$@\"\n"
                "}\n\n"
                "_dnnc() {\n"
                "    local at=$COMP_CWORD word=${COMP_WORDS[COMP_CWORD]} is_after_equals=\n"
                "    # bash cuts `--flag=VALUE` and `-i NAME=FILE` at the equals sign.\n"
                "    if [[ $word == = ]]; then\n"
                "        word='' is_after_equals=yes\n"
                "    elif [[ ${COMP_WORDS[at - 1]} == = ]]; then\n"
                "        at=$((at - 1)) is_after_equals=yes\n"
                "    fi\n"
                "    [[ -z $is_after_equals || ${COMP_WORDS[at - 1]} == --* ]] || at=$((at - 1))\n"
                "    local previous=${COMP_WORDS[at - 1]} command=${COMP_WORDS[1]}\n"
                "    COMPREPLY=()\n"
                "    if ((COMP_CWORD == 1)); then\n"
                "        command=''\n"
                "        _dnnc_offer -W '%s'\n"
                "    fi\n"
                "    case $command in\n",
                command_names());
    for (const Command *command = commands + 1; command; command = after(command))
        print_bash_command(&text, command);
    text_printf(&text, "    esac\n}\n\ncomplete -F _dnnc dnnc\n");
    return text_string(&text);
}

// ---- zsh

static const char *zsh_text(const char *text) {
    for (const char *special = "\\[]:"; *special; special++)
        text = replace_all(text, format("%c", *special), format("\\%c", *special));
    return text;
}

static const char *zsh_action(const char *placeholder, Offer offer) {
    static const char *const actions[] = {[OFFER_NOTHING] = " ",
                                          [OFFER_FILES] = "_files",
                                          [OFFER_NAMED_FILES] = "{compset -P 1 \"*=\" && _files}",
                                          [OFFER_FOLDERS] = "_files -/",
                                          [OFFER_MODELS] = "_files -g \"*.onnx\""};
    return format(":%s:%s", zsh_text(placeholder),
                  offer.kind == OFFER_WORDS ? format("(%s)", offer.words) : actions[offer.kind]);
}

static void print_zsh_command(Text *text, const Command *command) {
    Flags taken = flags_of(command);
    Strings rules = {0};
    FOR_EACH (flag, taken)
        PUSH(rules, format("*%s%s[%s]%s", flag->name,
                           flag->value && starts_with(flag->name, "--") ? "=" : "",
                           zsh_text(flag_help(flag)),
                           flag->value ? zsh_action(flag->value, value_offer(flag)) : ""));
    if (command->operand)
        PUSH(rules, zsh_action(command->operand, operand_offer(command)));
    if (*command->name)
        text_printf(text, "    %s)\n        shift words\n        ((CURRENT--))\n", command->name);
    else
        text_printf(text, "    *)\n");
    text_printf(text, "        _arguments");
    FOR_EACH (rule, rules)
        text_printf(text, " \\\n            %s", as_shell_word(rule));
    text_printf(text, " && result=0\n        ;;\n");
}

const char *zsh_completion(void) {
    Text text = {0};
    text_printf(&text, "#compdef dnnc\n# Completion for dnnc, from `dnnc print zsh`.\n"
                       "_dnnc() {\n    local result=1 command=$words[2]\n    local -a known=(\n");
    for (const Command *command = commands + 1; command->name; command++)
        text_printf(&text, "        %s\n",
                    as_shell_word(format("%s:%s", command->name, command->help)));
    text_printf(&text, "    )\n    if ((CURRENT == 2)); then\n        command=''\n"
                       "        _describe command known && result=0\n    fi\n"
                       "    case $command in\n");
    for (const Command *command = commands + 1; command; command = after(command))
        print_zsh_command(&text, command);
    text_printf(&text, "    esac\n    return result\n}\n\n"
                       "if [[ $funcstack[1] == _dnnc ]]; then\n    _dnnc \"$@\"\n"
                       "else\n    compdef _dnnc dnnc\nfi\n");
    return text_string(&text);
}

// ---- fish

static const char *fish_action(Offer offer) {
    static const char *const actions[] = {[OFFER_NOTHING] = "-f",
                                          [OFFER_FILES] = "-F",
                                          [OFFER_NAMED_FILES] = "-F",
                                          [OFFER_FOLDERS] = "-f -a '(__fish_complete_directories)'",
                                          [OFFER_MODELS] =
                                              "-f -k -a '(__fish_complete_suffix .onnx)'"};
    return offer.kind == OFFER_WORDS ? format("-f -a '%s'", offer.words) : actions[offer.kind];
}

const char *fish_completion(void) {
    Text text = {0};
    text_printf(&text,
                "# Completion for dnnc, from `dnnc print fish`.\n"
                "function __dnnc_command_is\n"
                "    set -l words (commandline -opc)\n"
                "    contains -- \"$words[2]\" %s; or set words[2] ''\n"
                "    test \"$words[2]\" = \"$argv[1]\"\nend\n",
                command_names());
    for (const Command *command = commands; command->name; command++) {
        const char *start = format("complete -c dnnc -n '__dnnc_command_is %s'", command->name);
        text_printf(&text, "\n%s %s\n", start, fish_action(operand_offer(command)));
        if (*command->name)
            text_printf(&text, "complete -c dnnc -n __fish_is_first_arg -a %s -d %s\n",
                        command->name, as_shell_word(command->help));
        Flags taken = flags_of(command);
        FOR_EACH (flag, taken)
            text_printf(&text, "%s -%s %s%s -d %s\n", start,
                        starts_with(flag->name, "--") ? "l" : "o",
                        flag->name + strspn(flag->name, "-"),
                        flag->value ? format(" -r %s", fish_action(value_offer(flag))) : "",
                        as_shell_word(flag_help(flag)));
    }
    return text_string(&text);
}
