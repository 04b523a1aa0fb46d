#include "compiler/tools/train/checkpoint.h"

#include "compiler/training/training.h"
#include "runtime/training/bundle_checkpoint.h"
#include "targets/bundle/bundle.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static int64_t whole_number(const Json *number) {
    if (!cJSON_IsNumber(number) || !(number->valuedouble >= 0 && number->valuedouble < 0x1p53))
        fail("the file is damaged");
    return (int64_t)number->valuedouble;
}

static Tensor *read_entry(const Json *entry, Bytes data) {
    Dims shape = {0};
    FOR_EACH_JSON (extent, member(entry, "shape"))
        dims_push(&shape, integer(whole_number(extent)));
    Tensor *tensor = literal(TYPE_F32, shape, NULL);
    tensor->name = entry->string;
    int64_t start = whole_number(json_first(member(entry, "data_offsets")));
    int64_t bytes = tensor_bytes(tensor)->lo;
    if (!same_text(or_empty(member_text(entry, "dtype")), "F32") ||
        (uint64_t)(start + bytes) > data.count || (uintptr_t)(data.at + start) % sizeof(float))
        fail("the file is truncated or damaged");
    tensor->data = data.at + start;
    return tensor;
}

static bool has_note(const Checkpoint *checkpoint, const char *key, const char *value) {
    return same_text(or_empty(member_text(checkpoint->metadata, key)), value);
}

static void read_contents(void *context) {
    Checkpoint *checkpoint = context;
    Bytes file = read_file(checkpoint->path);
    uint64_t length = 0;
    memcpy(&length, file.at, MIN(file.count, sizeof length));
    if (file.count <= sizeof length || length > file.count - sizeof length)
        fail("it is truncated, or is not a safetensors file");
    const Json *header = parse_json(file.at + sizeof length, length);
    checkpoint->metadata = member(header, "__metadata__");
    if (!has_note(checkpoint, "format", CHECKPOINT_FORMAT))
        fail("it is not a checkpoint that dnnc wrote");
    if (!has_note(checkpoint, "version", CHECKPOINT_VERSION))
        unsupported("it has another version of the format than " CHECKPOINT_VERSION);
    Bytes data = {file.at + sizeof length + length, file.count - sizeof length - length};
    uint64_t checksum = 0;
    for (const Json *entry = header->child; entry; entry = entry->next) {
        if (entry == checkpoint->metadata)
            continue;
        Tensor *tensor = read_entry(entry, data);
        checksum += checksum_of_floats(tensor->data, static_count(tensor));
        PUSH(checkpoint->tensors, tensor);
        table_set_named(&checkpoint->by_name, tensor->name, tensor);
    }
    if (!has_note(checkpoint, "checksum", format("%016" PRIx64, checksum)))
        fail("the file is damaged");
}

int64_t saved_shards(const char *path) {
    char start[CHECKPOINT_METADATA_BYTES];
    int file = path ? open(path, O_RDONLY | O_NONBLOCK) : -1;
    if (file < 0)
        return 0;
    ssize_t count = read(file, start, sizeof start);
    close(file);
    return count < 0 ? 0 : checkpoint_shards(start, (size_t)count);
}

Checkpoint read_checkpoint(const char *path, Model *model) {
    Checkpoint checkpoint = {path};
    with_context(path, read_contents, &checkpoint);
    if (!has_note(&checkpoint, "model", format("%016" PRIx64, model_fingerprint(model))))
        fail("the checkpoint '%s' belongs to another model than '%s'", path, model->path);
    return checkpoint;
}

static const float *merged(const Tensor *stored, const Tensor *left, const Tensor *right) {
    if (!right || left->shape.rank != 2 || right->shape.rank != 2 ||
        left->shape.at[1] != right->shape.at[0] ||
        checked_mul(left->shape.at[0]->lo, right->shape.at[1]->lo) != static_count(stored))
        fail("the checkpoint's '%s' does not fit the model", left->name);
    int64_t rank = right->shape.at[0]->lo;
    int64_t columns = right->shape.at[1]->lo;
    const float *frozen = as_floats(stored);
    float *values = NEW_ARRAY(float, static_count(stored));
    double *sums = NEW_ARRAY(double, columns);
    for (int64_t row = 0; row < left->shape.at[0]->lo; row++) {
        for (int64_t column = 0; column < columns; column++)
            sums[column] = frozen[row * columns + column];
        for (int64_t k = 0; k < rank; k++) {
            double scale = ((const float *)left->data)[row * rank + k];
            for (int64_t column = 0; column < columns; column++)
                sums[column] += scale * ((const float *)right->data)[k * columns + column];
        }
        for (int64_t column = 0; column < columns; column++)
            values[row * columns + column] = (float)sums[column];
    }
    return values;
}

// NULL if training has left the initializer alone.
static Bytes *trained_bytes(Model *model, const Checkpoint *checkpoint,
                            const Onnx__TensorProto *proto) {
    const char *name = or_empty(proto->name);
    const Tensor *own = table_get_named(&checkpoint->by_name, name);
    const Tensor *left = table_get_named(&checkpoint->by_name, format("%s" LORA_LEFT, name));
    if (!own && !left)
        return NULL;
    const Tensor *stored = read_tensor(model, proto);
    if (!is_float(stored->type) || (own && !dims_equal(own->shape, stored->shape)))
        fail("the checkpoint's '%s' does not fit the model", name);
    const float *values =
        own ? own->data
            : merged(stored, left,
                     table_get_named(&checkpoint->by_name, format("%s" LORA_RIGHT, name)));
    Bytes *bytes = NEW(Bytes);
    *bytes = (Bytes){(const uint8_t *)values, (size_t)tensor_bytes(stored)->lo};
    if (stored->type == TYPE_F32)
        return bytes;
    void *converted = allocate(bytes->count, 1);
    for (int64_t i = 0, count = static_count(stored); i < count; i++) {
        Scalar value = scalar_cast(stored->type, TYPE_F32, (Scalar){.real = values[i]});
        if (isinf(value.real) && !isinf(values[i]))
            unsupported("'%s' has reached %g, which its type %s cannot hold", name, values[i],
                        type_name(stored->type));
        scalar_write(stored->type, converted, i, value);
    }
    bytes->at = converted;
    return bytes;
}

const char *data_path(const char *path) {
    return format("%s.data", path);
}

static int64_t total_bytes(Pieces pieces) {
    int64_t bytes = 0;
    FOR_EACH (piece, pieces)
        bytes += (int64_t)piece.count;
    return bytes;
}

static ModelChanges changes_for(Destination destination) {
    return (ModelChanges){
        {0}, path_name(data_path(destination.path)), destination.is_for_inference};
}

void expect_room(const char *path, int64_t bytes) {
    struct statvfs disk;
    if (access(path_folder(path), W_OK) || statvfs(path_folder(path), &disk))
        fail("cannot write '%s': %s", path, strerror(errno));
    fsblkcnt_t blocks = geteuid() ? disk.f_bavail : disk.f_bfree; // some are kept for root
    if (disk.f_blocks && (double)blocks * (double)disk.f_frsize < (double)bytes)
        fail("cannot write '%s', which needs %s: %s", path, format_bytes(bytes), strerror(ENOSPC));
}

void expect_writable(Model *model, Destination destination) {
    const char *path = destination.path;
    RewrittenModel same = rewrite_model(model, changes_for(destination));
    Strings sources = files_read();
    FOR_EACH (source, sources)
        if (is_same_file(source, path) ||
            (same.data.count && is_same_file(source, data_path(path))))
            fail_as(FAILURE_USAGE, "-o %s would overwrite '%s', which is being read", path, source);
    if (is_folder(path))
        fail("cannot write '%s': it is a folder", path);
    struct stat file;
    if (!stat(path, &file) && !S_ISREG(file.st_mode))
        return; // such as /dev/stdout
    make_folders(path_folder(path));
    expect_room(path, total_bytes(same.model) + total_bytes(same.data));
}

int64_t write_model_files(RewrittenModel files, const char *path) {
    BundleFile both[] = {{path_name(data_path(path)), files.data}, {path_name(path), files.model}};
    if (files.data.count)
        replace_together((BundleFiles){both, COUNT_OF(both)}, path_folder(path));
    else
        write_file(path, files.model);
    return total_bytes(files.model) + total_bytes(files.data);
}

int write_trained_model(Model *model, const Checkpoint *checkpoint, Destination destination) {
    const Onnx__GraphProto *graph = model->proto->graph;
    ModelChanges changes = changes_for(destination);
    int changed = 0;
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const Bytes *bytes = trained_bytes(model, checkpoint, graph->initializer[i]);
        table_set_named(&changes.values, or_empty(graph->initializer[i]->name), bytes);
        changed += bytes != NULL;
    }
    write_model_files(rewrite_model(model, changes), destination.path);
    return changed;
}
