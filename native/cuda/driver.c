#include "cuda/driver.h"

#include <dlfcn.h>

Driver cuda;

bool driver_load(const char *library) {
    if (cuda.loaded)
        return true;
    void *handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    if (!handle)
        return false;
#define FIND(field, symbol) (*(void **)&cuda.field = dlsym(handle, symbol))
    FIND(context_id, "cuCtxGetId");
    cuda.reads_quickly = FIND(event_elapsed, "cuEventElapsedTime_v2");
    if (!cuda.reads_quickly)
        FIND(event_elapsed, "cuEventElapsedTime");
    cuda.loaded =
        FIND(version, "cuDriverGetVersion") && FIND(device_count, "cuDeviceGetCount") &&
        FIND(primary_state, "cuDevicePrimaryCtxGetState") &&
        FIND(primary_retain, "cuDevicePrimaryCtxRetain") &&
        FIND(context_current, "cuCtxGetCurrent") && FIND(context_device, "cuCtxGetDevice") &&
        FIND(context_push, "cuCtxPushCurrent_v2") && FIND(context_pop, "cuCtxPopCurrent_v2") &&
        FIND(context_synchronize, "cuCtxSynchronize") && FIND(stream_create, "cuStreamCreate") &&
        FIND(stream_context, "cuStreamGetCtx") &&
        FIND(stream_is_capturing, "cuStreamIsCapturing") &&
        FIND(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode") &&
        FIND(event_create, "cuEventCreate") && FIND(event_record, "cuEventRecord") &&
        FIND(event_query, "cuEventQuery") && cuda.event_elapsed;
#undef FIND
    return cuda.loaded;
}

void driver_forget(void) {
    cuda.loaded = false;
    cuda.failure = 0;
}
