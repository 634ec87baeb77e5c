// A stand-in for NVIDIA's driver, so that Krylith's CUDA driver and NVRTC run where there is no GPU.
//
// It passes copies and launches on to OpenCL. NVRTC's machine code cannot run here, so for a module it
// compiles the source that Krylith has cached beside that code. It aborts where CUDA's rules are broken: a
// call outside the context, memory freed under queued work, or something left when the context goes.
// A graph must be a chain of kernels, which keep the arguments that they were last given.
//
// STAND_IN_CUDA and STAND_IN_ARCHITECTURE make it pose as another driver or GPU than CUDA 13 and sm_90.
// STAND_IN_KILOBYTES limits its memory, STAND_IN_GRAPHS=0 refuses graphs, and with STAND_IN_KERNELS it fails
// for good after so many kernels.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <glob.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "%s: not %s\n", __func__, #condition), abort()))
#define SUCCEED(call) return REQUIRE(pushed > 0), REQUIRE((call) == CL_SUCCESS), 0
#define UNLESS_FAILED if (kernels_run >= setting("STAND_IN_KERNELS", INT32_MAX)) return LAUNCH_FAILED

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, LAUNCH_FAILED = 719 };
enum { MAJOR = 75, MINOR = 76, DEVICE_ORDINAL = 9, NON_BLOCKING = 1 };
enum { MOST_THREADS = 1024, MOST_ARGUMENT_BYTES = 4096 };

// An address is a tag that no number among a kernel's arguments has, a buffer's number, and an offset.
enum { TAG = 0x7ff5, OFFSET_BITS = 28, MOST_BUFFERS = 1 << 20 };
static cl_mem buffers[MOST_BUFFERS];
static uint64_t buffer_count, bytes_in_use;

static cl_device_id device;
static cl_context context;
static cl_command_queue default_stream, busy_stream;
static int retained, objects, kernels_run;
// Several threads load modules at once.
static _Atomic int modules;
static _Thread_local int pushed;

static cl_mem *buffer_at(uint64_t address) { return buffers + (address >> OFFSET_BITS) % MOST_BUFFERS; }
static size_t offset_of(uint64_t address) { return address % (1 << OFFSET_BITS); }
static cl_command_queue queue_of(void *stream) { return (uintptr_t)stream <= 2 ? default_stream : stream; }
static cl_command_queue working(void *stream) { return busy_stream = queue_of(stream); }
static int setting(const char *name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }

int cuInit(unsigned flags) {
    cl_platform_id platform;
    REQUIRE(flags == 0 && clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS);
    if (context) return 0;
    REQUIRE(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    default_stream = clCreateCommandQueue(context, device, 0, NULL);
    return 0;
}
int cuDriverGetVersion(int *version) { return *version = 1000 * setting("STAND_IN_CUDA", 13), 0; }
int cuGetErrorString(int error, const char **text) { return *text = error ? "an error" : "no error", 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *handle, int ordinal) { return *handle = 0, ordinal == 0 ? 0 : INVALID_VALUE; }
int cuDeviceGetName(char *name, int len, int handle) { return snprintf(name, len, "stand-in without a GPU"), 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int handle) { return *bytes = 1 << 30, 0; }
int cuDeviceGetAttribute(int *value, int which, int handle) {
    int architecture = setting("STAND_IN_ARCHITECTURE", 90);
    return REQUIRE(which == MAJOR || which == MINOR), *value = which == MAJOR ? architecture / 10 : architecture % 10, 0;
}

int cuDevicePrimaryCtxRetain(cl_context *found, int handle) { return retained++, *found = context, 0; }
int cuDevicePrimaryCtxRelease_v2(int handle) { return REQUIRE(pushed == 0 && (--retained > 0 || objects + modules == 0)), 0; }
int cuCtxPushCurrent_v2(cl_context given) { return REQUIRE(given == context && retained > 0), pushed++, 0; }
int cuCtxPopCurrent_v2(cl_context *popped) { return REQUIRE(pushed > 0), pushed--, *popped = context, 0; }

int cuStreamCreate(cl_command_queue *stream, unsigned flags) {
    cl_int status;
    REQUIRE(flags == NON_BLOCKING);
    objects++, *stream = clCreateCommandQueue(context, device, 0, &status);
    SUCCEED(status);
}
int cuStreamDestroy_v2(cl_command_queue stream) { SUCCEED((objects--, clReleaseCommandQueue(stream))); }
int cuStreamSynchronize(void *stream) {
    if (busy_stream == queue_of(stream)) busy_stream = NULL;
    SUCCEED(clFinish(queue_of(stream)));
}
int cuStreamWaitEvent(void *stream, cl_event *event, unsigned flags) {
    SUCCEED(clEnqueueBarrierWithWaitList(queue_of(stream), 1, event, NULL));
}
int cuEventCreate(cl_event **event, unsigned flags) { SUCCEED((objects++, !(*event = calloc(1, sizeof **event)))); }
int cuEventRecord(cl_event *event, void *stream) {
    SUCCEED(clEnqueueMarkerWithWaitList(queue_of(stream), 0, NULL, event));
}
int cuEventSynchronize(cl_event *event) {
    UNLESS_FAILED;
    SUCCEED(clWaitForEvents(1, event));
}
int cuEventDestroy_v2(cl_event *event) {
    cl_int status = clReleaseEvent(*event);
    objects--, free(event);
    SUCCEED(status);
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
    cl_int status;
    UNLESS_FAILED;
    if (bytes >> OFFSET_BITS || (bytes_in_use + bytes) / 1000 > setting("STAND_IN_KILOBYTES", INT32_MAX))
        return fputs("the stand-in is out of memory\n", stderr), OUT_OF_MEMORY;
    bytes_in_use += bytes;
    REQUIRE(buffer_count < MOST_BUFFERS);
    *address = (uint64_t)TAG << 48 | buffer_count++ << OFFSET_BITS;
    objects++, *buffer_at(*address) = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, &status);
    SUCCEED(status);
}
int cuMemFree_v2(uint64_t address) {
    REQUIRE(busy_stream == NULL);
    cl_mem buffer = *buffer_at(address);
    size_t bytes;
    REQUIRE(clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof bytes, &bytes, NULL) == CL_SUCCESS);
    objects--, bytes_in_use -= bytes, *buffer_at(address) = NULL;
    SUCCEED(clReleaseMemObject(buffer));
}
int cuMemHostAlloc(void **address, size_t bytes, unsigned flags) { SUCCEED((objects++, !(*address = malloc(bytes)))); }
int cuMemFreeHost(void *address) { SUCCEED((REQUIRE(busy_stream == NULL), objects--, free(address), 0)); }
int cuPointerGetAttribute(int *value, int which, uint64_t address) {
    REQUIRE(which == DEVICE_ORDINAL);
    return *value = 0, address >> 48 == TAG && *buffer_at(address) ? 0 : INVALID_VALUE;
}

int cuMemsetD8Async(uint64_t to, unsigned char value, size_t bytes, void *stream) {
    SUCCEED(clEnqueueFillBuffer(working(stream), *buffer_at(to), &value, 1, offset_of(to), bytes, 0, NULL, NULL));
}
int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *stream) {
    UNLESS_FAILED;
    SUCCEED(clEnqueueWriteBuffer(working(stream), *buffer_at(to), 0, offset_of(to), bytes, from, 0, NULL, NULL));
}
int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, void *stream) {
    UNLESS_FAILED;
    SUCCEED(clEnqueueReadBuffer(working(stream), *buffer_at(from), 0, offset_of(from), bytes, to, 0, NULL, NULL));
}
int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, void *stream) {
    cl_mem source = *buffer_at(from), target = *buffer_at(to);
    SUCCEED(clEnqueueCopyBuffer(working(stream), source, target, offset_of(from), offset_of(to), bytes, 0, NULL, NULL));
}

// A file of the cache holds a source, a zero byte, four bytes of checksum, and the machine code.
static char *source_of(const char *image) {
    enum { ROOM = 1 << 22 };
    char *text = malloc(ROOM);
    glob_t files;
    snprintf(text, ROOM, "%s/*.kernel", getenv("KRYLITH_KERNEL_CACHE"));
    REQUIRE(glob(text, 0, NULL, &files) == 0);
    for (char **path = files.gl_pathv;; path++) {
        REQUIRE(*path != NULL);
        FILE *file = fopen(*path, "rb");
        size_t len = fread(text, 1, ROOM, file), start = strlen(text) + 5, at = start;
        fclose(file);
        while (at < len && text[at] == image[at - start]) at++;
        if (at == len) return globfree(&files), text;
    }
}

int cuModuleLoadData(cl_program *module, const char *image) {
    REQUIRE(memcmp(image, "\177ELF", 4) == 0);
    char *source = source_of(image);
    modules++;
    *module = clCreateProgramWithSource(context, 1, (const char **)&source, NULL, NULL);
    free(source);
    // With the options of Krylith's OpenCL driver, PoCL finds the program in its own cache.
    SUCCEED(clBuildProgram(*module, 1, &device, "-w -cl-std=CL3.0 -cl-fp32-correctly-rounded-divide-sqrt", NULL, NULL));
}
int cuModuleUnload(cl_program module) {
    REQUIRE(busy_stream == NULL);
    modules--;
    SUCCEED(clReleaseProgram(module));
}
int cuModuleGetFunction(cl_kernel *kernel, cl_program module, const char *name) {
    cl_int status;
    *kernel = clCreateKernel(module, name, &status);
    SUCCEED(status);
}

// CUDA_KERNEL_NODE_PARAMS_v2
typedef struct {
    cl_kernel kernel;
    unsigned groups, grid_y, grid_z, threads, block_y, block_z, shared_bytes;
    uint64_t **arguments;
    void **extra;
    void *library_kernel, *library_context;
} description;

typedef struct {
    cl_kernel kernel;
    size_t groups, threads;
    cl_uint count;
    uint64_t arguments[MOST_ARGUMENT_BYTES / 8];
} launch;

static launch copied(const description *given) {
    launch copy = {given->kernel, given->groups, given->threads};
    REQUIRE(pushed > 0 && given->groups > 0 && given->groups <= INT32_MAX && given->threads <= MOST_THREADS);
    REQUIRE(given->grid_y * given->grid_z * given->block_y * given->block_z == 1);
    REQUIRE(given->shared_bytes == 0 && !given->extra && !given->library_kernel && !given->library_context);
    REQUIRE(clGetKernelInfo(copy.kernel, CL_KERNEL_NUM_ARGS, sizeof copy.count, &copy.count, NULL) == CL_SUCCESS);
    REQUIRE(8 * copy.count <= MOST_ARGUMENT_BYTES);
    for (cl_uint k = 0; k < copy.count; k++) copy.arguments[k] = *given->arguments[k];
    return copy;
}

static int start(const launch *run, int len, void *stream) {
    UNLESS_FAILED;
    for (const launch *next = run; next < run + len; next++, kernels_run++) {
        for (cl_uint k = 0; k < next->count; k++) {
            uint64_t word = next->arguments[k];
            int is_address = word >> 48 == TAG;
            REQUIRE(!is_address || (*buffer_at(word) && offset_of(word) == 0));
            REQUIRE(clSetKernelArg(next->kernel, k, 8, is_address ? (void *)buffer_at(word) : &word) == CL_SUCCESS);
        }
        size_t all = next->groups * next->threads;
        REQUIRE(!clEnqueueNDRangeKernel(working(stream), next->kernel, 1, NULL, &all, &next->threads, 0, NULL, NULL));
    }
    SUCCEED(CL_SUCCESS);
}

int cuLaunchKernel(cl_kernel kernel, unsigned groups, unsigned grid_y, unsigned grid_z, unsigned threads,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, uint64_t **arguments,
                   void **extra) {
    description given = {kernel, groups, grid_y, grid_z, threads, block_y, block_z, shared_bytes, arguments, extra};
    launch only = copied(&given);
    return start(&only, 1, stream);
}

// A template or an executable graph. A node's handle is its template's address, with its number in the top bits.
typedef struct graph {
    launch *nodes;
    int len, instances;
    struct graph *template;
} graph;

static uint64_t node_of(graph *template, int number) { return (uint64_t)number << 48 | (uintptr_t)template; }

int cuGraphCreate(graph **made, unsigned flags) { SUCCEED((objects++, flags || !(*made = calloc(1, sizeof **made)))); }
int cuGraphAddKernelNode_v2(uint64_t *node, graph *to, const uint64_t *before, size_t count, const description *given) {
    REQUIRE(!to->template && count == (to->len > 0) && (count == 0 || *before == node_of(to, to->len - 1)));
    to->nodes = realloc(to->nodes, (to->len + 1) * sizeof(launch));
    to->nodes[to->len] = copied(given);
    return *node = node_of(to, to->len++), 0;
}
int cuGraphInstantiateWithFlags(graph **made, graph *template, unsigned long long flags) {
    if (!setting("STAND_IN_GRAPHS", 1)) return OUT_OF_MEMORY;
    size_t bytes = template->len * sizeof(launch);
    cuGraphCreate(made, flags);
    **made = (graph){memcpy(malloc(bytes), template->nodes, bytes), template->len, 0, template};
    return template->instances++, 0;
}
int cuGraphExecKernelNodeSetParams_v2(graph *executable, uint64_t node, const description *given) {
    int number = node >> 48;
    REQUIRE(executable->template && node == node_of(executable->template, number) && number < executable->len);
    return executable->nodes[number] = copied(given), 0;
}
int cuGraphLaunch(graph *executable, void *stream) {
    return REQUIRE(executable->template), start(executable->nodes, executable->len, stream);
}
// A template must outlast the graphs whose nodes it names.
int cuGraphDestroy(graph *old) { SUCCEED((REQUIRE(!old->instances), objects--, free(old->nodes), free(old), 0)); }
int cuGraphExecDestroy(graph *old) { return old->template->instances--, cuGraphDestroy(old); }
