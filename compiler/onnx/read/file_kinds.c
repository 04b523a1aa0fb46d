#include "compiler/onnx/read/file_kinds.h"

#include "compiler/support/text.h"

#include <ctype.h>
#include <string.h>

typedef struct {
    size_t offset;
    const char *signature, *description;
} Kind;

static bool has_text_at(Bytes file, size_t offset, const char *text) {
    return file.count >= offset + strlen(text) && !memcmp(file.at + offset, text, strlen(text));
}

static const char *look_up(Bytes file, const Kind *kinds) {
    for (; kinds->signature; kinds++)
        if (has_text_at(file, kinds->offset, kinds->signature))
            return kinds->description;
    return NULL;
}

// How a text file begins, after any byte order mark and blanks; NULL if the file is not text.
static const char *opening_text(Bytes file) {
    enum { SAMPLE = 64, SHORTEST = 4 };
    size_t start = has_text_at(file, 0, "\xef\xbb\xbf") ? 3 : 0;
    while (start < file.count && isspace(file.at[start]))
        start++;
    size_t length = MIN(file.count - start, SAMPLE);
    for (size_t i = start; i < start + length; i++)
        if (iscntrl(file.at[i]) && !isspace(file.at[i]))
            return NULL;
    return length < SHORTEST ? NULL : format("%.*s", (int)length, (const char *)file.at + start);
}

const char *describe_failed_download(Bytes file) {
    static const char page[] = "an HTML web page; download the file itself, not its page";
    static const Kind kinds[] = {{0, "version https://git-lfs",
                                  "a Git LFS pointer; fetch the real file with `git lfs pull`"},
                                 {0, "<!doctype", page},
                                 {0, "<!--", page},
                                 {0, "<html", page},
                                 {0, "<head", page},
                                 {0}};
    const char *text = opening_text(file);
    return text ? look_up(bytes_of(lower_case(text)), kinds) : NULL;
}

static const char *describe_text(Bytes file) {
    const char *text = opening_text(file);
    if (!text || describe_failed_download(file))
        return describe_failed_download(file);
    return format("a text file that begins '%.*s'", (int)strcspn(text, "\r\n"), text);
}

// PyTorch names its archive's first member FOLDER/data.pkl.
static bool is_pytorch_archive(Bytes file) {
    enum { NAME_OFFSET = 30, LONGEST_NAME = 300 };
    for (size_t at = NAME_OFFSET; has_text_at(file, 0, "PK\3\4") && at < LONGEST_NAME; at++)
        if (has_text_at(file, at, "/data.pkl"))
            return true;
    return false;
}

const char *describe_foreign_model(Bytes file) {
    static const char pickle[] = "a Python pickle, such as a PyTorch checkpoint; export it to ONNX";
    static const Kind kinds[] = {
        {0, "PK\3\4", "a ZIP archive, such as a PyTorch or Keras checkpoint; export it to ONNX"},
        {0, "\x80\2", pickle},
        {0, "\x80\3", pickle},
        {0, "\x80\4", pickle},
        {0, "\x80\5", pickle},
        {0, "\x89HDF", "an HDF5 file, such as a Keras model; export it to ONNX"},
        {0, "GGUF", "a GGUF model; export the original to ONNX"},
        {0, "\x1f\x8b", "a gzip archive; unpack it first"},
        {0, "\x93NUMPY", "a NumPy array; give it as an input, with -i"},
        {0, "DNNCWGHT", "the weights file of a bundle"},
        {4, "TFL3", "a TensorFlow Lite (TFLite) model; convert it to ONNX"},
        {4, "ORTM", "a model in ONNX Runtime's own format; use the .onnx that it was made from"},
        {257, "ustar", "a tar archive; unpack it first"},
        {0}};
    if (is_pytorch_archive(file))
        return "a PyTorch checkpoint; export it to ONNX with torch.onnx.export";
    if (has_text_at(file, 8, "{\"") && !file.at[7])
        return "a safetensors file, which holds only weights; export the model to ONNX";
    const char *description = look_up(file, kinds);
    return description ? description : describe_text(file);
}

const char *describe_foreign_tensor(Bytes file) {
    if (is_pytorch_archive(file))
        return "a PyTorch file; save the tensor with numpy.save";
    if (has_text_at(file, 0, "PK\3\4"))
        return "a ZIP archive, such as .npz; save each array with numpy.save";
    if (has_text_at(file, 0, "\x89PNG") || has_text_at(file, 0, "\xff\xd8\xff"))
        return "an image; decode it, and save the array with numpy.save";
    return describe_text(file);
}
