// A bundle: the folder of sources and weights that a user builds and ships.
#pragma once

#include "compiler/ir/metadata.h"
#include "targets/cpu/isa.h"
#include "targets/executable.h"

typedef enum {
    PART_OF_LIBRARY,
    PART_OF_BENCH,
    PART_OF_TRAINING,
    PART_OF_ONE_PROCESS, // a program that can have several processes links this, or the next
    PART_OF_MPI,
    PART_OF_EXAMPLE,
    PART_OF_NONE
} Part;

typedef struct {
    const char *name;
    Pieces contents;
    Part part;      // what a C file is linked into
    bool gives_way; // to a file of that name which dnnc did not write
} BundleFile;

typedef LIST(BundleFile) BundleFiles;

typedef enum { WEIGHTS_BY_SIZE, WEIGHTS_EMBEDDED, WEIGHTS_IN_FILE } WeightsHome;

typedef struct {
    const char *name;
    const Executable *executable;
    bool embeds_weights;
    BundleFiles files;
    Strings kernel_files; // see kernels.h; none if NAME.c holds the kernels itself
    Strings set_files;    // in their place, if it has several instruction sets
} Bundle;

Bundle *make_bundle(const Executable *executable, const char *name, WeightsHome weights,
                    Metadata metadata);

// Only a C file is a `part` of anything.
void add_text_file(Bundle *bundle, const char *name, const char *text, Part part);

// The table through which processes reach each other, and the two files that fill it.
void add_transport_files(Bundle *bundle);
const char *mpi_flag(const Bundle *bundle); // without which the PART_OF_MPI is empty

// The whole text of one of the bundle's source files.
const char *bundle_text(const Bundle *bundle, const char *file_name);

// Replaces only files that an earlier bundle left there, and leaves nothing if it fails.
void write_bundle(const Bundle *bundle, const char *folder);

// As atomic, but it keeps no list of its files: the caller has checked that they may be replaced.
void replace_together(BundleFiles files, const char *folder);

// Parses the generated C and OpenCL C with libclang. Any diagnostic is a bug in dnnc.
void validate_bundle(const Bundle *bundle);

// ---- The generated files

// Whether symbols that start with this name would clash with those of the system's headers.
bool is_system_prefix(const char *name, bool uses_opencl);

// Gives runtime text, whose names start with `bundle_`, this bundle's own prefix.
const char *with_prefix(const Bundle *bundle, const char *text);

// The bundle's file for its instruction set.
const char *isa_header(const Bundle *bundle);

// The settings that users see. NAME.h repeats them, so that it needs only NAME_api.h beside it.
const char *print_public_settings(const Bundle *bundle);

void add_metadata_file(Bundle *bundle, Metadata metadata);

void add_cmake_file(Bundle *bundle); // once all the sources are there

const char *print_config(const Bundle *bundle);
const char *print_header(const Bundle *bundle);
const char *print_typed_run(const Bundle *bundle);
const char *print_example(const Bundle *bundle);
const char *print_model_source(const Bundle *bundle);
const char *print_kernels(const KernelSet *set);

// A file of runtime/ or bench/driver/, which the build has embedded in dnnc.
const char *embedded_file(const char *name);
