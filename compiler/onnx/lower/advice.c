#include "compiler/onnx/lower/advice.h"

#include "compiler/onnx/lower/signature.h"
#include "compiler/onnx/read/node.h"
#include "compiler/support/text.h"

#include <fnmatch.h>

#define CUT "cut the model after that step with onnx.utils.extract_model"

// The first row with a pattern that matches the operator's name applies.
static const struct {
    const char *patterns, *advice;
} remedies[] = {
    {"ai.onnx.contrib.* com.microsoft.extensions.*",
     "Turn the text into ids in the calling program, and " CUT},
    {"ai.onnx.ml.DictVectorizer ai.onnx.ml.CastMap",
     "dnnc has no maps. Lay the features out as a tensor in the calling program, and " CUT},
    {"ImageDecoder", "Decode the image in the calling program, and " CUT},
    {"com.microsoft.nchwc.* com.ms.internal.* com.microsoft.Nhwc* com.microsoft.EPContext Memcpy*",
     "ONNX Runtime saved this file for one processor or device. Compile the model that it was "
     "made from, or save it again on the CPU at ORT_ENABLE_EXTENDED or below"},
    {"com.microsoft.BeamSearch com.microsoft.GreedySearch com.microsoft.Sampling "
     "com.microsoft.WhisperBeamSearch",
     "Compile the encoder and the decoder that this node holds as models of their own, with "
     "--kv-cache, and choose the tokens in the calling program"},
    {"com.microsoft.*Paged* com.microsoft.Varlen* com.microsoft.MatMulBlockQuantizedFp*",
     "onnxruntime-genai's builder writes these operators for a GPU's server. Build the model with "
     "-e cpu, without paged attention, and with float or integer weights"},
    {"com.microsoft.*",
     "ONNX Runtime's tools write these operators. Compile the model as it was before they ran: "
     "dnnc fuses the standard operators itself"},
    {"ATen org.pytorch.* aten.* prim.* pkg.torch.* pkg.onnxscript.*",
     "PyTorch left a call of its own in the file. Export with dynamo=True and no ATen fallback, "
     "and give custom_translation_table a translation for any call that remains"},
    {"*_TRT trt.* TRT.*",
     "These are TensorRT's plugins. Export the model for ONNX Runtime instead, which writes "
     "standard operators such as NonMaxSuppression and RoiAlign"},
};

static bool has_newer_opset(const Model *model, const char *domain) {
    for (size_t i = 0; i < model->proto->n_opset_import; i++) {
        const Onnx__OperatorSetIdProto *it = model->proto->opset_import[i];
        if (same_text(standard_domain(it->domain), domain) && it->version > newest_opset(domain))
            return true;
    }
    return false;
}

const char *advice_for_missing(const Model *model, const Onnx__NodeProto *node) {
    const char *name = qualified_name(node);
    for (int i = 0; i < COUNT_OF(remedies); i++) {
        Strings patterns = split(remedies[i].patterns, " ");
        FOR_EACH (pattern, patterns)
            if (!fnmatch(pattern, name, 0))
                return remedies[i].advice;
    }
    if (!*standard_domain(node->domain) && has_newer_opset(model, ""))
        return format("The model's opset is newer than dnnc knows. Export it for opset %d or older",
                      NEWEST_OPSET);
    return "Have the exporter write it with the operators that `dnnc operators` lists, or add an "
           "ONNX function of that name and domain to the model, which dnnc inlines";
}
