#include "compiler/pipeline.h"
#include "targets/bundle/kernels.h"
#include "targets/bundle/libclang.h"
#include "unit.h"

#include <string.h>

SUITE(validate);

static void validate(void *bundle) {
    validate_bundle(bundle);
}

// Puts `statement` first in the last kernel, and expects the report to name both.
static void expect_report_in(Bundle *bundle, const char *file_name, const char *statement,
                             const char *culprit) {
    const Function *last = LAST(main_set(bundle->executable)->functions);
    const char *kernel = last->name;
    const char *text = bundle_text(bundle, file_name);
    const char *body = strstr(strstr(text, format(" %s(", kernel_symbol(bundle, last))), "{\n") + 2;
    FOR_EACH (file, bundle->files)
        if (same_text(file.name, file_name))
            file.contents.at[0] =
                bytes_of(format("%.*s%s\n%s", (int)(body - text), text, statement, body));

    const Failure *failure = attempt(validate, bundle);
    cr_assert_not_null(failure);
    cr_expect_eq(failure->kind, FAILURE_BUG);
    cr_expect(strstr(failure->message, file_name) && strstr(failure->message, culprit) &&
                  strstr(failure->message, format("in kernel %s:", kernel)),
              "%s", failure->message);
}

static void expect_report(bool targets_opencl, const char *statement, const char *culprit) {
    CompileOptions options = {"digits", targets_opencl, .is_unoptimized = true};
    Bundle *bundle = compile(read_model("models/digits/model.onnx"), &options).bundle;
    expect_report_in(bundle, targets_opencl ? "digits.cl" : "digits.c", statement, culprit);
}

Test(validate, an_error_in_c_names_its_kernel) {
    expect_report(false, "undeclared = 1;", "'undeclared'");
}

Test(validate, so_does_a_warning) {
    expect_report(false, "int idle;", "'idle'");
}

Test(validate, so_does_an_error_in_one_of_several_files) {
    CompileOptions options = {"net", .isa = "neon"};
    Bundle *bundle =
        compile(read_model("tests/cases/exports/vit_dynamo/model.onnx"), &options).bundle;
    cr_assert_gt(bundle->kernel_files.count, 1);
    expect_report_in(bundle, LAST(bundle->kernel_files), "undeclared = 1;", "'undeclared'");
}

Test(validate, so_does_c_that_is_not_opencl_c) {
    expect_report(true, "register int x = 0; (void)x;", "'register'");
}

Test(validate, finds_the_headers_of_clang_after_they_moved) {
    const char *found = find_clang_resources(load_libclang(), "/no/such/clang/1.0.0");
    cr_expect(
        is_same_file(path_join(found, "include/stddef.h"), CLANG_RESOURCE_DIR "/include/stddef.h"),
        "%s", found);
}
