// Tools disagree on how to number input_N.pb files once inputs have defaults: some count every
// input, and others only those without one. So the tensors' own names decide if they can. Otherwise
// the files count only the inputs without a default, unless a number is too high for that.
#include "compiler/tools/run/input_files.h"

#include "compiler/support/text.h"
#include "compiler/tools/run/data.h"

#include <string.h>

const char *path_of_input(InputFiles files, const char *input) {
    for (int i = files.count - 1; i >= 0; i--) // the last -i prevails
        if (same_text(files.at[i].input, input))
            return files.at[i].path;
    return NULL;
}

static InputFile parse_named_file(ModelInputs inputs, const char *argument) {
    bool has_defaults = false;
    FOR_EACH (input, inputs) {
        const char *prefix = format("%s=", input.name);
        if (starts_with(argument, prefix))
            return (InputFile){input.name, argument + strlen(prefix)};
        has_defaults = has_defaults || has_default(input);
    }
    fail("-i %s: the model has no such input; it has: %s%s", argument, list_inputs(inputs, false),
         has_defaults ? format("; and with defaults: %s", list_inputs(inputs, true)) : "");
}

// None, unless each file's tensor is named after an input of its own.
static InputFiles match_by_name(ModelInputs inputs, const char *folder, Integers numbers) {
    InputFiles files = {0};
    FOR_EACH (number, numbers) {
        const char *path = numbered_path(folder, "input", number);
        const char *name = stored_name(path);
        if (!*name || !input_named(inputs, name) || path_of_input(files, name))
            return (InputFiles){0};
        PUSH(files, (InputFile){name, path});
    }
    return files;
}

// An input without a default gets its path even if there is no such file, which reading reports.
static InputFiles match_by_position(ModelInputs inputs, const char *folder, Integers numbers) {
    ModelInputs required = {0};
    FOR_EACH (input, inputs)
        if (!has_default(input))
            PUSH(required, input);
    int64_t highest = -1;
    FOR_EACH (number, numbers)
        highest = MAX(highest, number);
    if (highest >= inputs.count)
        fail("%s: no input takes this file, since the model has %d input%s",
             numbered_path(folder, "input", highest), inputs.count, plural(inputs.count));
    ModelInputs counted = highest < required.count ? required : inputs;
    InputFiles files = {0};
    FOR_EACH (input, counted) {
        const char *path = numbered_path(folder, "input", input_index);
        if (!has_default(input) || path_exists(path))
            PUSH(files, (InputFile){input.name, path});
    }
    return files;
}

InputFiles find_input_files(const Model *model, Strings named, const char *folder) {
    ModelInputs inputs = model_inputs(model);
    InputFiles files = {0};
    if (folder) {
        Integers numbers = file_numbers(folder, "input");
        files = match_by_name(inputs, folder, numbers);
        if (!files.count)
            files = match_by_position(inputs, folder, numbers);
    }
    FOR_EACH (argument, named)
        PUSH(files, parse_named_file(inputs, argument));
    FOR_EACH (input, inputs)
        if (folder && !has_default(input) && !path_of_input(files, input.name))
            fail("%s: no input_N.pb file holds the input '%s'", folder, input.name);
    return files;
}
