/* Fills in the real headers' structs for driver functions, and hands each to a checker. It is apart
 * from that checker, because the recorder's names for CUDA's constants clash with the real ones. */
#define __CUDA_API_VERSION_INTERNAL /* for the types of older functions */
#include <cuda.h>
#include <generated_cuda_meta.h>

void expect(const char *name, const void *parameters, int has_stream, const char *work,
            size_t size);

#define STREAM ((CUstream)0x5000)
#define PAGEABLE ((void *)0x1000)
#define PINNED ((void *)(1ULL << 40))
#define DEVICE (2ULL << 40)
#define CALL(name, ...)                                                                            \
    #name, &(name##_params) {                                                                      \
        __VA_ARGS__                                                                                \
    }
#define SHAPE                                                                                      \
    .gridDimX = 2, .gridDimY = 3, .gridDimZ = 5, .blockDimX = 7, .blockDimY = 11, .blockDimZ = 13
#define SIDES                                                                                      \
    .srcMemoryType = CU_MEMORYTYPE_HOST, .srcHost = PAGEABLE,                                      \
    .dstMemoryType = CU_MEMORYTYPE_DEVICE, .dstDevice = DEVICE, .WidthInBytes = 3, .Height = 5

void check_all(void) {
    CUfunction kernel = (CUfunction)0x10;
    CUlaunchConfig config = {SHAPE, .hStream = STREAM};
    expect(CALL(cuLaunchKernel, kernel, SHAPE, .hStream = STREAM), 1, "kernel", 30030);
    expect(CALL(cuLaunchCooperativeKernel, kernel, SHAPE, .hStream = STREAM), 1, "kernel", 30030);
    expect(CALL(cuLaunchKernelEx_ptsz, &config, kernel), 1, "kernel", 30030);
    expect(CALL(cuGraphLaunch, (CUgraphExec)0x10, STREAM), 1, "graph", 0);

    expect(CALL(cuMemsetD8_v2, DEVICE, .N = 9), 0, "memset", 9);
    expect(CALL(cuMemsetD32Async, DEVICE, .N = 9, .hStream = STREAM), 1, "memset", 9);
    expect(CALL(cuMemsetD2D16Async, DEVICE, .Width = 3, .Height = 5, .hStream = STREAM), 1,
           "memset", 15);

    expect(CALL(cuMemcpyHtoD_v2_ptds, DEVICE, PAGEABLE, 9), 0, "pageable up", 9);
    expect(CALL(cuMemcpyHtoDAsync_v2, DEVICE, PINNED, 9, STREAM), 1, "pinned up", 9);
    expect(CALL(cuMemcpyDtoHAsync_v2, PAGEABLE, DEVICE, 9, STREAM), 1, "pageable down", 9);
    expect(CALL(cuMemcpyAsync, (CUdeviceptr)PINNED, DEVICE, 9, STREAM), 1, "pinned down", 9);
    expect(CALL(cuMemcpyDtoDAsync_v2, DEVICE, DEVICE, 9, STREAM), 1, "on device", 9);
    expect(CALL(cuMemcpyPeerAsync, DEVICE, .ByteCount = 9, .hStream = STREAM), 1, "peer", 9);
    CUDA_MEMCPY2D plane = {SIDES};
    CUDA_MEMCPY3D volume = {SIDES, .Depth = 7};
    expect(CALL(cuMemcpy2DAsync_v2, &plane, STREAM), 1, "pageable up", 15);
    expect(CALL(cuMemcpy3DAsync_v2, &volume, STREAM), 1, "pageable up", 105);

    CUdeviceptr targets[] = {DEVICE, DEVICE}, sources[] = {(CUdeviceptr)PINNED, 0};
    size_t sizes[] = {4, 5};
    expect(CALL(cuMemPrefetchAsync_v2, DEVICE, 9, {CU_MEM_LOCATION_TYPE_DEVICE}, 0, STREAM), 1,
           "pinned up", 9);
#if CUDA_VERSION >= 13000
    expect(CALL(cuMemcpyBatchAsync_v2, targets, sources, sizes, 2, .hStream = STREAM), 1,
           "pinned up", 9);
#else
    expect(CALL(cuMemcpyBatchAsync, targets, sources, sizes, 2, .hStream = STREAM), 1, "pinned up",
           9);
    expect(CALL(cuMemPrefetchAsync, DEVICE, 9, CU_DEVICE_CPU, STREAM), 1, "pinned down", 9);
#endif
    expect(CALL(cuStreamSynchronize, STREAM), 1, "", 0);
    expect(CALL(cuStreamWaitEvent, STREAM), 1, "", 0);
}
