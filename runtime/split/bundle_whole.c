// The target's part of a split bundle's runtime: it starts, runs and stops the parts. Part 0 runs
// on the caller's thread, and the others get orders.
#include "runtime/split/bundle_whole.h"

#include "runtime/core/bundle_scalar.h"
#include "runtime/os/bundle_os.h"

#include <stdio.h>
#include <string.h>

const bool bundle_target_has_own_memory = true;

// A part that only gave up for another's sake has BUNDLE_ERROR_TRANSPORT.
static bundle_status first_failure(bundle_context *context, int first, int stop) {
    const Whole *whole = whole_of(context);
    if (bundle_links_are_broken(whole->links))
        return FAIL_RUN(context, BUNDLE_ERROR_TRANSPORT, "%s", whole->transport->error);
    bundle_status status = BUNDLE_OK;
    for (int part = first; part < stop; part++) {
        const PartReport *report = bundle_report_of(whole->links, part);
        if (report->status == BUNDLE_ERROR_TRANSPORT)
            status = FAIL_RUN(context, BUNDLE_ERROR_TRANSPORT, "the parts are out of step");
        else if (report->status != BUNDLE_OK)
            return FAIL_RUN(context, (bundle_status)report->status, "part %d: %s", part,
                            report->message);
    }
    return status;
}

bundle_status bundle_order_part(bundle_context *context, int part, PartOrderKind kind, void *data) {
    Whole *whole = whole_of(context);
    PartOrder *order = whole->order;
    order->kind = kind;
    order->part = whole->parts[part];
    if (!part) {
        bundle_obey(whole->links, whole->transport, order, data, data);
        return first_failure(context, 0, 1);
    }
    // Whatever goes wrong here shows in the links or in the report.
    bundle_send_bytes(whole->links, part, order, bundle_order_bytes());
    if (kind == ORDER_READ)
        bundle_receive_bytes(whole->links, part, data, (size_t)order->bytes);
    else if (data)
        bundle_send_bytes(whole->links, part, data,
                          kind == ORDER_START ? sizeof(PartSettings) : (size_t)order->bytes);
    bundle_report_of(whole->links, 0)->status = BUNDLE_OK;
    bundle_exchange_reports(whole->links, part);
    return first_failure(context, part, part + 1);
}

// ---- A run

static bool is_state_swapped(const bundle_context *run) {
    for (int state = 0; state < bundle_compiled.info.state_count; state++)
        if (run->slots[2 * (size_t)state] != whole_of(run)->slots[2 * (size_t)state])
            return true;
    return false;
}

// An output that is too small is refused before any part works, if its shape is known.
static bundle_status check_ports(bundle_context *run) {
    const bundle_info *info = &bundle_compiled.info;
    bool is_on_device = false;
    for (int i = 0; i < info->input_count; i++)
        is_on_device = is_on_device || run->inputs[i].device_buffer;
#ifdef BUNDLE_TRAINS
    const int output_count = run->trainer.action == ACTION_RUN ? info->output_count : 0;
#else
    const int output_count = info->output_count;
#endif
    for (int i = 0; i < output_count; i++) {
        const bundle_tensor *output = &run->outputs[i];
        bool is_known = true;
        for (int axis = 0; axis < output->rank; axis++)
            is_known = is_known && output->shape[axis] >= 0;
        TRY(is_known ? bundle_check_output(run, i) : BUNDLE_OK);
        is_on_device = is_on_device || output->device_buffer;
    }
    return is_on_device ? FAIL_RUN(run, BUNDLE_ERROR_ARGUMENT,
                                   "a split bundle takes its tensors on the host only")
                        : BUNDLE_OK;
}

// Each part has set the next sizes of its own state, and two may share a dimension.
static bundle_status merge_next_dims(bundle_context *run, const PartReport *report) {
    for (int dim = 0; dim < bundle_compiled.info.dim_count; dim++) {
        const int64_t size = report->next_dims[dim];
        if (size >= 0 && run->next_dims[dim] >= 0 && size != run->next_dims[dim])
            return FAIL_RUN(run, BUNDLE_ERROR_SHAPE, "the state's '%s' would be both %lld and %lld",
                            bundle_compiled.info.dims[dim].name, (long long)run->next_dims[dim],
                            (long long)size);
        run->next_dims[dim] = max_int(run->next_dims[dim], size);
    }
    return BUNDLE_OK;
}

static void add_up_reports(bundle_context *run) {
    Whole *whole = whole_of(run);
    double results[PART_RESULTS] = {0};
    for (int part = 0; part < bundle_part_count(); part++) {
        const PartReport *report = bundle_report_of(whole->links, part);
        run->launch_count += report->launch_count;
        run->pool_bytes_wanted = max_int(run->pool_bytes_wanted, report->pool_bytes_wanted);
        for (int i = 0; i < PART_RESULTS; i++)
            results[i] += report->results[i];
    }
    for (int i = 0; i < PART_RESULTS; i++)
        whole->results[i][0] = (float)results[i];
}

bundle_status bundle_run_parts(bundle_context *run) {
    Whole *whole = whole_of(run);
    PartOrder *order = whole->order;
    const size_t dims = (size_t)bundle_compiled.info.dim_count;
    TRY(check_ports(run));
    TRY(first_failure(run, 0, 0));
    order->kind = ORDER_RUN;
    order->swaps_state = is_state_swapped(run);
    memcpy(order->dims, run->dims, dims * sizeof *run->dims);
    memcpy(order->dims + dims, run->next_dims, dims * sizeof *run->dims);
#ifdef BUNDLE_TRAINS
    memcpy(order->trainer, &run->trainer, sizeof run->trainer);
#endif
    for (int part = 1; part < bundle_part_count(); part++) {
        order->part = whole->parts[part];
        bundle_send_bytes(whole->links, part, order, bundle_order_bytes());
    }
    order->part = whole->parts[0];
    bundle_obey(whole->links, whole->transport, order, run->inputs, run->outputs);
    bundle_exchange_reports(whole->links, ALL_PEERS);
    add_up_reports(run);
    TRY(first_failure(run, 0, bundle_part_count()));
    for (int part = 0; part < bundle_part_count(); part++)
        TRY(merge_next_dims(run, bundle_report_of(whole->links, part)));
    return BUNDLE_OK;
}

// ---- Models and contexts. Each context loads the parts, so a model only keeps its options.

static bool copy_text(char *to, size_t room, const char *text, size_t length) {
    memcpy(to, text, length < room ? length : 0);
    return length < room;
}

#define COPY_OPTION(field, text) (!(text) || copy_text(field, sizeof(field), text, strlen(text)))

bundle_status bundle_target_load(bundle_model *model, const bundle_options *options) {
    const SplitProgram *program = &bundle_compiled_split;
    if (options->weights || options->opencl_queue)
        return FAIL_CREATION(options, BUNDLE_ERROR_ARGUMENT,
                             "a split bundle takes neither `weights` nor `opencl_queue`");
    PartSettings *settings = model->device_state[0] = bundle_os_allocate(sizeof *settings);
    if (!settings)
        return FAIL_CREATION(options, BUNDLE_ERROR_MEMORY, "out of memory");
    *settings = (PartSettings){.skips_weights_check = options->skip_weights_check,
                               .micro_batch = program->micro_batch,
                               .batch_dim = program->batch_dim,
                               .cuts_outputs = program->cuts_outputs};
    const char *path = options->weights_path ? options->weights_path : "";
    size_t folder = strlen(path);
    while (folder && !strchr(PATH_SEPARATORS, path[folder - 1]))
        folder--;
    return copy_text(settings->weights_folder, sizeof settings->weights_folder, path, folder) &&
                   COPY_OPTION(settings->program_cache, options->program_cache) &&
                   COPY_OPTION(settings->device, options->device) &&
                   COPY_OPTION(settings->schedules, options->schedules)
               ? BUNDLE_OK
               : FAIL_CREATION(options, BUNDLE_ERROR_ARGUMENT, "a text in the options is too long");
}

void bundle_target_unload(bundle_model *model) {
    bundle_os_free(model->device_state[0]);
    model->device_state[0] = NULL;
}

static bundle_status connect_parts(bundle_context *context, const bundle_options *options) {
    const size_t slot_bytes = (size_t)bundle_compiled.slot_count * sizeof *context->slots;
    const size_t bytes = sizeof(Whole) + slot_bytes + bundle_order_bytes();
    bundle_transport *transport =
        options->transport && options->transport->process_count > 1 ? options->transport : NULL;
    context->transport = NULL; // to the common runtime, all the parts together are one process
    if (options->shards)
        return FAIL_CREATION(options, BUNDLE_ERROR_ARGUMENT, "a split model cannot have shards");
    if (transport && (transport->rank || transport->process_count != bundle_part_count()))
        return FAIL_CREATION(options, BUNDLE_ERROR_ARGUMENT,
                             "only process 0 of %d can create a context", bundle_part_count());
    Whole *whole = context->device_state.pointers[0] = bundle_os_allocate(bytes);
    if (whole) {
        memset(whole, 0, bytes);
        memcpy(whole->slots, context->slots, slot_bytes);
        whole->order = (void *)(whole->slots + bundle_compiled.slot_count);
        whole->transport = transport;
        if (transport)
            whole->links = bundle_open_links(transport);
        else
            whole->threads = bundle_start_part_threads(&whole->transport, &whole->links);
    }
    return whole && whole->links
               ? BUNDLE_OK
               : FAIL_CREATION(options, BUNDLE_ERROR_MEMORY, "out of memory or of threads");
}

// NOLINTNEXTLINE(readability-non-const-parameter): other targets use the memory
bundle_status bundle_target_start(bundle_context *context, char *memory,
                                  const bundle_options *options) {
    (void)memory;
    TRY(connect_parts(context, options));
    Whole *whole = whole_of(context);
    PartSettings settings = *(const PartSettings *)context->model->device_state[0];
    settings.threads = options->threads;
    settings.pool_bytes = (int64_t)options->pool_bytes;
    context->weights = WEIGHTS_ADDRESS;
    memcpy(whole->order->dims, context->max_dims,
           (size_t)bundle_compiled.info.dim_count * sizeof *context->max_dims);
    for (int part = 0; part < bundle_part_count(); part++) {
        const bundle_status status = bundle_order_part(context, part, ORDER_START, &settings);
        const PartReport *report = bundle_report_of(whole->links, part);
        whole->parts[part] = report->part;
        if (status != BUNDLE_OK)
            return FAIL_CREATION(options, status, "%s", context->message);
        const size_t length = strlen(whole->device_name);
        snprintf(whole->device_name + length, sizeof whole->device_name - length, "%s%.200s",
                 part ? " + " : "", report->message);
        context->threads = (int)max_int(context->threads, report->threads);
    }
    return BUNDLE_OK;
}

void bundle_target_stop(bundle_context *context) {
    Whole *whole = whole_of(context);
    if (!whole)
        return;
    for (int part = 0; part < bundle_part_count(); part++)
        if (whole->parts[part])
            bundle_order_part(context, part, ORDER_STOP, NULL);
    if (whole->threads)
        bundle_stop_part_threads(whole->threads);
    else
        bundle_close_links(whole->links);
    bundle_os_free(whole);
}

const char *bundle_device_name(const bundle_context *context) {
    return context ? whole_of(context)->device_name : "";
}

// ---- What the parts do for themselves

int bundle_target_threads(int wanted) {
    return wanted;
}

void bundle_target_share(bundle_function *function, const int64_t *args, int64_t tasks,
                         int threads) {
    (void)threads;
    for (int64_t task = 0; task < tasks; task++)
        function(args, task, NULL);
}

bundle_status bundle_target_launch(bundle_context *run, int step, const int64_t *args, int count) {
    (void)args, (void)count;
    return FAIL_RUN(run, BUNDLE_ERROR_ARGUMENT, "a split bundle has no step %d of its own", step);
}

bundle_status bundle_target_wait(bundle_context *run) {
    (void)run;
    return BUNDLE_OK;
}

int bundle_device_count(void) {
    return 0;
}

bundle_status bundle_get_device(int position, bundle_device *device) {
    (void)position, (void)device;
    return BUNDLE_ERROR_DEVICE;
}
