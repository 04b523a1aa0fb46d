#include "cli/options.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define bad_usage(...) fail_as(FAILURE_USAGE, __VA_ARGS__)

typedef enum {
    FLAG_TARGET,
    FLAG_NAME,
    FLAG_ISA,
    FLAG_DIM,
    FLAG_WEIGHTS,
    FLAG_UNOPTIMIZED,
    FLAG_NO_WINOGRAD,
    FLAG_NO_VALIDATE,
    FLAG_DUMP,
    FLAG_OUTPUT,
    FLAG_DATA,
    FLAG_INPUT,
    FLAG_THREADS,
    FLAG_DEVICE,
    FLAG_MAX_MEMORY,
    FLAG_SAVE,
    FLAG_SAVE_FORMAT,
    FLAG_RTOL,
    FLAG_ATOL,
    FLAG_RUNS,
    FLAG_PROFILE,
    FLAG_JSON,
    FLAG_COUNT
} Flag;

enum {
    COMPILE = 1 << COMMAND_COMPILE,
    RUN = 1 << COMMAND_RUN,
    VERIFY = 1 << COMMAND_VERIFY,
    BENCH = 1 << COMMAND_BENCH,
    RUNNING = RUN | VERIFY | BENCH,
    ALL = COMPILE | RUNNING,
};

static const struct {
    const char *name, *value;
    int commands;
    const char *help;
} flags[FLAG_COUNT] = {
    [FLAG_TARGET] = {"-t", "cpu|opencl", ALL, "the target; cpu by default"},
    [FLAG_NAME] = {"--name", "NAME", ALL,
                   "prefix of files and symbols; by default the file's stem"},
    [FLAG_ISA] = {"--isa", "ISA", ALL,
                  "avx2, avx512, neon or portable; by default this machine's best"},
    [FLAG_DIM] = {"--dim", "DIM=N|LO..HI", ALL,
                  "pin or bound a dimension, named by label or as INPUT:AXIS"},
    [FLAG_WEIGHTS] = {"--weights", "embed|file", ALL,
                      "where the weights live; by default, embedded up to 1 MiB"},
    [FLAG_UNOPTIMIZED] = {"-O0", NULL, ALL, "plain loops, with no fusion and no vectors"},
    [FLAG_NO_WINOGRAD] = {"--no-winograd", NULL, ALL, "compute every convolution directly"},
    [FLAG_NO_VALIDATE] = {"--no-validate", NULL, ALL,
                          "do not check the generated code with libclang"},
    [FLAG_DUMP] = {"--dump", "STAGE", ALL, "print the program after a stage of the pipeline"},
    [FLAG_OUTPUT] = {"-o", "DIR", COMPILE,
                     "where to write the bundle; by default generated/NAME-TARGET"},
    [FLAG_DATA] = {"--data", "DIR", RUNNING, "a folder of input_N.pb files"},
    [FLAG_INPUT] = {"-i", "NAME=FILE", RUNNING, "one input, from a .npy or .pb file"},
    [FLAG_THREADS] = {"--threads", "N", RUNNING, "by default, all"},
    [FLAG_DEVICE] = {"--device", "DEVICE", RUNNING,
                     "for OpenCL: gpu, cpu, a number or part of a name"},
    [FLAG_MAX_MEMORY] = {"--max-memory", "SIZE", RUNNING,
                         "the most for data-dependent tensors, such as 512M; 4G by default"},
    [FLAG_SAVE] = {"--save", "DIR", RUN, "write output_N files there"},
    [FLAG_SAVE_FORMAT] = {"--save-format", "npy|pb", RUN, "npy by default"},
    [FLAG_RTOL] = {"--rtol", "X", VERIFY, "compare each element, within atol + rtol * |expected|"},
    [FLAG_ATOL] = {"--atol", "X", VERIFY, "likewise"},
    [FLAG_RUNS] = {"--runs", "N", BENCH, "by default, as many as fit in two seconds"},
    [FLAG_PROFILE] = {"--profile", NULL, BENCH, "also time each kernel"},
    [FLAG_JSON] = {"--json", NULL, BENCH, "print one JSON object"},
};

const char *help_text(void) {
    Text text = {0};
    text_printf(
        &text,
        "dnnc compiles an ONNX model to standalone C or OpenCL.\n\n"
        "  dnnc MODEL.onnx                write a bundle of sources, weights and a Makefile\n"
        "  dnnc run MODEL.onnx            build the bundle, run it and show its outputs\n"
        "  dnnc verify CASE_DIR           check it against every test_data_set_* folder\n"
        "  dnnc verify MODEL.onnx         check it against the unoptimised build\n"
        "  dnnc bench MODEL.onnx          time it\n"
        "  dnnc operators                 list the supported operators\n");
    static const char *const headings[] = {
        [ALL] = "Compiling", [COMPILE] = "Writing a bundle", [RUNNING] = "Running",
        [RUN] = "dnnc run",  [VERIFY] = "dnnc verify",       [BENCH] = "dnnc bench"};
    for (int i = 0; i < FLAG_COUNT; i++) {
        if (!i || flags[i].commands != flags[i - 1].commands)
            text_printf(&text, "\n%s:\n", headings[flags[i].commands]);
        text_printf(&text, "  %-24s %s\n",
                    format("%s %s", flags[i].name, flags[i].value ? flags[i].value : ""),
                    flags[i].help);
    }
    text_printf(&text, "\nExamples:\n  dnnc model.onnx -t opencl\n  dnnc run model.onnx -i "
                       "image=cat.npy --save results\n"
                       "  dnnc bench model.onnx --dim batch=8 --threads 1 --profile\n");
    return text_string(&text);
}

static int parse_choice(Flag flag, const char *value, const char *const *choices) {
    Strings names = {0};
    for (int i = 0; choices[i]; i++) {
        if (same_text(value, choices[i]))
            return i;
        PUSH(names, choices[i]);
    }
    bad_usage("%s cannot be '%s'; choose one of: %s", flags[flag].name, value, join(names, ", "));
}

static int64_t parse_count(Flag flag, const char *text, int64_t least, int64_t most) {
    char *rest;
    errno = 0;
    long long count = strtoll(text, &rest, 10);
    if (errno || rest == text || *rest || count < least || count > most)
        bad_usage("%s needs a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                  flags[flag].name, least, most, text);
    return count;
}

static double parse_number(Flag flag, const char *text, const char **rest) {
    char *end;
    double number = strtod(text, &end);
    if (end == text || !(number >= 0 && number < 1e18) || (!rest && *end))
        bad_usage("%s needs a number that is not negative, not '%s'", flags[flag].name, text);
    if (rest)
        *rest = end;
    return number;
}

static int64_t parse_size(const char *text) {
    static const char *const units[] = {"", "K", "M", "G", "T"};
    const char *unit;
    double size = parse_number(FLAG_MAX_MEMORY, text, &unit);
    unit = replace_all(replace_all(upper_case(unit), "IB", ""), "B", "");
    for (int i = 0; i < COUNT_OF(units); i++)
        if (same_text(unit, units[i]))
            return (int64_t)fmin(ldexp(size, 10 * i), 1e18);
    bad_usage("--max-memory needs a size such as 512M or 2G, not '%s'", text);
}

static DimBound parse_bound(const char *text) {
    const char *equals = strrchr(text, '=');
    if (!equals || equals == text)
        bad_usage("--dim needs DIM=N or DIM=LO..HI, not '%s'", text);
    const char *dots = strstr(equals, "..");
    int64_t lo = parse_count(
        FLAG_DIM, dots ? format("%.*s", (int)(dots - equals - 1), equals + 1) : equals + 1, 0,
        MAX_EXTENT - 1);
    return (DimBound){format("%.*s", (int)(equals - text), text), lo,
                      dots ? parse_count(FLAG_DIM, dots + 2, lo, MAX_EXTENT - 1) : lo};
}

static void apply_compile_flag(CompileOptions *options, Flag flag, const char *value) {
    switch (flag) {
    case FLAG_TARGET:
        options->targets_opencl =
            parse_choice(flag, value, (const char *[]){"cpu", "opencl", NULL});
        break;
    case FLAG_NAME:
        if (!same_text(value, as_identifier(value)))
            bad_usage("--name needs a short C identifier, such as '%s'", as_identifier(value));
        options->name = value;
        break;
    case FLAG_ISA:
        cpu_target(value, true); // refuses an unknown one
        options->isa = value;
        break;
    case FLAG_DIM: PUSH(options->bounds, parse_bound(value)); break;
    case FLAG_WEIGHTS:
        options->weights = parse_choice(flag, value, (const char *[]){"embed", "file", NULL})
                               ? WEIGHTS_IN_FILE
                               : WEIGHTS_EMBEDDED;
        break;
    case FLAG_UNOPTIMIZED: options->is_unoptimized = true; break;
    case FLAG_NO_WINOGRAD: options->avoids_winograd = true; break;
    case FLAG_NO_VALIDATE: options->skips_validation = true; break;
    default: options->dumped_stage = stage_names[parse_choice(flag, value, stage_names)];
    }
}

static void pass_to_driver(Options *options, Flag flag, const char *value) {
    PUSH(options->driver_flags, flags[flag].name);
    if (flags[flag].value)
        PUSH(options->driver_flags, value);
}

static void apply_flag(Options *options, Flag flag, const char *value) {
    enum { MOST_THREADS = 1024 };
    switch (flag) {
    case FLAG_OUTPUT: options->output_folder = value; break;
    case FLAG_DATA: options->data_folder = value; break;
    case FLAG_INPUT:
        if (!strchr(value, '='))
            bad_usage("-i needs NAME=FILE, not '%s'", value);
        PUSH(options->input_files, value);
        break;
    case FLAG_THREADS:
        pass_to_driver(options, flag,
                       format("%" PRId64, parse_count(flag, value, 1, MOST_THREADS)));
        break;
    case FLAG_RUNS:
        pass_to_driver(options, flag, format("%" PRId64, parse_count(flag, value, 1, INT32_MAX)));
        break;
    case FLAG_MAX_MEMORY:
        pass_to_driver(options, flag, format("%" PRId64, parse_size(value)));
        break;
    case FLAG_DEVICE:
    case FLAG_PROFILE:
    case FLAG_JSON: pass_to_driver(options, flag, value); break;
    case FLAG_SAVE: options->save_folder = value; break;
    case FLAG_SAVE_FORMAT:
        options->saves_protobuf = parse_choice(flag, value, (const char *[]){"npy", "pb", NULL});
        break;
    case FLAG_RTOL:
    case FLAG_ATOL:
        options->compares_elements = true;
        *(flag == FLAG_RTOL ? &options->rtol : &options->atol) = parse_number(flag, value, NULL);
        break;
    default: apply_compile_flag(&options->compile, flag, value);
    }
}

// Returns how many of the arguments the flag took.
static int parse_flag(Options *options, char **arguments) {
    const char *word = arguments[0];
    const char *equals = starts_with(word, "--") ? strchr(word, '=') : NULL;
    const char *name = equals ? format("%.*s", (int)(equals - word), word) : word;
    Flag flag = 0;
    while (flag < FLAG_COUNT && !same_text(flags[flag].name, name))
        flag++;
    if (flag == FLAG_COUNT)
        bad_usage("unknown option '%s'", name);
    if (!(flags[flag].commands >> options->command & 1))
        bad_usage("%s does not apply to this command", name);
    const char *value = !flags[flag].value ? "" : equals ? equals + 1 : arguments[1];
    if (flags[flag].value ? !value || !*value : equals != NULL)
        bad_usage(flags[flag].value ? "%s needs a value" : "%s takes no value", name);
    apply_flag(options, flag, value);
    return flags[flag].value && !equals ? 2 : 1;
}

Options parse_options(char **arguments) {
    static const char *const commands[] = {[COMMAND_RUN] = "run",
                                           [COMMAND_VERIFY] = "verify",
                                           [COMMAND_BENCH] = "bench",
                                           [COMMAND_OPERATORS] = "operators"};
    Options options = {.command = COMMAND_COMPILE};
    for (int i = COMMAND_RUN; *arguments && i < COUNT_OF(commands); i++)
        if (same_text(*arguments, commands[i]))
            options.command = (Command)i;
    arguments += options.command != COMMAND_COMPILE;
    while (*arguments) {
        if (same_text(*arguments, "-h") || same_text(*arguments, "--help"))
            return (Options){.command = COMMAND_HELP};
        if (same_text(*arguments, "--version"))
            return (Options){.command = COMMAND_VERSION};
        if (**arguments == '-')
            arguments += parse_flag(&options, arguments);
        else if (options.path || options.command == COMMAND_OPERATORS)
            bad_usage("unexpected argument '%s'", *arguments);
        else
            options.path = *arguments++;
    }
    if (!options.path && options.command != COMMAND_OPERATORS)
        bad_usage("no model is given");
    if (options.compile.isa && options.compile.targets_opencl)
        bad_usage("--isa applies only to the cpu target");
    return options;
}
