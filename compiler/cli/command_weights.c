// Writes a retrained model's weights for a program that is already out there. The program's own
// weights file tells how it was compiled, and the fingerprints show that the code is the same.
#include "compiler/cli/commands.h"

#include "compiler/cli/flags.h"
#include "compiler/support/terminal.h"
#include "targets/bundle/weights_file.h"

#include <string.h>

static void apply_recorded(Options *options, const char *word) {
    size_t length = strcspn(word, "=");
    const char *value = word[length] ? word + length + 1 : "";
    for (const Flag *flag = flags; flag->name; flag++) {
        if (is_recorded(flag) && same_text(flag->name, format("%.*s", (int)length, word))) {
            flag->apply(options, flag, value);
            PUSH(options->compile.flags, word);
            return;
        }
    }
    fail("'%s' was compiled with %s, which this release of dnnc does not know",
         options->old_weights_path, word);
}

void command_weights(const Options *options) {
    const char *path = options->new_weights_path;
    if (!options->old_weights_path || !path)
        bad_usage("weights needs --like with the program's weights file, and -o with the new one");
    Weights old = read_updatable_file(options->old_weights_path);
    Options recorded = *options;
    FOR_EACH (word, old.flags)
        apply_recorded(&recorded, word);
    recorded.compile.name = "model";
    recorded.compile.is_updatable = true;
    check_options(&recorded);
    const Weights *weights =
        compile(read_model(options->path), &recorded.compile).bundle->executable->weights;
    if (weights->fingerprint != old.fingerprint)
        fail("%s gives other code than the model behind '%s', so that program would refuse its "
             "weights. Its operators, attributes, shapes, inputs and outputs must be the same, and "
             "so must the release of dnnc and any --tuning file",
             options->path, options->old_weights_path);
    Strings sources = files_read();
    FOR_EACH (source, sources)
        if (is_same_file(source, path) && !is_same_file(source, options->old_weights_path))
            bad_usage("-o would overwrite '%s', which is being read", source);
    make_folders(path_folder(path));
    write_file(path, weights_file(weights));
    printf("wrote %s: %s, compiled with %s\n", as_terminal_text(path), format_bytes(weights->bytes),
           as_terminal_text(join(old.flags, " ")));
}
