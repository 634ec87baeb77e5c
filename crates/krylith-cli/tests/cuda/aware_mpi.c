// Makes an MPI pose as one that reaches CUDA memory, that of stand_in.c. Load it with LD_PRELOAD.
//
// It copies a message at a device's address on the default stream, which does not wait for Krylith's, as a real MPI
// does not. The stand-in aborts if the device's context is not current then.

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

int cuPointerGetAttribute(int *value, int which, uint64_t address);
int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *stream);
int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, void *stream);
int cuStreamSynchronize(void *stream);

enum { DEVICE_ORDINAL = 9, MOST_IN_FLIGHT = 64 };

// A message's copy on the host, and for a receive its place on the device.
typedef struct {
    MPI_Request request;
    void *copy;
    uint64_t target;
    size_t bytes;
} Staged;
static Staged staged[MOST_IN_FLIGHT];

static int is_on_device(const void *data) {
    int ordinal;
    return cuPointerGetAttribute(&ordinal, DEVICE_ORDINAL, (uint64_t)data) == 0;
}

static Staged *stage(uint64_t target, int count, MPI_Datatype type) {
    int size;
    PMPI_Type_size(type, &size);
    Staged *message = staged;
    while (message->copy)
        if (++message == staged + MOST_IN_FLIGHT) abort();
    message->bytes = (size_t)count * size;
    message->copy = malloc(message->bytes);
    message->target = target;
    return message;
}

int MPIX_Query_cuda_support(void) { return 1; }

int MPI_Isend(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request) {
    if (!is_on_device(data)) return PMPI_Isend(data, count, type, to, tag, comm, request);
    Staged *message = stage(0, count, type);
    cuMemcpyDtoHAsync_v2(message->copy, (uint64_t)data, message->bytes, NULL);
    cuStreamSynchronize(NULL);
    int code = PMPI_Isend(message->copy, count, type, to, tag, comm, request);
    message->request = *request;
    return code;
}

int MPI_Irecv(void *data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Request *request) {
    if (!is_on_device(data)) return PMPI_Irecv(data, count, type, from, tag, comm, request);
    Staged *message = stage((uint64_t)data, count, type);
    int code = PMPI_Irecv(message->copy, count, type, from, tag, comm, request);
    message->request = *request;
    return code;
}

int MPI_Test(MPI_Request *request, int *done, MPI_Status *status) {
    MPI_Request tested = *request;
    int code = PMPI_Test(request, done, status);
    for (Staged *message = staged; *done && message < staged + MOST_IN_FLIGHT; message++) {
        if (!message->copy || message->request != tested) continue;
        if (message->target) {
            cuMemcpyHtoDAsync_v2(message->target, message->copy, message->bytes, NULL);
            cuStreamSynchronize(NULL);
        }
        free(message->copy);
        message->copy = NULL;
    }
    return code;
}
