#include "compiler/onnx/lower/moved_strings.h"

typedef enum {
    GIVES_STRINGS,
    GIVES_LABELS, // strings too, but those that are indices into labels stay so
    GIVES_NUMBERS,
} Result;

typedef struct {
    const char *operators;
    const char *inputs; // the positions whose elements reach the outputs; NULL for all
    Result result;
} Mover;

static const Mover movers[] = {
    {"Flatten Gather Reshape Squeeze Unsqueeze ai.onnx.ml.ArrayFeatureExtractor", "0",
     GIVES_LABELS},
    {"CenterCropPad Compress DepthToSpace DynamicSlice Expand GatherElements GatherND "
     "ReverseSequence Slice SpaceToDepth Split Tile Transpose Trilu",
     "0"},
    {"Concat", NULL},
    {"OneHot", "2"},
    {"Pad Scatter ScatterElements ScatterND", "0 2"},
    {"TensorScatter", "0 1"},
    {"Where", "1 2"},
    {"Shape Size", "0", GIVES_NUMBERS},
};

static Integers moved_positions(const Call *call, const Mover *mover) {
    Integers positions = {0};
    FOR_EACH (value, call->inputs)
        if (value &&
            (!mover->inputs || holds_text(split(mover->inputs, " "), format("%d", value_index))))
            PUSH(positions, value_index);
    return positions;
}

// NULL unless the call moves strings.
static const Mover *find_mover(const Call *call) {
    FOR_EACH (value, call->inputs)
        for (int i = 0; value && holds_strings(value) && i < COUNT_OF(movers); i++)
            if (holds_text(split(movers[i].operators, " "), call->row->name))
                return &movers[i];
    return NULL;
}

// Replaces the inputs by tensors of numbers, and returns what makes strings of those again.
static Value expose_numbers(Call *call, const Mover *mover) {
    if (!same_text(string_attribute(call, "reduction", "none"), "none") ||
        find_attribute(call, "value"))
        unsupported("arithmetic on strings is not supported");
    Value first = *input_value(call, 0);
    if (mover->result != GIVES_STRINGS && holds_strings(&first) && !first.slab && !first.present) {
        call->inputs.at[0] = tensor_value(first.tensor);
        return first;
    }
    Integers positions = moved_positions(call, mover);
    if (!positions.count)
        fail("an input is missing");
    StringTensor *moved = NEW_ARRAY(StringTensor, positions.count);
    FOR_EACH (position, positions)
        moved[position_index] = string_input(call, (int)position);
    share_slab(moved, positions.count);
    FOR_EACH (position, positions)
        call->inputs.at[position] = tensor_value(moved[position_index].spans);
    return *string_value(moved[0]);
}

void build_call(Call *call) {
    const Mover *mover = find_mover(call);
    Value strings = mover ? expose_numbers(call, mover) : (Value){0};
    Tensor *first = call->row->build(call);
    if (first)
        set_output(call, 0, first);
    FOR_EACH (output, call->outputs)
        if (output && mover && mover->result != GIVES_NUMBERS)
            set_output_value(call, output_index, with_elements(&strings, output->tensor));
}
