// libclang, which is loaded when it is first needed, so that dnnc also runs without it.
#pragma once

#include <clang-c/Index.h>

// clang-format off
#define LIBCLANG_FUNCTIONS(X)                                                                      \
    X(createIndex) X(disposeIndex) X(parseTranslationUnit) X(disposeTranslationUnit)               \
    X(getNumDiagnostics) X(getDiagnostic) X(disposeDiagnostic) X(getDiagnosticSeverity)            \
    X(getDiagnosticSpelling) X(getDiagnosticLocation) X(getExpansionLocation) X(getFileName)       \
    X(getCString) X(disposeString) X(getClangVersion)
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member
#define LIBCLANG_MEMBER(name) __typeof__(clang_##name) *name;

typedef struct {
    LIBCLANG_FUNCTIONS(LIBCLANG_MEMBER)
} Libclang;

// The one that $DNNC_LIBCLANG names, or else the one that dnnc was built for. NULL if it is
// missing.
const Libclang *load_libclang(void);

// The folder whose `include` has the library's own headers: `expected`, unless they have moved.
// NULL if they are missing.
const char *find_clang_resources(const Libclang *clang, const char *expected);
