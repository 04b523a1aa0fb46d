// Finds the weights: in the program, in the caller's memory, or in a file, which is mapped.
#define _DEFAULT_SOURCE
#include "digits_runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static digits_status use_weights(digits_model *model, const char *file, size_t bytes,
                                 const char *name, const digits_options *options) {
    digits_weights_header header;
    if (bytes < sizeof header || memcmp(file, WEIGHTS_MAGIC, sizeof header.magic) != 0)
        return FAIL_CREATION(options, DIGITS_ERROR_WEIGHTS, "%s is not a weights file", name);
    memcpy(&header, file, sizeof header);
    if (header.version != WEIGHTS_VERSION || header.header_bytes != sizeof header)
        return FAIL_CREATION(options, DIGITS_ERROR_WEIGHTS,
                             "%s has format version %u, and this bundle reads %d", name,
                             (unsigned)header.version, WEIGHTS_VERSION);
    if (header.fingerprint != digits_compiled.fingerprint ||
        header.bytes != digits_compiled.weights_bytes)
        return FAIL_CREATION(options, DIGITS_ERROR_WEIGHTS,
                             "%s belongs to another model or another build of it", name);
    if (bytes - sizeof header < header.bytes)
        return FAIL_CREATION(options, DIGITS_ERROR_WEIGHTS, "%s is truncated", name);
    model->weights = file + sizeof header;
    return DIGITS_OK;
}

digits_status digits_open_weights(digits_model *model, const digits_options *options) {
    model->weights = digits_compiled.weights;
    if (model->weights)
        return DIGITS_OK;
    if (options->weights)
        return use_weights(model, options->weights, options->weights_bytes, "the memory given",
                           options);
    const char *path = options->weights_path ? options->weights_path : digits_compiled.weights_file;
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
        return FAIL_CREATION(options, DIGITS_ERROR_WEIGHTS, "cannot read %s: %s", path,
                             strerror(error));
    model->mapping = mapping;
    model->mapping_bytes = mapping ? (size_t)status.st_size : 0;
    return use_weights(model, mapping, model->mapping_bytes, path, options);
}

void digits_close_weights(digits_model *model) {
    if (model->mapping)
        munmap(model->mapping, model->mapping_bytes);
    model->mapping = NULL;
}
