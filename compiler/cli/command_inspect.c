// Describes a model and its build, as text, as JSON or as a web page.
#include "compiler/cli/commands.h"
#include "compiler/cli/flags.h"
#include "compiler/support/terminal.h"
#include "compiler/tools/inspect/inspect.h"

void command_inspect(const Options *options) {
    const char *page = options->page_path;
    if (page && options->prints_json)
        bad_usage("give --json or --html, not both");
    if (is_same_file(page, options->path) || is_same_file(page, options->profile_path))
        bad_usage("--html %s would overwrite a file that is being read", page);
    if (options->reads_declarations && options->profile_path)
        bad_usage("--profile needs the kernels, which --declared leaves out");
    FailureKind kind = FAILURE_INVALID;
    Json *report = options->reads_declarations
                       ? inspect_declarations(options->path)
                       : inspect_model(options->path, options->compile, &kind);
    const char *error = member_text(report, "error");
    if (options->profile_path && !error)
        add_profile(report, options->profile_path);
    clear_progress();
    if (page) {
        make_folders(path_folder(page));
        write_bytes(page, bytes_of(report_page(report)));
        printf("wrote %s\n", as_terminal_text(page));
    } else if (options->prints_json) {
        puts(print_json(report, true));
    } else {
        fputs(report_text(report), stdout);
    }
    if (error)
        fail_as(kind, "%s: %s", options->path, error);
}
