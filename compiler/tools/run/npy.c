// NumPy's .npy format: a magic string, a version, and a Python dictionary before the elements.
#include "compiler/support/text.h"
#include "compiler/tools/run/data.h"
#include "compiler/tools/run/string_data.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1 };

static const char *const codes[TYPE_COUNT] = {
    [TYPE_BOOL] = "b1", [TYPE_I8] = "i1",  [TYPE_I16] = "i2", [TYPE_I32] = "i4",
    [TYPE_I64] = "i8",  [TYPE_U8] = "u1",  [TYPE_U16] = "u2", [TYPE_U32] = "u4",
    [TYPE_U64] = "u8",  [TYPE_F16] = "f2", [TYPE_F32] = "f4", [TYPE_F64] = "f8"};

static const char *entry(const char *header, const char *key) {
    const char *found = strstr(header, key);
    found = found ? strchr(found, ':') : NULL;
    if (!found)
        fail("its header lacks %s", key);
    return found + 1 + strspn(found + 1, " \t\r\n");
}

static bool parse_order(const char *text) {
    if (!starts_with(text, "True") && !starts_with(text, "False"))
        fail("its 'fortran_order' is neither True nor False");
    return *text == 'T';
}

static Type parse_type(const char *text, bool *is_big_endian) {
    for (int type = 0; text[0] == '\'' && type < TYPE_COUNT; type++) {
        const char *code = text + 1 + (text[1] && strchr("<>|=", text[1]));
        if (codes[type] && starts_with(code, format("%s'", codes[type]))) {
            *is_big_endian = text[1] == '>';
            return (Type)type;
        }
    }
    unsupported("its element type, %.*s, is not a plain number", (int)strcspn(text, ","), text);
}

static Dims parse_shape(const char *text) {
    Dims shape = {0};
    if (*text++ != '(')
        fail("its shape is not a tuple");
    while (*(text += strspn(text, " ,L")) != ')') {
        char *rest;
        dims_push(&shape, integer(strtoll(text, &rest, 10)));
        if (rest == text)
            fail("its shape is not a tuple of numbers");
        text = rest;
    }
    return shape;
}

static int64_t column_major_position(int64_t position, Dims shape) {
    int64_t result = 0;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        result = result * shape.at[axis]->lo + position % shape.at[axis]->lo;
        position /= shape.at[axis]->lo;
    }
    return result;
}

bool is_npy(Bytes file) {
    return file.count >= MAGIC_BYTES && !memcmp(file.at, magic, MAGIC_BYTES);
}

// Returns the dictionary, and moves `rest` to the elements.
static const char *take_header(Bytes *rest) {
    Bytes file = *rest;
    if (!is_npy(file))
        fail("this is not a .npy file");
    if (file.count < MAGIC_BYTES + 6)
        fail("the file is truncated");
    if (file.at[MAGIC_BYTES] < 1 || file.at[MAGIC_BYTES] > 3)
        unsupported("its .npy format is version %d, and dnnc reads 1 to 3", file.at[MAGIC_BYTES]);
    size_t length_bytes = file.at[MAGIC_BYTES] == 1 ? 2 : 4;
    uint32_t length = 0;
    memcpy(&length, file.at + MAGIC_BYTES + 2, length_bytes);
    size_t start = MAGIC_BYTES + 2 + length_bytes;
    if (length > file.count - start)
        fail("the file is truncated");
    const char *header = memcpy(allocate((size_t)length + 1, 1), file.at + start, length);
    *rest = (Bytes){file.at + start + length, file.count - start - length};
    return replace_all(header, "\"", "'");
}

Tensor *decode_npy(Bytes file) {
    const char *header = take_header(&file);
    bool is_big_endian;
    Type type = parse_type(entry(header, "'descr'"), &is_big_endian);
    bool is_column_major = parse_order(entry(header, "'fortran_order'"));
    Tensor *tensor = literal(type, parse_shape(entry(header, "'shape'")), NULL);
    int64_t size = type_bytes(type);
    int64_t count = static_count(tensor);
    if ((uint64_t)(count * size) > file.count)
        fail("the file is truncated: %s%s needs %" PRId64 " bytes of data, but has %zu",
             type_name(type), dims_text(tensor->shape), count * size, file.count);
    uint8_t *data = allocate((size_t)count, (size_t)size);
    for (int64_t i = 0; i < count; i++) {
        const uint8_t *element =
            file.at + (is_column_major ? column_major_position(i, tensor->shape) : i) * size;
        for (int64_t byte = 0; byte < size; byte++)
            data[i * size + byte] = element[is_big_endian ? size - 1 - byte : byte];
        if (type == TYPE_BOOL)
            data[i] = data[i] != 0;
    }
    tensor->data = data;
    return tensor;
}

enum { CODE_BYTES = 4 }; // of one character of the type U

// NumPy pads a string with zeros.
static Bytes decode_string(const uint8_t *cell, size_t length, bool is_wide, bool is_big_endian) {
    Text text = {0};
    size_t used = 0;
    for (size_t i = 0; i < length; i++) {
        uint32_t code = cell[i];
        uint8_t encoded[CODE_BYTES] = {cell[i]};
        if (is_wide) {
            memcpy(&code, cell + i * CODE_BYTES, CODE_BYTES);
            code = is_big_endian ? __builtin_bswap32(code) : code;
            if (!utf8proc_codepoint_valid((int32_t)code))
                fail("it holds U+%04" PRIX32 ", which is no character", code);
        }
        text_append(&text, encoded,
                    is_wide ? (size_t)utf8proc_encode_char((int32_t)code, encoded) : 1);
        used = code ? text.length : used;
    }
    return (Bytes){(const uint8_t *)text_string(&text), used};
}

StringArray decode_npy_strings(Bytes file) {
    const char *header = take_header(&file);
    const char *type = entry(header, "'descr'");
    if (type[0] != '\'' || !type[1] || (type[2] != 'U' && type[2] != 'S'))
        fail("its element type is %.*s, but strings need U or S; save it with astype(str)",
             (int)strcspn(type, ","), type);
    int64_t length = strtoll(type + 3, NULL, 10);
    int64_t size = checked_mul(length, type[2] == 'U' ? CODE_BYTES : 1);
    bool is_column_major = parse_order(entry(header, "'fortran_order'"));
    StringArray strings = {.shape = parse_shape(entry(header, "'shape'"))};
    int64_t count = static_count(new_tensor(TYPE_I64, strings.shape));
    if (length < 1 || (uint64_t)checked_mul(count, size) > file.count)
        fail("the file is truncated");
    for (int64_t i = 0; i < count; i++) {
        int64_t place = is_column_major ? column_major_position(i, strings.shape) : i;
        PUSH(strings.texts,
             decode_string(file.at + place * size, (size_t)length, type[2] == 'U', type[1] == '>'));
    }
    return strings;
}

static void write_array(const char *path, const char *code, Dims shape, Bytes elements) {
    enum { PREAMBLE = MAGIC_BYTES + 4, ALIGNMENT = 64 };
    Text header = {0};
    text_printf(&header, "{'descr': '<%s', 'fortran_order': False, 'shape': (", code);
    for (int axis = 0; axis < shape.rank; axis++)
        text_printf(&header, "%s, ", expr_text(shape.at[axis]));
    text_printf(&header, "), }");
    int64_t used = PREAMBLE + (int64_t)header.length + 1;
    text_printf(&header, "%*s\n", (int)(round_up(used, ALIGNMENT) - used), "");
    const uint8_t version_and_length[] = {1, 0, header.length & 255, header.length >> 8 & 255};
    Bytes pieces[] = {bytes_of(magic), {version_and_length, 4}, bytes_of(header.bytes), elements};
    write_file(path, (Pieces){pieces, COUNT_OF(pieces), 0});
}

void write_npy(const char *path, const Tensor *tensor) {
    if (!codes[tensor->type])
        unsupported("NumPy has no %s; use --save-format pb", type_name(tensor->type));
    write_array(path, codes[tensor->type], tensor->shape,
                (Bytes){tensor->data, (size_t)tensor_bytes(tensor)->lo});
}

// Returns how many characters there are, and stores as many as fit.
static size_t to_characters(Bytes text, int32_t *characters, size_t room) {
    utf8proc_ssize_t count = utf8proc_decompose(text.at, (utf8proc_ssize_t)text.count, characters,
                                                (utf8proc_ssize_t)room, 0);
    if (count < 0 || (text.count && !text.at[text.count - 1]))
        unsupported("NumPy cannot hold a string that is not UTF-8 or ends with a zero; use "
                    "--save-format pb");
    return (size_t)count;
}

void write_npy_strings(const char *path, StringArray strings) {
    size_t length = 1;
    FOR_EACH (text, strings.texts)
        length = MAX(length, to_characters(text, NULL, 0));
    size_t count = (size_t)strings.texts.count * length;
    int32_t *characters = NEW_ARRAY(int32_t, count);
    FOR_EACH (text, strings.texts)
        to_characters(text, characters + (size_t)text_index * length, length);
    write_array(path, format("U%zu", length), strings.shape,
                (Bytes){(const uint8_t *)characters, count * CODE_BYTES});
}
