// Times candidate tiles and blocks, and keeps the winners in a tuning file.
#include "compiler/cli/commands.h"
#include "compiler/cli/flags.h"
#include "compiler/support/terminal.h"
#include "compiler/tools/tune/file.h"
#include "compiler/tools/tune/search.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_BUDGET = 300 };

static void check_usage(const Options *options) {
    if (!options->new_tuning_path)
        bad_usage("tune needs -o FILE, the tuning file to write");
    if (options->compile.is_unoptimized)
        bad_usage("-O0 leaves nothing to tune");
    if (options->compile.dumped_stage)
        bad_usage("--dump does not apply to tune, which compiles the model many times");
    if (has_several_sets(&options->compile))
        bad_usage("tune takes one instruction set, and --isa %s names several",
                  options->compile.isa);
}

// Whatever is wrong with the file should show before the budget is spent.
static Tuning *prepare_file(const Options *options) {
    const char *path = options->new_tuning_path;
    Tuning *tuning = open_tuning(path);
    make_folders(path_folder(path));
    if (access(path_folder(path), W_OK))
        fail("cannot write '%s': %s", path, strerror(errno));
    if (options->compile.tuning)
        copy_choices(tuning, options->compile.tuning);
    tuning->has_been_reported = true; // trials leave entries unused all the time
    return tuning;
}

static void start(Laboratory *lab) {
    lab->workshop.activity = "building and timing the untuned model";
    JobResult result = make_untuned_build(lab);
    if (result.end == JOB_FAILED)
        fail_as(result.kind, "%s", result.message);
    if (result.end == JOB_STOPPED && is_interrupted())
        fail("interrupted before anything was learnt");
    if (result.end == JOB_STOPPED)
        fail("%g s were not enough to build and time the untuned model; raise --budget",
             lab->workshop.budget);
}

static void print_findings(const Laboratory *lab, Findings findings, const char *path) {
    clear_progress();
    printf("tried %d candidate%s in %d build%s and %.0f s on %s%s\n", findings.tried,
           plural(findings.tried), findings.builds, plural(findings.builds),
           clock_seconds() - lab->workshop.started, as_terminal_text(lab->device),
           findings.failed ? format("; %d failed", findings.failed) : "");
    double ms = lab->untuned->ms;
    if (!findings.time_ratio)
        puts("there was no time to check the file's choices, which stay as they were");
    else if (findings.choices)
        printf("with %d choice%s, a run takes %.4g ms instead of %.4g: %.3g times as fast\n",
               findings.choices, plural(findings.choices), ms * findings.time_ratio, ms,
               1 / findings.time_ratio);
    else
        printf("nothing was clearly faster than the untuned build's %.4g ms\n", ms);
    if (!findings.is_complete)
        puts("candidates are left: tune into the same file again, or raise --budget");
    printf("wrote %s\n", as_terminal_text(path));
    printf("next: compile with the same options and %s\n",
           styled(stdout, STYLE_COMMAND,
                  as_terminal_text(format("--tuning %s", as_shell_word(path)))));
}

void command_tune(const Options *options) {
    check_usage(options);
    double budget = options->budget ? options->budget : DEFAULT_BUDGET;
    double now = clock_seconds();
    Tuning *tuning = prepare_file(options);
    catch_interruptions();
    const char *folder = make_temporary_folder(path_join(environment("TMPDIR", "/tmp"), "dnnc-"));
    Laboratory lab = {
        options->path, options->compile, options->run, {folder, budget, now, now + budget}};
    start(&lab);
    print_findings(&lab, search_choices(&lab, tuning), tuning->path);
    if (is_interrupted())
        fail("interrupted; %s holds what was confirmed until then", tuning->path);
}
