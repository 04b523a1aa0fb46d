// The CPU as WebAssembly sees it. Clang builds the bundle for WASI, and Node runs its programs.
#include "targets/target.h"

const Target *webassembly_target(bool vectorizes) {
    static const char *const files[] = {
        "bundle_cpu.c",        "bundle_processor.h",    "bundle_threads.c",      "bundle_threads.h",
        "bundle_os_threads.h", "bundle_wasm_threads.c", "bundle_wasm_threads.h", NULL};
    Target *target = cpu_target("wasm", vectorizes);
    target->is_webassembly = true;
    target->runtime_files = files;
    target->compiler = "clang";
    target->compiler_flags = "--target=wasm32-wasi -msimd128 -matomics";
    target->libraries = "-lm -Wl,-z,stack-size=1048576";   // it would be 64 KiB
    target->backends.at->dialect.has_short_indices = true; // addresses have 32 bits
    return target;
}
