// In a bundle that trains, the bench driver times a whole step, on seeded labels.
#include "bench/driver/bundle_bench.h"
#include "runtime/core/bundle_runtime.h"

#include <stdlib.h>
#include <string.h>

static bundle_tensor seeded_labels(const bundle_context *context, const bundle_tensor *inputs) {
    const bundle_info *info = bundle_describe();
    const bundle_port *port = bundle_describe_training()->labels;
    const int64_t classes = bundle_describe_training()->class_count;
    bundle_tensor labels = {.type = port->type, .rank = port->rank};
    for (int axis = 0; axis < port->rank; axis++) {
        const int64_t extent = port->shape[axis];
        labels.shape[axis] = extent >= 0 ? extent : context->max_dims[BUNDLE_EXTENT_DIM(extent)];
        for (int i = 0; extent < 0 && i < info->input_count; i++)
            for (int own = 0; own < inputs[i].rank; own++)
                if (info->inputs[i].shape[own] == extent)
                    labels.shape[axis] = inputs[i].shape[own];
    }
    labels.capacity = (size_t)bench_tensor_bytes(&labels);
    labels.data = bench_allocate(labels.capacity);
    for (size_t i = 0; i < labels.capacity / bundle_type_bytes(labels.type); i++) {
        if (labels.type == BUNDLE_INT64)
            ((int64_t *)labels.data)[i] = classes ? (int64_t)(i * 7919 % (uint64_t)classes) : 0;
        else
            ((float *)labels.data)[i] = (float)(i % 3 == 0);
    }
    return labels;
}

bundle_status bench_run(bundle_context *context, const bundle_tensor *inputs,
                        bundle_tensor *outputs) {
    (void)outputs;
    const int count = bundle_describe()->input_count;
    bundle_tensor batch[count + 1];
    memcpy(batch, inputs, (size_t)count * sizeof *batch);
    batch[count] =
        bundle_describe_training()->labels ? seeded_labels(context, inputs) : (bundle_tensor){0};
    const bundle_status status = bundle_train_step_tensors(context, batch, NULL);
    bundle_os_free(batch[count].data);
    return status;
}
