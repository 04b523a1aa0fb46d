#include "compiler/tools/train/sizes.h"

#include "runtime/training/bundle_npy.h"

#include <inttypes.h>

static NpyArray read_header(const char *path) {
    Bytes file = read_file(path);
    NpyArray array = {0};
    const char *fault = view_npy(file.at, file.count, &array);
    if (fault)
        fail("%s: %s", path, fault);
    for (int axis = 0; axis < array.rank; axis++)
        if (!array.shape[axis])
            fail("%s: the array is empty", path);
    return array;
}

static const Onnx__TensorShapeProto *shape_of(ModelInput input) {
    const Onnx__TypeProto *type = input.declared->type;
    return type && type->tensor_type ? type->tensor_type->shape : NULL;
}

static bool is_fixed(const Onnx__TensorShapeProto__Dimension *dim) {
    return dim->has_dim_value && dim->dim_value >= 0;
}

// Unless the model or --dim has decided the axis.
static void bound_axis(DimBounds *bounds, DimBounds given, ModelInput input, int axis, int64_t lo,
                       int64_t hi) {
    const Onnx__TensorShapeProto__Dimension *dim = shape_of(input)->dim[axis];
    const char *place = format("%s:%d", input.name, axis);
    FOR_EACH (bound, given)
        if (same_text(bound.name, place) || same_text(bound.name, or_empty(dim->dim_param)))
            return;
    if (!is_fixed(dim))
        PUSH(*bounds, (DimBound){place, lo, hi});
}

static DimBounds copy_of(DimBounds given) {
    DimBounds bounds = {0};
    FOR_EACH (bound, given)
        PUSH(bounds, bound);
    return bounds;
}

void pin_batch(CompileOptions *options, const Model *model, int64_t batch) {
    DimBounds bounds = copy_of(options->bounds);
    ModelInputs inputs = model_inputs(model);
    FOR_EACH (input, inputs) {
        const Onnx__TensorShapeProto *shape = shape_of(input);
        if (has_default(input) || !shape || !shape->n_dim)
            continue;
        if (is_fixed(shape->dim[0]) && shape->dim[0]->dim_value != batch)
            fail_as(FAILURE_USAGE, "--batch: the model fixes the first axis of '%s' at %" PRId64,
                    input.name, shape->dim[0]->dim_value);
        bound_axis(&bounds, options->bounds, input, 0, batch, batch);
    }
    options->bounds = bounds;
}

// The numbers of examples that the loop will pass at a time.
static DimBound batch_range(Batching batching, int64_t examples) {
    int64_t held = held_out_count(examples, batching.validation);
    int64_t trained = MAX(examples - held, 1);
    int64_t batch = MIN(batching.batch ? batching.batch : DEFAULT_BATCH, trained);
    int64_t shards = MAX(batching.shards, 1);
    int64_t shard = (batch + shards - 1) / shards;
    int64_t most = MIN(batching.micro_batch ? batching.micro_batch : shard, shard);
    // A pinned batch would become the loop's default.
    bool is_even = trained % most == 0 && held % most == 0 && batch % (most * shards) == 0 &&
                   (batching.batch || most == batch);
    return (DimBound){NULL, is_even ? most : 1, most};
}

static void expect_fit(ModelInput input, const NpyArray *array, const char *path) {
    const Onnx__TensorShapeProto *shape = shape_of(input);
    int extra = array->rank - (int)shape->n_dim;
    bool fits = extra == 0 || extra == 1;
    Strings wanted = {0};
    Strings given = {0};
    for (int axis = 0; axis < (int)shape->n_dim; axis++) {
        const Onnx__TensorShapeProto__Dimension *dim = shape->dim[axis];
        fits = fits && (!is_fixed(dim) || axis + extra == 0 ||
                        dim->dim_value == array->shape[axis + extra]);
        PUSH(wanted, is_fixed(dim) ? format("%" PRId64, dim->dim_value) : "?");
    }
    for (int axis = 0; axis < array->rank; axis++)
        PUSH(given, format("%" PRId64, array->shape[axis]));
    if (!fits)
        fail("%s: the shape [%s] does not hold examples for input '%s', whose shape is [%s]", path,
             join(given, ", "), input.name, join(wanted, ", "));
}

void fit_to_examples(CompileOptions *options, const Model *model, InputFiles files,
                     Batching batching) {
    ModelInputs inputs = model_inputs(model);
    LIST(NpyArray) arrays = {0};
    DimBound batch = {0};
    int64_t only_batch = 0;
    FOR_EACH (input, inputs) {
        const char *path = path_of_input(files, input.name);
        bool may_be_state = options->pairs_caches || options->state_pairs.count;
        if (!path && !keeps_default(model, input) && !may_be_state)
            fail_as(FAILURE_USAGE, "give the examples of input '%s' as -i %s=FILE.npy", input.name,
                    input.name);
        if (path && has_default(input) && !holds_text(options->fed_inputs, input.name))
            PUSH(options->fed_inputs, input.name);
        PUSH(arrays, path && shape_of(input) ? read_header(path) : (NpyArray){0});
        if (!LAST(arrays).data)
            continue;
        expect_fit(input, &LAST(arrays), path);
        if (!LAST(arrays).rank)
            continue;
        batch = batch.hi ? batch : batch_range(batching, LAST(arrays).shape[0]);
        if (LAST(arrays).rank > (int)shape_of(input)->n_dim)
            only_batch = 1;
        else if (is_fixed(shape_of(input)->dim[0]))
            only_batch = shape_of(input)->dim[0]->dim_value;
    }
    batch = only_batch ? (DimBound){NULL, only_batch, only_batch} : batch;
    DimBounds bounds = copy_of(options->bounds);
    FOR_EACH (array, arrays) {
        ModelInput input = inputs.at[array_index];
        int extra = array.data ? array.rank - (int)shape_of(input)->n_dim : 0;
        for (int axis = extra; axis < array.rank; axis++)
            bound_axis(&bounds, options->bounds, input, axis - extra,
                       axis ? array.shape[axis] : batch.lo, axis ? array.shape[axis] : batch.hi);
    }
    options->bounds = bounds;
    NpyArray labels = batching.labels_path ? read_header(batching.labels_path) : (NpyArray){0};
    for (int axis = 1; axis < labels.rank; axis++)
        PUSH(options->training.example_labels, labels.shape[axis]);
}
