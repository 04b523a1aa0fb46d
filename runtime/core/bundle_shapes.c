// The outputs' shapes, before a run.
#include "runtime/core/bundle_runtime.h"

#include "runtime/core/bundle_scalar.h"

static bundle_status bind_sizes(bundle_context *run, const bundle_tensor *inputs) {
    const bundle_info *info = &bundle_compiled.info;
    for (int dim = 0; dim < info->dim_count; dim++)
        run->dims[dim] = run->held_dims[dim];
    for (int i = 0; i < info->input_count; i++)
        TRY(bundle_bind_shape(run, &info->inputs[i], &inputs[i]));
    TRY(bundle_bind_state(run));
    // A size that only a training batch's labels have.
    for (int dim = 0; dim < info->dim_count; dim++)
        run->dims[dim] = run->dims[dim] < 0 ? info->dims[dim].min : run->dims[dim];
    return BUNDLE_OK;
}

static void begin_shape(bundle_shape *shape, const bundle_port *port) {
    *shape = (bundle_shape){.rank = port->rank, .elements = -1};
    for (int axis = 0; axis < port->rank; axis++)
        shape->shape[axis] = port->shape[axis] < 0 ? BUNDLE_EXTENT_COMPUTED : port->shape[axis];
}

static void finish_shape(bundle_shape *shape) {
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank && elements >= 0; axis++)
        elements = shape->shape[axis] < 0 ? -1 : size_product(elements, shape->shape[axis]);
    shape->kind = elements >= 0          ? BUNDLE_SHAPE_EXACT
                  : shape->elements >= 0 ? BUNDLE_SHAPE_BOUNDED
                                         : BUNDLE_SHAPE_UNBOUNDED;
    shape->elements = elements >= 0 ? elements : max_int(shape->elements, 0);
}

bundle_status bundle_infer_shapes_tensors(bundle_context *context, const bundle_tensor *inputs,
                                          bundle_shape *shapes) {
    const bundle_info *info = &bundle_compiled.info;
    if (!context)
        return BUNDLE_ERROR_ARGUMENT;
    if ((!shapes && info->output_count) || (!inputs && info->input_count))
        return FAIL_RUN(context, BUNDLE_ERROR_ARGUMENT, "the inputs or the shapes are NULL");
    context->message[0] = '\0';
    TRY(bind_sizes(context, inputs));
    for (int i = 0; i < info->output_count; i++)
        begin_shape(&shapes[i], &info->outputs[i]);
    TRY(bundle_compute_shapes(context, shapes));
    for (int i = 0; i < info->output_count; i++)
        finish_shape(&shapes[i]);
    return BUNDLE_OK;
}
