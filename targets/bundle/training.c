#include "targets/bundle/training.h"

#include <inttypes.h>
#include <stdlib.h>

const Training *training_of(const Bundle *bundle) {
    return bundle->executable->graph->training;
}

static void print_parameter(Text *text, const Learnable *parameter) {
    const Tensor *value = parameter->value;
    Strings extents = {0};
    Strings order = {0};
    for (int axis = 0; axis < value->shape.rank; axis++) {
        PUSH(extents, expr_text(value->shape.at[axis]));
        PUSH(order, format("%d", value->layout.order[axis]));
    }
    text_printf(text, "    {.name = %s,%s .count = %" PRId64 ", .offset = %" PRId64,
                quoted(parameter->name), parameter->is_statistic ? " .is_statistic = 1," : "",
                static_count(value), parameter->offset);
    if (extents.count)
        text_printf(text, ",\n     .rank = %d, .shape = {%s}, .order = {%s}", extents.count,
                    join(extents, ", "), join(order, ", "));
    text_printf(text, "},\n");
}

static const char *exact_number(double value) {
    const char *brief = format("%g", value);
    return strtod(brief, NULL) == value ? brief : format("%.17g", value);
}

static void print_defaults(Text *text, const Bundle *bundle, const bundle_settings *settings) {
    text_printf(text, "    .defaults = {.size = sizeof(%s_settings), .learning_rate = %s,\n",
                bundle->name, exact_number(settings->learning_rate));
    text_printf(text, "                 .momentum = %s, .second_momentum = %s, .epsilon = %s,\n",
                exact_number(settings->momentum), exact_number(settings->second_momentum),
                exact_number(settings->epsilon));
    text_printf(text, "                 .weight_decay = %s, .clip = %s},\n",
                exact_number(settings->weight_decay), exact_number(settings->clip));
}

void print_training_tables(Text *text, const Bundle *bundle, const char *labels) {
    const Training *training = training_of(bundle);
    const bundle_training_program *program = &training->program;
    const bundle_training_info *info = &program->info;
    const char *name = bundle->name;
    if (labels)
        text_printf(text, "\nstatic const %s_port labels = {%s};\n", name, labels);
    text_printf(text, "\nstatic const %s_parameter parameters[] = {\n", name);
    FOR_EACH (parameter, training->parameters)
        print_parameter(text, &parameter);
    if (!training->parameters.count) // as in some parts of a split model
        text_printf(text, "    {.name = NULL},\n");
    text_printf(text, "};\n\nconst %s_training_program %s_compiled_training = {\n", name, name);
    text_printf(text, "    .info.loss = \"%s\", .info.labels = %s,\n", info->loss,
                labels ? "&labels" : "NULL");
    text_printf(text, "    .info.class_count = %" PRId64 ", .info.has_accuracy = %d,\n",
                info->class_count, info->has_accuracy);
    text_printf(text, "    .info.optimizer = \"%s\", .info.moment_count = %d,\n", info->optimizer,
                info->moment_count);
    text_printf(text, "    .info.parameters = parameters, .info.parameter_count = %d,\n",
                training->parameters.count);
    text_printf(text, "    .info.fingerprint = 0x%016" PRIx64 "U,\n", info->fingerprint);
    print_defaults(text, bundle, &program->defaults);
    text_printf(text, "    .decouples_decay = %s,\n", program->decouples_decay ? "true" : "false");
    text_printf(text, "    .learned_count = %" PRId64 ", .total_count = %" PRId64 ",\n",
                program->learned_count, program->total_count);
    text_printf(text, "    .initial_values = %" PRId64 ",\n};\n",
                weight_offset(bundle->executable->weights, training->initial_values)->lo);
}
