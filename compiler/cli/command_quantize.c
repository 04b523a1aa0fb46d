// Quantises a model: runs it on examples, rounds its layers to suit them, and measures the result.
#include "compiler/cli/commands.h"
#include "compiler/cli/flags.h"
#include "compiler/onnx/write/opset.h"
#include "compiler/passes/quant/narrow_operands.h"
#include "compiler/tools/quantize/report.h"

#include <fnmatch.h>
#include <stdio.h>

static void keep_chosen_in_float(Layers layers, Strings globs) {
    FOR_EACH (glob, globs) {
        bool matches_any = false;
        FOR_EACH (layer, layers) {
            bool matches = same_text(glob, layer->name) || !fnmatch(glob, layer->name, 0);
            layer->stays_float = layer->stays_float || matches;
            matches_any = matches_any || matches;
        }
        if (!matches_any)
            bad_usage("--keep-float '%s' matches no layer; the first is named '%s'", glob,
                      layers.at[0]->name);
    }
}

static void expect_work(Layers layers, const char *reason) {
    FOR_EACH (layer, layers)
        if (!layer->stays_float)
            return;
    fail("there is nothing to quantise: %s", reason);
}

static Layers chosen_layers(Model *model, WeightType type, Strings kept) {
    Layers layers = find_layers(model, type == WEIGHT_INT8);
    if (!layers.count)
        unsupported(
            "%s: there is nothing to quantise: its main graph has no Conv, ConvTranspose, "
            "Gemm, MatMul or Gather with fixed float32 weights. A model that is in float16, "
            "or quantised already, has none",
            model->path);
    keep_chosen_in_float(layers, kept);
    // Four bits only save memory, of which a small layer takes none to speak of.
    FOR_EACH (layer, layers)
        layer->stays_float |= type == WEIGHT_INT4 && static_count(layer->weights) < FEWEST_WEIGHTS;
    expect_work(layers, format("each layer is %skept in float32",
                               type == WEIGHT_INT4 ? "too small, or is " : ""));
    return layers;
}

void command_quantize(const Options *options) {
    enum { LISTED = 5 };
    const double usual_validation = 0.2;
    const QuantizeOptions *own = &options->quantize;
    Quantization it = {own->path, .type = own->has_four_bits ? WEIGHT_INT4 : WEIGHT_INT8,
                       .listed = own->listed ? *own->listed : LISTED};
    if (!own->path)
        bad_usage("quantize needs -o OUT.onnx");
    if (own->validation && *own->validation >= 1)
        bad_usage("--validate needs a fraction that is less than 1, such as 0.1");
    Model *model = read_model(options->path);
    expect_raisable(model->proto);
    Examples examples = open_examples(model, options->compile, &options->run,
                                      own->validation ? *own->validation : usual_validation);
    it.examples = &examples;
    it.layers = chosen_layers(model, it.type, own->kept);
    expect_writable(model, (Destination){own->path});

    Calibration calibration = calibrate(model, it.layers, it.type, &examples);
    expect_work(it.layers, "the examples give the layers only zeros");
    int kept = own->kept_count ? *own->kept_count : 0;
    it.listed = MAX(it.listed, kept);
    if (it.listed)
        it.ranked = rank_layers(model, it.layers, &calibration);
    for (int i = 0; i < MIN(kept, it.ranked.count); i++)
        it.ranked.at[i]->stays_float = true;
    expect_work(it.layers, "--keep-costliest keeps every layer in float32");
    Model *quantized = quantized_model(model, it.layers, &calibration);
    it.errors = measure_errors(model, quantized, &calibration);
    it.bytes = write_model_files(
        encode_model(quantized, path_name(data_path(own->path)), model->data_files.count),
        own->path);
    fputs(options->prints_json ? format("%s\n", print_json(quantization_report(&it), false))
                               : describe_quantization(&it),
          stdout);
}
