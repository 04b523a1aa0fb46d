// What a model says about itself. None of it affects a result.
#pragma once

#include "compiler/support/files.h"

// Exporters keep such things as class names and vocabularies here. A value may hold any bytes.
typedef struct {
    const char *key;
    Bytes value;
} Property;

typedef struct {
    const char *name; // the same in a bundle's structure and in the report of `dnnc inspect`
    const char *text;
} MetadataField;

typedef struct {
    LIST(MetadataField) fields;
    bool has_version;
    int64_t version;
    LIST(Property) properties; // in the file's order
} Metadata;
