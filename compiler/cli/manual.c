#include "compiler/cli/manual.h"

#include "compiler/cli/help.h"

static const char *roff(const char *text) {
    text = replace_all(replace_all(text, "\\", "\\e"), "-", "\\-");
    return format("\\&%s", replace_all(replace_all(text, "'", "\\(aq"), "`", "\\(ga"));
}

static void print_entry(Text *page, const char *term, const char *value, const char *meaning) {
    text_printf(page, ".TP\n\\fB%s\\fR", roff(term));
    if (value)
        text_printf(page, " \\fI%s\\fR", roff(value));
    text_printf(page, "\n%s\n", roff(meaning));
}

static void print_environment(Text *page) {
    static const char *const variables[][2] = {
        {"CC, CPPFLAGS, CFLAGS, LDFLAGS", "how the commands that run a model build it"},
        {"DNNC_PROGRESS", "if set, progress is shown even where standard error is no terminal"},
        {"DNNC_CACHE", "where builds are cached; by default $XDG_CACHE_HOME/dnnc or ~/.cache/dnnc"},
        {"DNNC_CLANG_RESOURCES", "the folder whose include/ has the headers of $DNNC_LIBCLANG"},
        {"DNNC_DEVICE, DNNC_SCHEDULES", "the defaults of --device and --schedules"},
        {"DNNC_EMULATOR", "a command, such as qemu-aarch64, that runs what a cross compiler built"},
        {"DNNC_LIBCLANG", "the libclang that checks generated code, if not the usual one"},
        {"DNNC_OPENCL_LOADER", "the libOpenCL.so.1 to link with, in place of -lOpenCL"},
        {"DNNC_PROGRAM_CACHE", "a folder for compiled OpenCL kernels, or off"},
        {"NO_COLOR", "turns colour off"},
    };
    text_printf(page, ".SH ENVIRONMENT\n");
    for (int i = 0; i < COUNT_OF(variables); i++)
        print_entry(page, variables[i][0], NULL, variables[i][1]);
}

const char *man_page(void) {
    Text page = {0};
    text_printf(&page, ".TH DNNC 1 \"\" dnnc \"User Commands\"\n.SH NAME\n"
                       "dnnc \\- compile an ONNX model to standalone C or OpenCL\n.SH SYNOPSIS\n"
                       "\\fBdnnc\\fR [\\fICOMMAND\\fR] \\fIMODEL.onnx\\fR [\\fIOPTION\\fR]...\n"
                       ".SH DESCRIPTION\n"
                       "dnnc writes a bundle: a folder of C sources, weights and a Makefile,\n"
                       "which needs nothing from dnnc.\n"
                       "Its header tells how to call the model.\n"
                       "The commands that run a model build that very code.\n.SH COMMANDS\n");
    for (const Command *command = commands; command->name; command++)
        print_entry(&page, command_title(command), command->operand, command->help);
    text_printf(&page, ".SH OPTIONS\n");
    Sections sections = sections_of(NULL);
    FOR_EACH (section, sections) {
        text_printf(&page, ".SS %s\n", section.title);
        FOR_EACH (flag, section.flags)
            print_entry(&page, flag->name, flag->value, flag_help(flag));
    }
    text_printf(&page, ".SS Any command\n");
    print_entry(&page, "-h, --help", NULL, "show the command's options and examples");
    print_entry(&page, "--version", NULL, "show dnnc's version");
    print_environment(&page);
    text_printf(&page, ".SH EXIT STATUS\n");
    print_entry(&page, "0", NULL, "success");
    print_entry(&page, "1", NULL, "a bad or unsupported model, bad input or a failed check");
    print_entry(&page, "2", NULL, "bad usage");
    text_printf(&page, ".SH EXAMPLES\n.nf\n");
    for (const Command *command = commands; command->name; command++) {
        Strings examples = examples_of(command);
        FOR_EACH (example, examples)
            text_printf(&page, "%s\n", roff(example));
    }
    text_printf(&page, ".fi\n");
    return text_string(&page);
}
