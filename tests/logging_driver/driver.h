// An OpenCL driver that runs nothing. It claims to be the devices that some profiles describe, and
// logs what a host asks of them, so that a run can be examined for a GPU that is not there.
//   LOGGING_PROFILES=FILE:FILE...  a platform with one device for each; see profiles/card.txt
//   LOGGING_LOG=FILE               gets one JSON object for each call that matters
//   LOGGING_COUNT=N                what the host finds when it waits to read an int64
// The source of each program is written to FILE.cl.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>

// The ICD loader expects every object to begin with the driver's table of functions.
extern cl_icd_dispatch dispatch;

struct _cl_device_id {
    cl_icd_dispatch *dispatch;
    char profile[4096];
};

// The value of a line of the profile, or `otherwise`.
unsigned long long profile_number(cl_device_id device, const char *key,
                                  unsigned long long otherwise);

// The arguments with which every clGet...Info ends.
typedef struct {
    size_t room;
    void *to;
    size_t *told;
} Reply;

cl_int answer(Reply reply, const void *value, size_t bytes);
cl_int answer_number(Reply reply, unsigned long long number, size_t bytes);

// Fills the part of the table that is in commands.c.
void add_commands(void);
