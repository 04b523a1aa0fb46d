// Lists the OpenCL devices. A child process asks the drivers, with the code that bundles use.
#include "compiler/cli/commands.h"
#include "compiler/tools/run/runner.h"

#include <signal.h>
#include <string.h>

static const char lister[] = "#include \"bundle_bench.h\"\n"
                             "int main(int count, char **arguments) {\n"
                             "    (void)arguments;\n"
                             "    const int devices = bench_print_devices(count > 1);\n"
                             "    return !bench_flush_output() ? 2 : !devices;\n"
                             "}\n";

void command_devices(const Options *options) {
    enum { CANNOT_WRITE = 2, SIGNALLED = 128 };
    static const char *const sources[] = {
        "bundle_api.h",        "bundle_runtime.h",       "bundle_opencl.h",
        "bundle_opencl_api.h", "bundle_opencl_device.c", "bundle_os.h",
        "bundle_bench.h",      "bundle_bench_text.c",    "bundle_bench_devices.c"};
    Bundle bundle = {"bundle", &(Executable){.graph = NEW(Graph), .target = opencl_target(true)}};
    for (int i = 0; i < COUNT_OF(sources); i++)
        add_text_file(&bundle, sources[i], embedded_file(sources[i]), PART_OF_BENCH);
    add_text_file(&bundle, "bundle_config.h", print_config(&bundle), PART_OF_NONE);
    add_text_file(&bundle, "lister.c", lister, PART_OF_BENCH);
    Strings command = {0};
    PUSH(command, build_runner(&bundle).program);
    FOR_EACH (flag, options->run.driver_flags)
        PUSH(command, flag);
    int status = run_process(command, NULL);
    if (status == CANNOT_WRITE || status == SIGNALLED + SIGPIPE)
        fail("the list of devices could not be written");
    if (status > SIGNALLED)
        fail("an OpenCL driver stopped the listing with a signal: %s",
             strsignal(status - SIGNALLED));
    if (status)
        fail("there is no OpenCL device; install your GPU's driver, or PoCL for the CPU");
}
