// What a bundle for WebAssembly has beside its C: an ES module, its types, and a Makefile for them.
#pragma once

#include "targets/bundle/bundle.h"

void add_web_files(Bundle *bundle);

// The script with which Node runs the bundle's programs.
const char *wasi_launcher(const Bundle *bundle);
