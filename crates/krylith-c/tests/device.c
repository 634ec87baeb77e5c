// Vectors and matrices in the caller's OpenCL buffers, and borrowed host memory beside a device.
#define CL_TARGET_OPENCL_VERSION 120
#include "job.h"
#include <CL/cl.h>

static cl_context device;
static cl_command_queue queue;

static cl_mem buffer_of(const void *items, size_t bytes) {
    cl_mem buffer = clCreateBuffer(device, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, bytes, (void *)items, NULL);
    CHECK(buffer != NULL);
    return buffer;
}

static int buffer_holds(cl_mem buffer, double factor) {
    double found[N];
    CHECK(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof found, found, 0, NULL, NULL));
    for (int row = 0; row < N; row++) if (found[row] != factor * counting[row]) return 0;
    return 1;
}

int main(void) {
    begin_job("opencl");
    void *stream, *address;
    OK(krylith_context_stream(job.context, &stream));
    queue = stream;
    CHECK(!clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof device, &device, NULL));

    double host[N], image[N];
    KrylithVector *x, *y, *own = vector_of(counting);
    cl_mem buffer = buffer_of(counting, sizeof counting), small = buffer_of(counting, 8);
    OK(krylith_vector_create_like(own, &x));
    INVALID(krylith_vector_borrow_device(x, N, NULL, NULL), "null");
    CHECK(krylith_vector_borrow_device(x, N, small, NULL) == KRYLITH_INVALID_INPUT);
    OK(krylith_vector_borrow_device(x, N, buffer, queue));
    int64_t before, after;
    OK(krylith_context_counters(job.context, NULL, NULL, &before));
    OK(krylith_vector_axpy(x, D(1), own));
    OK(krylith_vector_axpy(x, D(1), own));
    OK(krylith_context_counters(job.context, NULL, NULL, &after));
    CHECK(buffer_holds(buffer, 3) && after - before == 1);
    INVALID(krylith_vector_entries_writable(x, &address), "your own device memory");

    // The host's memory is read anew in each call, and is current after it.
    memcpy(host, counting, sizeof host);
    OK(krylith_vector_wrap(job.context, KRYLITH_DOUBLE, N, host, &y));
    OK(krylith_vector_axpy(y, D(2), x));
    CHECK(host[1] == 14);
    memcpy(host, counting, sizeof host);
    OK(krylith_vector_axpy(own, D(2), y));
    OK(krylith_vector_device_entries(own, &address));
    OK(krylith_context_synchronize(job.context));
    CHECK(buffer_holds(address, 3));
    INVALID(krylith_vector_device_entries(y, &address), "your own host memory");
    OK(krylith_vector_device_entries_writable(own, &address));
    CHECK(!clEnqueueWriteBuffer(queue, address, CL_TRUE, 0, sizeof counting, counting, 0, NULL, NULL));
    CHECK(holds(own, counting));

    // An assembly works on the host, and its sums still reach the buffer.
    KrylithAssembly *assembly;
    OK(krylith_assembly_create(job.context, KRYLITH_DOUBLE, 0, N, 0, N, N, &assembly));
    OK(krylith_assembly_insert_entries(assembly, 1, (int64_t[]){0}, counting));
    OK(krylith_assembly_finish_vector(assembly, x));
    CHECK(buffer_holds(buffer, 1));

    KrylithMatrix *a;
    Rows rows = tridiagonal(0, N, -1, 4, -2), next = tridiagonal(0, N, 1, 2, 3);
    cl_mem arrays[] = {buffer_of(rows.starts, sizeof rows.starts), buffer_of(rows.columns, sizeof rows.columns),
                       buffer_of(rows.values, sizeof rows.values), buffer_of(next.values, sizeof next.values)};
    OK(krylith_matrix_create_device_csr64(job.context, KRYLITH_DOUBLE, N, N, rows.entries, arrays[0], arrays[1],
                                          arrays[2], NULL, &a));
    OK(krylith_matrix_set_device_values(a, next.entries, arrays[3], queue));
    OK(krylith_matrix_apply(a, KRYLITH_PLAIN, x, y));
    multiply(1, 2, 3, counting, image);
    CHECK(!memcmp(host, image, sizeof host));

    krylith_matrix_destroy(a);
    krylith_assembly_destroy(assembly);
    krylith_vector_destroy(x);
    krylith_vector_destroy(y);
    krylith_vector_destroy(own);
    end_job("device memory");
}
