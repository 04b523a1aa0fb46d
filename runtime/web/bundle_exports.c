// What the WebAssembly module exports to its JavaScript: the generic interface, with the one model
// and the one context of an instance.
#include "runtime/core/bundle_runtime.h"
#include "runtime/os/bundle_os.h"
#include "runtime/os/bundle_os_threads.h"
#include "runtime/os/bundle_wasm_threads.h"

#define EXPORT(name) __attribute__((export_name(#name)))

// JavaScript reads and writes these fields in place.
#define FIELD_IS_AT(type, field, offset) _Static_assert(offsetof(type, field) == (offset), #field)
FIELD_IS_AT(bundle_port, role, 4);
FIELD_IS_AT(bundle_port, type, 8);
FIELD_IS_AT(bundle_port, rank, 12);
FIELD_IS_AT(bundle_port, shape, 16);
FIELD_IS_AT(bundle_port, labels, 112);
FIELD_IS_AT(bundle_port, label_count, 116);
FIELD_IS_AT(bundle_dim, min, 8);
FIELD_IS_AT(bundle_dim, max, 16);
FIELD_IS_AT(bundle_tensor, rank, 4);
FIELD_IS_AT(bundle_tensor, shape, 8);
FIELD_IS_AT(bundle_tensor, data, 104);
FIELD_IS_AT(bundle_tensor, capacity, 108);
FIELD_IS_AT(bundle_shape, rank, 4);
FIELD_IS_AT(bundle_shape, shape, 8);
FIELD_IS_AT(bundle_shape, elements, 104);

static bundle_model *the_model;
static bundle_context *the_context;
static char creation_message[MESSAGE_BYTES];

static bundle_options new_options(void) {
    return (bundle_options){.size = sizeof(bundle_options),
                            .message = creation_message,
                            .message_bytes = sizeof creation_message};
}

// ---- Memory

EXPORT(allocate) void *export_allocate(size_t bytes) {
    return bundle_os_allocate(bytes);
}

EXPORT(release) void export_release(void *memory) {
    bundle_os_free(memory);
}

EXPORT(tensorBytes) size_t export_tensor_bytes(void) {
    return sizeof(bundle_tensor);
}

EXPORT(shapeBytes) size_t export_shape_bytes(void) {
    return sizeof(bundle_shape);
}

// ---- Threads

EXPORT(mostWorkers) int export_most_workers(void) {
    return MOST_LENT_THREADS;
}

EXPORT(stackBytes) size_t export_stack_bytes(void) {
    return THREAD_STACK_BYTES;
}

// Every instance begins with the same stack, so a worker first moves to one of its own.
EXPORT(useStack) void export_use_stack(void *top) {
    __asm__ volatile(".globaltype __stack_pointer, i32\n"
                     "local.get %0\n"
                     "global.set __stack_pointer"
                     :
                     : "r"(top));
}

EXPORT(serve) void export_serve(int worker) {
    bundle_serve_threads(worker);
}

EXPORT(countWorkers) void export_count_workers(int count) {
    bundle_count_lent_threads(count);
}

// ---- The description. A list ends with NULL.

EXPORT(input) const bundle_port *export_input(int position) {
    return position < bundle_describe()->input_count ? &bundle_describe()->inputs[position] : NULL;
}

EXPORT(output) const bundle_port *export_output(int position) {
    return position < bundle_describe()->output_count ? &bundle_describe()->outputs[position]
                                                      : NULL;
}

EXPORT(dim) const bundle_dim *export_dim(int position) {
    return position < bundle_describe()->dim_count ? &bundle_describe()->dims[position] : NULL;
}

EXPORT(hasState) bool export_has_state(void) {
    return bundle_describe()->state_count;
}

// ---- The model and its context

EXPORT(load) bundle_status export_load(const void *weights, size_t bytes) {
    bundle_options options = new_options();
    options.weights = weights;
    options.weights_bytes = bytes;
    return bundle_model_load(&the_model, &options);
}

// Replaces the context. After a failure there is none.
EXPORT(create) bundle_status export_create(const int64_t *max_dims, size_t pool_bytes) {
    bundle_options options = new_options();
    options.max_dims = max_dims;
    options.pool_bytes = pool_bytes;
    bundle_destroy(the_context);
    return bundle_context_create(&the_context, the_model, &options);
}

EXPORT(message) const char *export_message(void) {
    return the_context ? bundle_error(the_context) : creation_message;
}

EXPORT(inferShapes)
bundle_status export_infer_shapes(const bundle_tensor *inputs, bundle_shape *shapes) {
    return bundle_infer_shapes_tensors(the_context, inputs, shapes);
}

EXPORT(run) bundle_status export_run(const bundle_tensor *inputs, bundle_tensor *outputs) {
    return bundle_run_tensors(the_context, inputs, outputs);
}

EXPORT(poolBytesWanted) double export_pool_bytes_wanted(void) {
    return (double)the_context->pool_bytes_wanted;
}

EXPORT(threadCount) int export_thread_count(void) {
    return bundle_thread_count(the_context);
}

EXPORT(reset) bundle_status export_reset(void) {
    return bundle_reset(the_context);
}

EXPORT(cacheLength) int export_cache_length(void) {
    return (int)bundle_cache_length(the_context);
}

EXPORT(truncateCache) bundle_status export_truncate_cache(int64_t length) {
    return bundle_truncate_cache(the_context, length);
}
