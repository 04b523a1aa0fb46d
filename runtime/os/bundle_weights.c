// Finds the weights: in the program, in the caller's memory, or in a file, which is mapped.
#define _DEFAULT_SOURCE
#include "runtime/core/bundle_runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    void *mapping = MAP_FAILED;
    if (file >= 0 && !fstat(file, &status))
        mapping = status.st_size
                      ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0)
                      : NULL;
    const int error = errno;
    if (file >= 0)
        close(file);
    if (mapping == MAP_FAILED)
        return FAIL_CREATION(options, BUNDLE_ERROR_WEIGHTS, "cannot read %s: %s", path,
                             strerror(error));
    model->mapping = mapping;
    model->mapping_bytes = mapping ? (size_t)status.st_size : 0;
    return use_weights(model, mapping, model->mapping_bytes, path, options);
}

void bundle_close_weights(bundle_model *model) {
    if (model->mapping)
        munmap(model->mapping, model->mapping_bytes);
    model->mapping = NULL;
}
