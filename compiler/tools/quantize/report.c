#include "compiler/tools/quantize/report.h"

#include "compiler/onnx/read/node.h"

#include <inttypes.h>

static const char *const type_names[] = {
    [WEIGHT_AS_GIVEN] = "float32", [WEIGHT_INT8] = "int8", [WEIGHT_INT4] = "int4"};

static WeightType type_of(const Layer *layer) {
    return layer->stays_float ? WEIGHT_AS_GIVEN : layer->rounded.type;
}

static double same_share(OutputError error) {
    return 1 - (double)error.changed_choices / (double)error.choices;
}

static const char *count_types(Layers layers) {
    Strings parts = {0};
    for (int type = WEIGHT_INT4; type >= WEIGHT_AS_GIVEN; type--) {
        int count = 0;
        FOR_EACH (layer, layers)
            count += type_of(layer) == (WeightType)type;
        if (count)
            PUSH(parts, format("%d in %s", count, type_names[type]));
    }
    return join(parts, ", ");
}

static const char *describe_error(OutputError error) {
    Strings parts = {0};
    if (error.is_float && (error.squares > 0 || !error.changed_shapes))
        PUSH(parts, format("relative error %.2g", relative_error(error)));
    if (error.choices)
        PUSH(parts, format(error.is_float ? "the same largest element in %.1f%% of the rows"
                                          : "%.1f%% of the elements are the same",
                           100 * same_share(error)));
    if (error.changed_shapes)
        PUSH(parts, format("another shape in %" PRId64 " run%s", error.changed_shapes,
                           plural(error.changed_shapes)));
    return join(parts, ", ");
}

const char *describe_quantization(const Quantization *it) {
    Text text = {0};
    int64_t calibrating = it->examples->calibrating.count;
    int64_t held = it->examples->held_out.count;
    text_printf(&text, "calibrated on %" PRId64 " example%s\n", calibrating, plural(calibrating));
    text_printf(&text, "layers: %s\n", count_types(it->layers));
    if (it->ranked.count)
        text_printf(&text, "the costliest, with the relative error that each alone causes:\n");
    for (int i = 0; i < MIN(it->ranked.count, it->listed); i++) {
        const Layer *layer = it->ranked.at[i];
        text_printf(&text, "  %-8.2g %s%s\n", layer->cost, describe_node(layer->node),
                    layer->stays_float ? ", left in float32" : "");
    }
    if (held)
        text_printf(&text, "against float32, on %" PRId64 " held-out example%s:\n", held,
                    plural(held));
    FOR_EACH (error, it->errors)
        text_printf(&text, "  %s: %s\n", error.name, describe_error(error));
    text_printf(&text, "wrote %s, %s\n", it->path, format_bytes(it->bytes));
    return as_terminal_text(text_string(&text));
}

static void put_measure(Json *parent, const char *key, bool is_known, double value) {
    if (is_known)
        put_number(parent, key, value);
    else
        put_null(parent, key);
}

Json *quantization_report(const Quantization *it) {
    Json *report = new_json_object();
    put_text(report, "path", it->path);
    put_number(report, "bytes", (double)it->bytes);
    put_text(report, "weight_type", type_names[it->type]);
    put_number(report, "calibration_examples", (double)it->examples->calibrating.count);
    put_number(report, "held_out_examples", (double)it->examples->held_out.count);
    Json *outputs = put_array(report, "outputs");
    FOR_EACH (error, it->errors) {
        Json *row = put_object(outputs, NULL);
        put_text(row, "name", error.name);
        put_measure(row, "relative_error", error.is_float, relative_error(error));
        put_measure(row, "agreement", error.choices, error.choices ? same_share(error) : 0);
        put_number(row, "changed_shapes", (double)error.changed_shapes);
    }
    Json *layers = put_array(report, "layers");
    FOR_EACH (layer, it->layers) {
        Json *row = put_object(layers, NULL);
        put_text(row, "name", layer->name);
        put_text(row, "operator", layer->node->op_type);
        put_text(row, "type", type_names[type_of(layer)]);
        put_measure(row, "cost", it->ranked.count && layer->rounded.codes, layer->cost);
    }
    return report;
}
