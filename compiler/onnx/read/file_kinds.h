// Names the files that people most often have in place of a model or its data.
#pragma once

#include "compiler/support/files.h"

// What a failed download leaves, such as "a Git LFS pointer; fetch ...", or NULL.
const char *describe_failed_download(Bytes file);

// That, or a file of another framework, with what to do about it; or NULL.
const char *describe_foreign_model(Bytes file);
const char *describe_foreign_tensor(Bytes file);
