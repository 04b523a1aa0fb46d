// This bundle as one part of a split one. That has checked the inputs and keeps track of the state,
// so a part only calls its run function, and lends its memory.
#include "runtime/split/bundle_part.h"

#include "runtime/core/bundle_scalar.h"

#include <stdio.h>
#include <string.h>

static int read_memory(void *context, int64_t address, int64_t bytes, void *host) {
    return bundle_read(context, address, bytes, host);
}

static int write_memory(void *context, int64_t address, int64_t bytes, void *host) {
    return bundle_write(context, address, bytes, host);
}

bundle_status bundle_send_tensor(bundle_context *run, int peer, int64_t from, int64_t bytes) {
    PartLinks *links = part_of(run)->links;
    return (bundle_status)links->send(links, peer, (PartMemory){read_memory, run, from}, bytes);
}

bundle_status bundle_receive_tensor(bundle_context *run, int peer, int64_t to, int64_t bytes) {
    PartLinks *links = part_of(run)->links;
    return (bundle_status)links->receive(links, peer, (PartMemory){write_memory, run, to}, bytes);
}

void bundle_deliver_tensors(bundle_context *run) {
    part_of(run)->links->deliver(part_of(run)->links);
}

static void stop_part(void *part) {
    bundle_destroy(context_of(part));
    bundle_deallocate(((Part *)part)->stash);
    bundle_deallocate(part);
}

// Room for all of the workspace but its lasting slots. A system backs only what is used of it.
static size_t stash_bytes(const bundle_context *context, int64_t waiting) {
    int64_t bytes = context->workspace_bytes;
#ifdef BUNDLE_TRAINS
    bytes -= context->slots[SLOT_RESULTS] - context->slots[SLOT_VALUES];
#endif
    return (size_t)(waiting * bytes);
}

static void start_part(const PartSettings *settings, const int64_t *max_dims, PartLinks *links,
                       PartReport *report) {
    int64_t largest[bundle_compiled.info.dim_count + 1];
    memcpy(largest, max_dims, (size_t)bundle_compiled.info.dim_count * sizeof *largest);
    int64_t waiting = 0;
    if (settings->micro_batch && largest[settings->batch_dim] > settings->micro_batch) {
        waiting = min_int((largest[settings->batch_dim] - 1) / settings->micro_batch, WAVE - 1);
        largest[settings->batch_dim] = settings->micro_batch;
    }
    char path[sizeof settings->weights_folder + 256];
    snprintf(path, sizeof path, "%s%s", settings->weights_folder,
             bundle_compiled.weights ? "" : bundle_compiled.weights_file);
    bundle_options options = {.size = sizeof options,
                              .message = report->message,
                              .message_bytes = sizeof report->message,
                              .weights_path = path,
                              .device = *settings->device ? settings->device : NULL,
                              .threads = settings->threads,
                              .max_dims = largest,
                              .pool_bytes = (size_t)settings->pool_bytes,
                              .schedules = *settings->schedules ? settings->schedules : NULL,
                              .program_cache =
                                  *settings->program_cache ? settings->program_cache : NULL,
                              .skip_weights_check = settings->skips_weights_check};
    options.context_bytes = bundle_context_bytes(&options);
    Part *part = bundle_allocate_context(sizeof *part + options.context_bytes);
    if (!part) {
        report->status = FAIL_CREATION(&options, BUNDLE_ERROR_MEMORY, "out of memory");
        return;
    }
    *part = (Part){.links = links,
                   .micro_batch = settings->micro_batch,
                   .batch_dim = settings->batch_dim,
                   .cuts_outputs = settings->cuts_outputs};
    options.context_memory = context_of(part);
    bundle_context *context;
    report->status = bundle_create(&context, &options);
    if (report->status != BUNDLE_OK) {
        bundle_deallocate(part);
        return;
    }
    report->part = ADDRESS(part);
    report->threads = bundle_thread_count(context);
    snprintf(report->message, sizeof report->message, "%s", bundle_device_name(context));
    if (waiting && !(part->stash = bundle_allocate_context(stash_bytes(context, waiting))))
        report->status = FAIL_CREATION(&options, BUNDLE_ERROR_MEMORY, "out of memory");
}

static void swap_state(bundle_context *run) {
    for (int state = 0; state < bundle_compiled.info.state_count; state++) {
        int64_t *slots = run->slots + 2 * (size_t)state;
        const int64_t first = slots[0];
        if (bundle_compiled.info.states[state].appended_axis < 0) {
            slots[0] = slots[1];
            slots[1] = first;
        }
    }
}

static int run_part(void *self, const PartOrder *order, const void *inputs, void *outputs,
                    PartReport *report) {
    Part *part = self;
    bundle_context *run = context_of(part);
    const size_t dims = (size_t)bundle_compiled.info.dim_count;
    memcpy(run->next_dims, order->dims + dims, dims * sizeof *run->next_dims);
    run->launch_count = run->pool_bytes_wanted = 0;
    part->order = order;
    part->inputs = inputs;
    part->outputs = outputs;
    part->report = report;
    if (order->swaps_state)
        swap_state(run);
    const bundle_status status = bundle_run_micro_batches(run);
    if (order->swaps_state)
        swap_state(run);
    report->launch_count = run->launch_count;
    report->pool_bytes_wanted = run->pool_bytes_wanted;
    memcpy(report->next_dims, run->next_dims, dims * sizeof *run->next_dims);
    return status;
}

static int64_t address_of(const bundle_context *context, PartPlace place) {
#ifdef BUNDLE_TRAINS
    if (place.slot == INITIAL_VALUES)
        return context->weights + bundle_compiled_training.initial_values + place.offset;
#endif
    return context->slots[place.slot] + place.offset;
}

static PartMemory locate_place(void *part, PartPlace place, int is_read) {
    bundle_context *context = context_of(part);
    return (PartMemory){is_read ? read_memory : write_memory, context, address_of(context, place)};
}

static int copy_within(void *part, PartPlace to, PartPlace from, int64_t bytes) {
    bundle_context *context = context_of(part);
    TRY(bundle_copy(context, address_of(context, to), address_of(context, from), bytes));
#ifdef BUNDLE_TRAINS
    if (from.slot == INITIAL_VALUES)
        bundle_evict_weights(context->model, address_of(context, from) - context->weights, bytes);
#endif
    return BUNDLE_OK;
}

static const char *part_error(const void *part) {
    return bundle_error(context_of((void *)part));
}

static int has_isa(const char *name) {
    const size_t length = strcspn(name, "+");
    for (int i = 0; !bundle_target_has_own_memory && i < bundle_compiled.set_count; i++) {
        const char *own = bundle_compiled.sets[i].name;
        if (strcspn(own, "+") == length && !strncmp(own, name, length))
            return true;
    }
    return false;
}

const PartProgram bundle_as_part = {start_part,  stop_part,  run_part, locate_place,
                                    copy_within, part_error, has_isa};
