// The examples: mapped .npy files whose first axis counts them, and the batches gathered from
// those.
//
// A file with one axis more than its input holds a whole input for each example. A scalar serves
// every batch. Elements are converted to the type of their port, if that can hold them.
#include "runtime/core/bundle_scalar.h"
#include "runtime/os/bundle_os.h"
#include "runtime/training/bundle_checkpoint.h"
#include "runtime/training/bundle_loop.h"

#include <errno.h>
#include <math.h>

static bool is_labels(int position) {
    return position == bundle_describe()->input_count;
}

static const bundle_port *port_at(int position) {
    return is_labels(position) ? bundle_describe_training()->labels
                               : &bundle_describe()->inputs[position];
}

static int64_t element_count(const int64_t *shape, int rank) {
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count = size_product(count, shape[axis]);
    return count;
}

static int64_t count_from(const NpyArray *file, int first_axis) {
    return element_count(file->shape + first_axis, file->rank - first_axis);
}

// Where a process's share of a file's elements starts.
static int64_t share_start(const NpyArray *file, int process) {
    return bundle_share_start(count_from(file, 0), process, loop_job->process_count);
}

// ---- Elements

static bool is_real(int32_t type) {
    return type == BUNDLE_FLOAT16 || type == BUNDLE_FLOAT32 || type == BUNDLE_FLOAT64 ||
           type == BUNDLE_BFLOAT16;
}

static int64_t column_major_place(const NpyArray *file, int64_t position) {
    int64_t place = 0;
    for (int axis = file->rank - 1; axis >= 0; position /= file->shape[axis--])
        place = place * file->shape[axis] + position % file->shape[axis];
    return place;
}

// A position counts in row-major order, whichever the file has.
static uint64_t bits_at(const NpyArray *file, int64_t position) {
    const size_t size = bundle_type_bytes(file->type);
    const int64_t place = file->is_column_major ? column_major_place(file, position) : position;
    const unsigned char *bytes = (const unsigned char *)file->data + (size_t)place * size;
    uint64_t bits = 0;
    for (size_t i = 0; i < size; i++)
        bits = bits << 8 | bytes[file->is_big_endian ? i : size - 1 - i];
    return bits;
}

static int64_t whole_at(const NpyArray *file, int64_t position) {
    const uint64_t bits = bits_at(file, position);
    switch (file->type) {
    case BUNDLE_INT8: return (int64_t)(bits ^ 0x80) - 0x80;
    case BUNDLE_INT16: return (int16_t)bits;
    case BUNDLE_INT32: return (int32_t)bits;
    case BUNDLE_BOOL: return bits != 0;
    default: return (int64_t)bits;
    }
}

static double real_at(const NpyArray *file, int64_t position) {
    const uint64_t bits = bits_at(file, position);
    switch (file->type) {
    case BUNDLE_FLOAT16: return narrow_decode((uint32_t)bits, FORMAT_FLOAT16);
    case BUNDLE_FLOAT32: return float_from_bits((uint32_t)bits);
    case BUNDLE_FLOAT64: return double_from_bits(bits);
    case BUNDLE_UINT64: return (double)bits;
    default: return (double)whole_at(file, position);
    }
}

static uint64_t converted(int32_t type, const NpyArray *file, int64_t position) {
    switch (type) {
    case BUNDLE_FLOAT16: return narrow_encode((float)real_at(file, position), FORMAT_FLOAT16);
    case BUNDLE_BFLOAT16: return narrow_encode((float)real_at(file, position), FORMAT_BFLOAT16);
    case BUNDLE_FLOAT32: return float_bits((float)real_at(file, position));
    case BUNDLE_FLOAT64: return double_bits(real_at(file, position));
    default:
        return is_real(file->type) ? (uint64_t)(int64_t)real_at(file, position)
                                   : (uint64_t)whole_at(file, position);
    }
}

// ---- The files

static NpyArray map_file(const char *path) {
    size_t size = 0;
    const void *bytes = bundle_os_map(path, &size);
    if (!bytes)
        loop_stop(1, "cannot read '%s': %s", path, strerror(errno));
    NpyArray array = {0};
    const char *fault = view_npy(bytes, size, &array);
    if (fault)
        loop_stop(1, "%s: %s", path, fault);
    return array;
}

// Floats may be rounded, but a port of integers must get the very numbers of the file.
static void expect_convertible(const NpyArray *file, const bundle_port *port, const char *path) {
    if (file->type == port->type || is_real(port->type))
        return;
    const char *code = npy_code(port->type);
    if (!code)
        loop_stop(1, "%s: '%s' has a type that .npy files cannot give", path, port->name);
    if (*code == 'i' && !is_real(file->type) &&
        bundle_type_bytes(file->type) < bundle_type_bytes(port->type))
        return; // without reading a file that may be huge
    const int bits = *code == 'b' ? 1 : 8 * (code[1] - '0');
    const double stop = ldexp(1, bits - (*code == 'i' || bits == 64));
    const double least = *code == 'i' ? -stop : 0;
    const int64_t share_stop = share_start(file, loop_job->rank + 1);
    for (int64_t i = share_start(file, loop_job->rank); i < share_stop; i++) {
        const double value = real_at(file, i);
        if (!(value >= least && value < stop) || value != floor(value))
            loop_stop(1, "%s: example %lld has %.15g, but '%s' takes %d-bit %sintegers", path,
                      (long long)(i / count_from(file, 1)), value, port->name, bits,
                      *code == 'i' ? "" : "unsigned ");
    }
}

static void count_examples(Examples *examples) {
    int counted = -1;
    for (int i = 0; i < examples->port_count; i++) {
        const NpyArray *file = &examples->files[i];
        if (!file->rank && is_labels(i) && port_at(i)->rank)
            loop_stop(1, "%s: this is one number, and each example needs a label",
                      examples->paths[i]);
        if (!file->rank)
            continue;
        counted = counted < 0 ? i : counted;
        examples->count = examples->files[counted].shape[0];
        if (file->shape[0] != examples->count)
            loop_stop(1, "'%s' has %lld %s, but '%s' has %lld examples", examples->paths[i],
                      (long long)file->shape[0], is_labels(i) ? "labels" : "examples",
                      examples->paths[counted], (long long)examples->count);
        if (!count_from(file, 0))
            loop_stop(1, "%s: the array is empty", examples->paths[i]);
    }
    examples->count = counted < 0 ? 1 : examples->count;
}

static void find_batch_axis(Examples *examples) {
    examples->has_batch_axis = true;
    for (int i = 0; !is_labels(i); i++) {
        const bundle_port *port = port_at(i);
        const int rank = examples->files[i].rank;
        if (rank != port->rank && rank != port->rank + 1)
            loop_stop(1, "%s: input '%s' has %d axes, but the array has %d", examples->paths[i],
                      port->name, (int)port->rank, rank);
        examples->has_batch_axis = examples->has_batch_axis && rank == port->rank;
        if (rank && rank == port->rank && port->shape[0] > 0)
            examples->fixed_batch = port->shape[0];
    }
    examples->fixed_batch = examples->has_batch_axis ? examples->fixed_batch : 1;
}

// A step would refuse them too, but only once it gets there, and without their place.
static void expect_valid_labels(const NpyArray *labels, const char *path) {
    const bundle_training_info *info = bundle_describe_training();
    const int64_t stop = share_start(labels, loop_job->rank + 1);
    const int64_t classes = info->class_count;
    const bool is_binary = !strcmp(info->loss, "bce");
    for (int64_t i = share_start(labels, loop_job->rank); i < stop && (classes || is_binary); i++) {
        const double label = real_at(labels, i);
        const double most = is_binary ? 1 : (double)(classes - 1);
        if (!(label >= 0 && label <= most) && (is_binary || label != BUNDLE_IGNORED_LABEL))
            loop_stop(1,
                      "%s: example %lld has the label %.17g, which is out of the range 0 to %.17g",
                      path, (long long)(i / count_from(labels, 1)), label, most);
    }
}

Examples loop_open_examples(const char *const *paths) {
    const int input_count = bundle_describe()->input_count;
    const bundle_training_info *info = bundle_describe_training();
    if (!info->labels != !paths[input_count])
        loop_stop(2, "--loss %s %s --labels", info->loss, info->labels ? "needs" : "takes no");
    Examples examples = {.port_count = input_count + (info->labels != NULL), .paths = paths};
    examples.files = loop_allocate((size_t)examples.port_count, sizeof *examples.files);
    examples.batch = loop_allocate((size_t)examples.port_count, sizeof *examples.batch);
    for (int i = 0; i < examples.port_count; i++) {
        if (!paths[i])
            loop_stop(2, "give the examples of input '%s' with -i", port_at(i)->name);
        examples.files[i] = map_file(paths[i]);
        expect_convertible(&examples.files[i], port_at(i), paths[i]);
    }
    find_batch_axis(&examples);
    count_examples(&examples);
    if (info->labels)
        expect_valid_labels(&examples.files[input_count], paths[input_count]);
    return examples;
}

void loop_close_examples(Examples *examples) {
    for (int i = 0; i < examples->port_count; i++)
        free(examples->batch[i].data);
    free(examples->batch);
    free(examples->files);
}

uint64_t loop_fingerprint(const Examples *examples) {
    enum { SAMPLES = 256, SAMPLE_WORDS = 256 };
    uint64_t hash = 0;
    for (int i = 0; i < examples->port_count; i++) {
        const NpyArray *file = &examples->files[i];
        const int64_t words = count_from(file, 0) * (int64_t)bundle_type_bytes(file->type) / 4;
        const int64_t stride = max_int(words / SAMPLES, SAMPLE_WORDS);
        hash = 3 * hash + checksum_of_floats(file->shape, (int64_t)2 * file->rank);
        for (int64_t at = 0; at < words; at += stride)
            hash = 3 * hash +
                   checksum_of_floats(file->data + 4 * at, min_int(SAMPLE_WORDS, words - at));
    }
    return hash;
}

// ---- Batches

static void drop_first_axis(bundle_tensor *tensor) {
    memmove(tensor->shape, tensor->shape + 1, (size_t)--tensor->rank * sizeof *tensor->shape);
}

// Labels may lack a last axis of one element, or have one too many, or be flattened by the model.
static void shape_batch(const Examples *examples, int position, int64_t count) {
    const bundle_port *port = port_at(position);
    const NpyArray *file = &examples->files[position];
    bundle_tensor *tensor = &examples->batch[position];
    tensor->type = port->type;
    tensor->rank = file->rank;
    memcpy(tensor->shape, file->shape, sizeof tensor->shape);
    tensor->shape[0] = count;
    if (tensor->rank > port->rank && !examples->has_batch_axis)
        drop_first_axis(tensor);
    while (tensor->rank > port->rank && tensor->shape[tensor->rank - 1] == 1)
        tensor->rank--;
    while (tensor->rank < port->rank)
        tensor->shape[tensor->rank++] = 1;
    if (port->rank == 1 && port->shape[0] != tensor->shape[0]) {
        tensor->shape[0] = element_count(tensor->shape, tensor->rank);
        tensor->rank = 1;
    }
}

// The first port that has a dimension decides its size.
static void bind_dims(const Examples *examples, int position, int64_t *dims) {
    const bundle_port *port = port_at(position);
    const bundle_tensor *tensor = &examples->batch[position];
    bool fits = tensor->rank == port->rank;
    for (int axis = 0; fits && axis < port->rank; axis++) {
        int64_t extent = port->shape[axis];
        if (extent < 0) {
            int64_t *dim = &dims[BUNDLE_EXTENT_DIM(extent)];
            extent = *dim = *dim < 0 ? tensor->shape[axis] : *dim;
        }
        fits = tensor->shape[axis] == extent;
    }
    const int64_t each = count_from(&examples->files[position], 1);
    if (!fits && is_labels(position))
        loop_stop(1,
                  "%s: the labels' shape does not fit the model's output; the file has %lld for "
                  "each example%s",
                  examples->paths[position], (long long)each,
                  each == bundle_describe_training()->class_count
                      ? ". If they are one-hot, save their argmax"
                      : "");
    if (!fits)
        loop_stop(1, "%s: the examples' shape does not fit input '%s'", examples->paths[position],
                  port->name);
}

void loop_reserve_batch(Examples *examples, int64_t count, int64_t *dims) {
    const bundle_info *info = bundle_describe();
    for (int i = 0; i < info->dim_count; i++)
        dims[i] = -1;
    for (int i = 0; i < examples->port_count; i++) {
        bundle_tensor *tensor = &examples->batch[i];
        shape_batch(examples, i, count);
        bind_dims(examples, i, dims);
        tensor->capacity =
            (size_t)element_count(tensor->shape, tensor->rank) * bundle_type_bytes(tensor->type);
        tensor->data = loop_allocate(tensor->capacity, 1);
    }
    for (int i = 0; i < info->dim_count; i++) {
        const bundle_dim *dim = &info->dims[i];
        dims[i] = dims[i] < 0 ? dim->min : dims[i];
        if (dims[i] < dim->min || dims[i] > dim->max)
            loop_stop(2, "a batch of %lld makes '%s' %lld, but --dim allows %lld to %lld",
                      (long long)count, dim->name, (long long)dims[i], (long long)dim->min,
                      (long long)dim->max);
    }
}

const bundle_tensor *loop_gather_batch(Examples *examples, const int64_t *positions,
                                       int64_t count) {
    for (int i = 0; i < examples->port_count; i++) {
        const NpyArray *file = &examples->files[i];
        const bundle_tensor *tensor = &examples->batch[i];
        const int64_t length = count_from(file, 1);
        const size_t size = bundle_type_bytes(tensor->type);
        const bool is_plain = file->type == tensor->type && file->type != BUNDLE_BOOL &&
                              !file->is_big_endian && !file->is_column_major;
        shape_batch(examples, i, count);
        for (int64_t k = 0; k < (file->rank ? count : 1); k++) {
            const int64_t first = file->rank ? positions[k] * length : 0;
            char *to = (char *)tensor->data + (size_t)(k * length) * size;
            if (is_plain) {
                memcpy(to, file->data + (size_t)first * size, (size_t)length * size);
                continue;
            }
            for (int64_t at = 0; at < length; at++) {
                const uint64_t bits = converted(tensor->type, file, first + at);
                memcpy(to + (size_t)at * size, &bits, size);
            }
        }
    }
    return examples->batch;
}
