/* Offloads whose verdicts are known, in CUDA C with no Python: offloads [reset]. */
#include <cublas_v2.h>
#include <fhelium_trace.h>
#include <stdlib.h>
#include <unistd.h>

__global__ void spin(long long ns) {
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < ns);
}

__global__ void nothing(void) {
}

int main(int count, char **arguments) {
    enum { N = 4096, BYTES = N * N * sizeof(double), MS = 1000000 };
    double *host = (double *)calloc(1, BYTES), *a, *c, one = 1, zero = 0;
    cudaStream_t side;
    cublasHandle_t handle;
    cudaMalloc(&a, BYTES);
    cudaMalloc(&c, BYTES);
    cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
    cublasCreate(&handle);
    cublasSetStream(handle, side);
    for (int call = 0; call < 15; call++) {
        fhelium_begin("device-bound");
        spin<<<1, 1, 0, side>>>(5 * MS);
        cudaStreamSynchronize(side); /* the wait */
        fhelium_end("device-bound");

        fhelium_begin("async");
        spin<<<1, 1>>>(5 * MS);
        fhelium_end("async");

        fhelium_begin("backlog");
        cudaMemcpy(host, a, 8, cudaMemcpyDeviceToHost);
        fhelium_end("backlog");

        fhelium_begin("transfer-bound");
        cudaMemcpy(a, host, BYTES, cudaMemcpyHostToDevice); /* the upload */
        nothing<<<1, 1>>>();
        cudaDeviceSynchronize();
        fhelium_end("transfer-bound");

        fhelium_begin("launch-bound");
        for (int launch = 0; launch < 1000; launch++)
            nothing<<<1, 1>>>();
        cudaDeviceSynchronize();
        fhelium_end("launch-bound");

        fhelium_begin("host-bound");
        usleep(5000);
        nothing<<<1, 1>>>();
        cudaDeviceSynchronize();
        fhelium_end("host-bound");

        fhelium_begin("gemm");
        cublasDgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, N, N, N, &one, a, N, a, N, &zero, c, N);
        cudaStreamSynchronize(side);
        fhelium_end("gemm");
    }
    if (count > 1)
        cudaDeviceReset();
    return cudaGetLastError();
}
