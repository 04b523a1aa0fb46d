// Decodes a model and lowers its operators. Whatever is accepted must be a well-formed graph.
#include "compiler/onnx/lower/import.h"
#include "compiler/passes/passes.h"
#include "reader.h"

static void import(void *contents) {
    // scripts/fuzz starts this in a folder that holds a file for external data to name.
    Graph *graph = import_model(decode_model("model.onnx", *(Bytes *)contents), (DimBounds){0});
    prune(graph);
    verify_graph(graph);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return try_reader(import, data, size);
}
