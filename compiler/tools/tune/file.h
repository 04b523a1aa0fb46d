// The tuning file, whose format docs/tuning.md describes.
#pragma once

#include "compiler/plan/tuning.h"
#include "compiler/support/files.h"
#include "compiler/support/json.h"

Tuning *read_tuning(const char *path);
Tuning *decode_tuning(Bytes contents);
const char *encode_tuning(const Tuning *tuning);

// For adding to it: a file that is absent or empty has no entries yet.
Tuning *open_tuning(const char *path);

// Adds the new choices, and all that was tried, to whatever the file holds by now.
void save_tuning(const Tuning *tuning);

// Forgets what the entry has tried on any other device.
void add_tried(TuningEntry *entry, const Candidate *candidate, const char *device);

void copy_choices(Tuning *tuning, const Tuning *source);

// A candidate's values, as an array of integers.
void put_values(Json *parent, const char *key, const Candidate *candidate);
Candidate decode_values(const Json *array);
