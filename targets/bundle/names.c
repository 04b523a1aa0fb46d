// A bundle's name starts all its symbols, so it must clash neither with the runtime's private names
// nor with the system's.
#include "targets/bundle/bundle.h"

#include <ctype.h>
#include <string.h>

bool is_system_prefix(const char *name, bool uses_opencl) {
    // Such as X_OK, timer_create and cl_context. Kernels name their FORMAT_FLOAT16 themselves.
    return holds_text(split("R W X FORMAT", " "), upper_case(name)) ||
           holds_text(split("pthread timer", " "), name) || (uses_opencl && same_text(name, "cl"));
}

static bool is_word_part(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

static bool has_word(const char *text, const char *word) {
    for (const char *at = text; (at = strstr(at, word)); at++)
        if (!is_word_part(at[strlen(word)]))
            return true;
    return false;
}

static bool is_declared(const char *word) {
    return has_word("bundle_run bundle_source bundle_weights bundle_train_step bundle_accumulate "
                    "bundle_evaluate bundle_infer_shapes BUNDLE_OUTPUTS",
                    word) ||
           has_word(embedded_file("bundle_api.h"), word) ||
           has_word(embedded_file("bundle_training.h"), word) ||
           has_word(embedded_file("bundle_trainer.h"), word) ||
           has_word(embedded_file("bundle_transport.h"), word) ||
           has_word(embedded_file("bundle_shards.h"), word) ||
           has_word(embedded_file("bundle_exchange.h"), word) ||
           has_word(embedded_file("bundle_split.h"), word) ||
           has_word(embedded_file("bundle_whole.h"), word) ||
           has_word(embedded_file("bundle_runtime.h"), word);
}

// With the name "plan", the runtime's own plan_context must give way to the type of that name.
static const char *rename_clashes(const char *text, const char *prefix, const char *stand_in) {
    Text result = {0};
    const char *copied = text;
    for (const char *at = text; (at = strstr(at, prefix));) {
        bool starts_word = at == text || !is_word_part(at[-1]);
        const char *rest = at += strlen(prefix);
        while (is_word_part(*at))
            at++;
        if (starts_word && is_declared(format("%s%.*s", stand_in, (int)(at - rest), rest))) {
            text_printf(&result, "%.*s_", (int)(at - copied), copied);
            copied = at;
        }
    }
    return format("%s%s", text_string(&result), copied);
}

const char *with_prefix(const Bundle *bundle, const char *text) {
    const char *lower = format("%s_", bundle->name);
    const char *upper = upper_case(lower);
    if (!starts_with(upper, "BUNDLE_"))
        text = rename_clashes(rename_clashes(text, lower, "bundle_"), upper, "BUNDLE_");
    // The marks keep a name that itself contains the word from being replaced again.
    text = replace_all(replace_all(text, "bundle_", "\1"), "BUNDLE_", "\2");
    return replace_all(replace_all(text, "\1", lower), "\2", upper);
}
