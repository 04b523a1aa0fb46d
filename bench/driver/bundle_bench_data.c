// The bench driver's inputs and outputs.
#include "bench/driver/bundle_bench.h"
#include "runtime/core/bundle_scalar.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double bench_tensor_bytes(const bundle_tensor *tensor) {
    double bytes = (double)bundle_type_bytes(tensor->type);
    for (int axis = 0; axis < tensor->rank; axis++)
        bytes *= (double)max_int(tensor->shape[axis], 0);
    return bytes;
}

static void allocate_data(bundle_tensor *tensor) {
    tensor->capacity = (size_t)fmin(bench_tensor_bytes(tensor), 1e18);
    tensor->data = bench_allocate(tensor->capacity);
}

void bench_read_inputs(const char *path, bundle_tensor *inputs, int64_t *dims) {
    const bundle_info *info = bundle_describe();
    FILE *file = bundle_os_open(path, "rb");
    if (!file)
        bench_stop(1, "cannot read %s", path);
    for (BenchTensorHeader header; fread(&header, sizeof header, 1, file) == 1;) {
        if (header.port < 0 || header.port >= info->input_count + info->state_count ||
            header.rank != bench_port((int)header.port)->rank || inputs[header.port].data)
            bench_stop(1, "%s does not fit this model", path);
        bundle_tensor *tensor = &inputs[header.port];
        *tensor = (bundle_tensor){.type = (int32_t)header.type, .rank = (int32_t)header.rank};
        memcpy(tensor->shape, header.shape, sizeof header.shape);
        allocate_data(tensor);
        if (fread(tensor->data, 1, tensor->capacity, file) != tensor->capacity)
            bench_stop(1, "%s is truncated", path);
    }
    fclose(file);
    // Where inputs disagree, the first decides, and the run names the other.
    for (int i = info->input_count + info->state_count - 1; i >= 0; i--)
        for (int axis = inputs[i].rank - 1; axis >= 0; axis--)
            if (bench_port(i)->shape[axis] < 0)
                dims[BUNDLE_EXTENT_DIM(bench_port(i)->shape[axis])] = inputs[i].shape[axis];
}

static double next_uniform(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return ((double)(*state >> 11) + 0.5) * 0x1p-53;
}

static uint64_t seeded_bits(int32_t type, uint64_t *state) {
    const double radius = sqrt(-2 * log(next_uniform(state)));
    const float normal = (float)(radius * cos(6.283185307179586 * next_uniform(state)));
    switch (type) {
    case BUNDLE_FLOAT32: return float_bits(normal);
    case BUNDLE_FLOAT64: return double_bits(normal);
    case BUNDLE_FLOAT16: return narrow_encode(normal, FORMAT_FLOAT16);
    case BUNDLE_BFLOAT16: return narrow_encode(normal, FORMAT_BFLOAT16);
    case BUNDLE_FLOAT8E4M3FN: return narrow_encode(normal, FORMAT_FLOAT8E4M3FN);
    case BUNDLE_FLOAT8E4M3FNUZ: return narrow_encode(normal, FORMAT_FLOAT8E4M3FNUZ);
    case BUNDLE_FLOAT8E5M2: return narrow_encode(normal, FORMAT_FLOAT8E5M2);
    case BUNDLE_FLOAT8E5M2FNUZ: return narrow_encode(normal, FORMAT_FLOAT8E5M2FNUZ);
    case BUNDLE_FLOAT6E2M3: return narrow_encode(normal, FORMAT_FLOAT6E2M3);
    case BUNDLE_FLOAT6E3M2: return narrow_encode(normal, FORMAT_FLOAT6E3M2);
    case BUNDLE_FLOAT4E2M1: return narrow_encode(normal, FORMAT_FLOAT4E2M1);
    case BUNDLE_FLOAT8E8M0: return narrow_encode(normal, FORMAT_FLOAT8E8M0);
    default: return 1;
    }
}

static bool have_one_shape(const bundle_tensor *a, const bundle_tensor *b) {
    return a->rank == b->rank && !memcmp(a->shape, b->shape, sizeof a->shape);
}

// Many inputs of one shape, such as a decoder's caches, share a line. Seeded ones have no data yet.
static void report_seeded_input(const bundle_tensor *inputs, int count, int position) {
    enum { MOST_LINES_PER_SHAPE = 4 };
    const bundle_tensor *tensor = &inputs[position];
    int alike = 0;
    int earlier = 0;
    for (int i = 0; i < count; i++) {
        const bool is_alike = !inputs[i].data && have_one_shape(&inputs[i], tensor);
        alike += is_alike;
        earlier += is_alike && i < position;
    }
    if (alike > MOST_LINES_PER_SHAPE && earlier)
        return;
    fputs("seeded input ", stderr);
    bench_print_name(stderr, bench_port(position)->name);
    fputs(" [", stderr);
    for (int axis = 0; axis < tensor->rank; axis++)
        fprintf(stderr, "%s%lld", axis ? ", " : "", (long long)tensor->shape[axis]);
    fputc(']', stderr);
    if (alike > MOST_LINES_PER_SHAPE)
        fprintf(stderr, ", and %d more of that shape", alike - 1);
    fputc('\n', stderr);
}

static void give_shape(bundle_tensor *tensor, const bundle_port *port, const int64_t *dims) {
    *tensor = (bundle_tensor){.type = port->type, .rank = port->rank};
    for (int axis = 0; axis < port->rank; axis++)
        tensor->shape[axis] =
            port->shape[axis] < 0 ? dims[BUNDLE_EXTENT_DIM(port->shape[axis])] : port->shape[axis];
}

// Words of random letters, shared evenly among the strings.
static void seed_strings(bundle_tensor *bytes, bundle_tensor *ends, uint64_t *state) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz      ";
    const size_t count = ends->capacity / sizeof(int64_t);
    for (size_t i = 0; i < bytes->capacity; i++)
        ((char *)bytes->data)[i] = letters[(int)(next_uniform(state) * (sizeof letters - 1))];
    for (size_t i = 0; i < count; i++)
        ((int64_t *)ends->data)[i] = (int64_t)((uint64_t)bytes->capacity * (i + 1) / count);
}

void bench_seed_inputs(bundle_tensor *inputs, const int64_t *dims) {
    const bundle_info *info = bundle_describe();
    uint64_t state = 1;
    const bool seeds_state = bench_has_state(inputs + info->input_count, dims);
    const int count = info->input_count + (seeds_state ? info->state_count : 0);
    for (int i = 0; i < count; i++)
        if (!inputs[i].data)
            give_shape(&inputs[i], bench_port(i), dims);
    for (int i = 0; i < count; i++)
        if (!inputs[i].data)
            report_seeded_input(inputs, count, i);
    for (int i = 0; i < count; i++) {
        bundle_tensor *tensor = &inputs[i];
        if (tensor->data)
            continue;
        allocate_data(tensor);
        const size_t size = bundle_type_bytes(tensor->type);
        for (size_t offset = 0; offset < tensor->capacity; offset += size) {
            const uint64_t bits = seeded_bits(tensor->type, &state);
            memcpy((char *)tensor->data + offset, &bits, size);
        }
        if (bench_port(i)->role == BUNDLE_ROLE_ENDS)
            seed_strings(tensor - 1, tensor, &state);
    }
}

void bench_write_outputs(const char *path, const bundle_tensor *outputs) {
    FILE *file = bundle_os_open(path, "wb");
    bool written = file;
    const bundle_info *info = bundle_describe();
    for (int i = 0; written && i < info->output_count + info->state_count; i++) {
        BenchTensorHeader header = {i, outputs[i].type, outputs[i].rank, {0}};
        memcpy(header.shape, outputs[i].shape, sizeof header.shape);
        const size_t bytes = (size_t)bench_tensor_bytes(&outputs[i]);
        written = fwrite(&header, sizeof header, 1, file) == 1 &&
                  (!bytes || fwrite(outputs[i].data, bytes, 1, file) == 1);
    }
    if (!file || fclose(file) || !written)
        bench_stop(1, "cannot write %s", path);
}
