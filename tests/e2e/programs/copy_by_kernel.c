// Makes a kernel do a bundle's writes and copies. When the host writes part of a buffer, Oclgrind
// forgets which of the rest is initialised; what kernels write, it follows byte by byte.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

// The linker's --wrap sends the calls here.
cl_int copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                   size_t to_offset, size_t bytes) __asm__("__wrap_clEnqueueCopyBuffer");
cl_int write_buffer(cl_command_queue queue, cl_mem to, cl_bool waits, size_t offset, size_t bytes,
                    void *from) __asm__("__wrap_clEnqueueWriteBuffer");

__typeof__(clEnqueueWriteBuffer) host_write __asm__("__real_clEnqueueWriteBuffer");

static cl_context context_of(cl_command_queue queue) {
    cl_context context = NULL;
    clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL);
    return context;
}

// The bench driver has one context.
static cl_kernel copier(cl_command_queue queue) {
    static cl_kernel kernel;
    const char *source =
        "kernel void copy(global uchar *from, global uchar *to, ulong a, ulong b, ulong bytes) {\n"
        "    for (; bytes >= 16; a += 16, b += 16, bytes -= 16)\n"
        "        vstore16(vload16(0, from + a), 0, to + b);\n"
        "    while (bytes--)\n"
        "        to[b++] = from[a++];\n"
        "}\n";
    if (!kernel) {
        cl_program program = clCreateProgramWithSource(context_of(queue), 1, &source, NULL, NULL);
        clBuildProgram(program, 0, NULL, "", NULL, NULL);
        kernel = clCreateKernel(program, "copy", NULL);
    }
    return kernel;
}

cl_int copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                   size_t to_offset, size_t bytes) {
    const cl_ulong numbers[] = {from_offset, to_offset, bytes};
    const size_t one = 1;
    cl_kernel kernel = copier(queue);
    clSetKernelArg(kernel, 0, sizeof(cl_mem), &from);
    clSetKernelArg(kernel, 1, sizeof(cl_mem), &to);
    for (cl_uint i = 0; i < 3; i++)
        clSetKernelArg(kernel, 2 + i, sizeof *numbers, &numbers[i]);
    const cl_int error = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL);
    return error ? error : clFinish(queue);
}

cl_int write_buffer(cl_command_queue queue, cl_mem to, cl_bool waits, size_t offset, size_t bytes,
                    void *from) {
    (void)waits;
    cl_mem_flags flags = 0;
    clGetMemObjectInfo(to, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
    // No kernel may write the weights. They come first, and the padding after them stays unset.
    if (flags & CL_MEM_READ_ONLY)
        return offset ? CL_SUCCESS : host_write(queue, to, CL_TRUE, 0, bytes, from, 0, NULL, NULL);
    // Never released: the next buffer would inherit what Oclgrind knows of this one.
    cl_mem source = clCreateBuffer(context_of(queue), CL_MEM_COPY_HOST_PTR, bytes, from, NULL);
    return copy_buffer(queue, source, to, 0, offset, bytes);
}
