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

// The arguments are the addresses of the weights and of the checksum that all tasks add to, and
// the number of bytes.
// NOLINTNEXTLINE(readability-non-const-parameter): the type is that of a kernel
static void add_part_to_checksum(const int64_t *args, int64_t task, char *scratch) {
    (void)scratch;
    const char *weights = POINTER(args[0]);
    bundle_checksum *total = POINTER(args[1]);
    const uint64_t start = (uint64_t)task * CHECKED_BYTES_PER_TASK;
    const uint64_t bytes = (uint64_t)args[2];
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

static bool are_intact(const char *weights, const bundle_weights_header *header,
                       const bundle_options *options) {
    const int64_t bytes = (int64_t)(header->bytes + header->flags_bytes);
    const int64_t tasks = (bytes + CHECKED_BYTES_PER_TASK - 1) / CHECKED_BYTES_PER_TASK;
    const int64_t useful = tasks / CHECKING_TASKS_PER_THREAD;
    const int allowed = useful > 1 ? bundle_target_threads(options->threads) : 1;
    bundle_checksum checksum = {0, 0};
    const int64_t args[] = {ADDRESS(weights), ADDRESS(&checksum), bytes};
    bundle_target_share(add_part_to_checksum, args, tasks,
                        useful > 1 && useful < allowed ? (int)useful : allowed);
    const bundle_checksum expected = bundle_compiled.is_updatable
                                         ? (bundle_checksum){header->words, header->products}
                                         : bundle_compiled.checksum;
    return checksum.words == expected.words && checksum.products == expected.products;
}

static bool has_stray_bits(const bundle_weights_header *header) {
    static const char zeros[sizeof header->unused] = {0};
    return memcmp(header->unused, zeros, sizeof zeros) != 0 ||
           (!bundle_compiled.is_updatable &&
            (header->products || header->words || header->flags_bytes));
}

static bundle_status use_weights(bundle_model *model, const char *file, size_t bytes,
                                 const char *name, const bundle_options *options) {
    bundle_weights_header header;
    if (bytes < sizeof header || memcmp(file, WEIGHTS_MAGIC, sizeof header.magic) != 0)
        return FAIL_CREATION(options, BUNDLE_ERROR_WEIGHTS, "%s is not a weights file", name);
    memcpy(&header, file, sizeof header);
    const unsigned version =
        bundle_compiled.is_updatable ? UPDATABLE_WEIGHTS_VERSION : WEIGHTS_VERSION;
    if (header.version != version || header.header_bytes != sizeof header)
        return FAIL_CREATION(options, BUNDLE_ERROR_WEIGHTS,
                             "%s has format version %u, and this bundle reads %u%s", name,
                             (unsigned)header.version, version,
                             bundle_compiled.is_updatable ? ", which --updatable writes" : "");
    if (header.fingerprint != bundle_compiled.fingerprint ||
        header.bytes != bundle_compiled.weights_bytes)
        return FAIL_CREATION(options, BUNDLE_ERROR_WEIGHTS,
                             "%s belongs to another model or another build of it%s", name,
                             bundle_compiled.is_updatable
                                 ? ": its structure, its flags or its release of dnnc differ"
                                 : "");
    const bool is_stray = has_stray_bits(&header);
    if (!is_stray && bytes - sizeof header < header.bytes + header.flags_bytes)
        return FAIL_CREATION(options, BUNDLE_ERROR_WEIGHTS, "%s is truncated", name);
    if (is_stray ||
        (!options->skip_weights_check && !are_intact(file + sizeof header, &header, options)))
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
