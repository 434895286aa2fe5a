#include "cuda/driver.h"

#include <dlfcn.h>

#include "base/locks.h"

Driver cuda;
bool cuda_forbidden;
_Thread_local bool driver_query_is_ours;
FORK_SAFE_LOCK(pthread_mutex_t, load_lock);

static void find_functions(void *handle) {
#define FIND(field, symbol) (*(void **)&cuda.field = dlsym(handle, symbol))
    FIND(context_id, "cuCtxGetId");
    FIND(function_name, "cuFuncGetName");
    FIND(kernel_name, "cuKernelGetName");
    cuda.reads_quickly = FIND(event_elapsed, "cuEventElapsedTime_v2");
    if (!cuda.reads_quickly)
        FIND(event_elapsed, "cuEventElapsedTime");
    cuda.loaded =
        FIND(version, "cuDriverGetVersion") && FIND(device_count, "cuDeviceGetCount") &&
        FIND(device_name, "cuDeviceGetName") && FIND(device_memory, "cuDeviceTotalMem_v2") &&
        FIND(device_attribute, "cuDeviceGetAttribute") &&
        FIND(primary_state, "cuDevicePrimaryCtxGetState") &&
        FIND(primary_retain, "cuDevicePrimaryCtxRetain") &&
        FIND(context_current, "cuCtxGetCurrent") && FIND(context_device, "cuCtxGetDevice") &&
        FIND(context_push, "cuCtxPushCurrent_v2") && FIND(context_pop, "cuCtxPopCurrent_v2") &&
        FIND(context_synchronize, "cuCtxSynchronize") && FIND(stream_create, "cuStreamCreate") &&
        FIND(stream_context, "cuStreamGetCtx") &&
        FIND(stream_is_capturing, "cuStreamIsCapturing") &&
        FIND(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode") &&
        FIND(pointer_attributes, "cuPointerGetAttributes") && FIND(event_create, "cuEventCreate") &&
        FIND(event_record, "cuEventRecord") && FIND(event_query, "cuEventQuery") &&
        cuda.event_elapsed;
#undef FIND
}

bool fht_load_driver(const char *library) {
    if (cuda_forbidden)
        return false;
    void *handle = cuda.loaded ? NULL : dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    pthread_mutex_lock(&load_lock);
    if (handle && !cuda.loaded)
        find_functions(handle);
    pthread_mutex_unlock(&load_lock);
    return cuda.loaded;
}

int driver_device_count(void) {
    int count;
    return cuda.loaded && !cuda_forbidden && cuda.device_count(&count) == CUDA_SUCCESS ? count : 0;
}

int driver_query(CUevent event) {
    driver_query_is_ours = true;
    int result = cuda.event_query(event);
    driver_query_is_ours = false;
    return result;
}

/* cuEventElapsedTime is several times quicker than cuEventQuery. */
int driver_poll(CUevent event, int64_t patience_ns) {
    int mode = CAPTURE_MODE_RELAXED, result = cuda.exchange_capture_mode(&mode);
    if (result != CUDA_SUCCESS)
        return result;
    float ms;
    int64_t deadline = now_ns() + patience_ns;
    do
        result = cuda.event_elapsed(&ms, event, event);
    while (result == CUDA_NOT_READY && now_ns() < deadline);
    cuda.exchange_capture_mode(&mode);
    return result;
}

int context_ordinal(CUcontext context) {
    int ordinal;
    CUcontext popped;
    if (cuda.context_push(context) != CUDA_SUCCESS)
        return -1;
    bool is_known = cuda.context_device(&ordinal) == CUDA_SUCCESS;
    cuda.context_pop(&popped);
    return is_known ? ordinal : -1;
}

/* A launch takes either a CUfunction or a CUkernel, and each question refuses the other kind. */
const char *driver_kernel_name(const void *handle) {
    const char *name = NULL;
    bool is_named = cuda.function_name && cuda.kernel_name &&
                    (cuda.function_name(&name, handle) == CUDA_SUCCESS ||
                     cuda.kernel_name(&name, handle) == CUDA_SUCCESS);
    return is_named ? name : NULL;
}

void driver_forget(void) {
    cuda.loaded = false;
    cuda.failure = 0;
}
