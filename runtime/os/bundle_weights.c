// Finds the weights: in the program, in the caller's memory, or in a file, which is mapped.
// The last two are checked, since damaged weights would give wrong results and no error.
#include "runtime/core/bundle_checksum.h"
#include "runtime/os/bundle_os.h"

#include <errno.h>
#include <string.h>

enum {
    CHECKED_BYTES_PER_TASK = 1 << 20,
    CHECKING_TASKS_PER_THREAD = 4 // for less work, a thread is not worth starting
};

// The arguments are the addresses of the weights and of the checksum that all tasks add to.
// NOLINTNEXTLINE(readability-non-const-parameter): the type is that of a kernel
static void add_part_to_checksum(const int64_t *args, int64_t task, char *scratch) {
    (void)scratch;
    const char *weights = POINTER(args[0]);
    bundle_checksum *total = POINTER(args[1]);
    const uint64_t start = (uint64_t)task * CHECKED_BYTES_PER_TASK;
    const uint64_t bytes = bundle_compiled.weights_bytes;
    bundle_checksum part = {0, 0};
    for (uint64_t at = start; at < start + CHECKED_BYTES_PER_TASK && at < bytes;
         at += CHECKSUM_BLOCK_BYTES) {
        const char *block = weights + at;
        char last[CHECKSUM_BLOCK_BYTES];
        if (bytes - at < sizeof last)
            block = memcpy(memset(last, 0, sizeof last), block, (size_t)(bytes - at));
        add_block_to_checksum(&part, block, at / CHECKSUM_BLOCK_BYTES);
    }
    __atomic_fetch_add(&total->words, part.words, __ATOMIC_RELAXED);
    __atomic_fetch_add(&total->products, part.products, __ATOMIC_RELAXED);
}

static bool are_intact(const char *weights, const bundle_options *options) {
    const int64_t tasks = (int64_t)((bundle_compiled.weights_bytes + CHECKED_BYTES_PER_TASK - 1) /
                                    CHECKED_BYTES_PER_TASK);
    const int64_t useful = tasks / CHECKING_TASKS_PER_THREAD;
    const int allowed = useful > 1 ? bundle_target_threads(options->threads) : 1;
    bundle_checksum checksum = {0, 0};
    const int64_t args[] = {ADDRESS(weights), ADDRESS(&checksum)};
    bundle_target_share(add_part_to_checksum, args, tasks,
                        useful > 1 && useful < allowed ? (int)useful : allowed);
    return checksum.words == bundle_compiled.checksum.words &&
           checksum.products == bundle_compiled.checksum.products;
}

static bundle_status use_weights(bundle_model *model, const char *file, size_t bytes,
                                 const char *name, const bundle_options *options) {
    bundle_weights_header header;
    if (bytes < sizeof header || memcmp(file, WEIGHTS_MAGIC, sizeof header.magic) != 0)
        return FAIL_CREATION(options, BUNDLE_ERROR_WEIGHTS, "%s is not a weights file", name);
    memcpy(&header, file, sizeof header);
    if (header.version != WEIGHTS_VERSION || header.header_bytes != sizeof header)
        return FAIL_CREATION(options, BUNDLE_ERROR_WEIGHTS,
                             "%s has format version %u, and this bundle reads %d", name,
                             (unsigned)header.version, WEIGHTS_VERSION);
    if (header.fingerprint != bundle_compiled.fingerprint ||
        header.bytes != bundle_compiled.weights_bytes)
        return FAIL_CREATION(options, BUNDLE_ERROR_WEIGHTS,
                             "%s belongs to another model or another build of it", name);
    if (bytes - sizeof header < header.bytes)
        return FAIL_CREATION(options, BUNDLE_ERROR_WEIGHTS, "%s is truncated", name);
    static const char zeros[sizeof header.unused] = {0};
    if (memcmp(header.unused, zeros, sizeof zeros) != 0 ||
        (!options->skip_weights_check && !are_intact(file + sizeof header, options)))
        return FAIL_CREATION(options, BUNDLE_ERROR_WEIGHTS,
                             "%s is damaged: its contents are not those that dnnc wrote", name);
    model->weights = file + sizeof header;
    return BUNDLE_OK;
}

bundle_status bundle_open_weights(bundle_model *model, const bundle_options *options) {
    model->weights = bundle_compiled.weights;
    if (model->weights)
        return BUNDLE_OK;
    if (options->weights)
        return use_weights(model, options->weights, options->weights_bytes, "the memory given",
                           options);
    const char *path = options->weights_path ? options->weights_path : bundle_compiled.weights_file;
    model->mapping = bundle_os_map(path, &model->mapping_bytes);
    if (!model->mapping)
        return FAIL_CREATION(options, BUNDLE_ERROR_WEIGHTS, "cannot read %s: %s", path,
                             strerror(errno));
    return use_weights(model, model->mapping, model->mapping_bytes, path, options);
}

#ifdef BUNDLE_TRAINS
void bundle_evict_weights(const bundle_model *model, int64_t offset, int64_t bytes) {
    if (model->mapping)
        bundle_os_evict(model->mapping, sizeof(bundle_weights_header) + (size_t)offset,
                        (size_t)bytes);
}
#endif

void bundle_close_weights(bundle_model *model) {
    if (model->mapping)
        bundle_os_unmap(model->mapping, model->mapping_bytes);
    model->mapping = NULL;
}
