// The part of the CUDA runtime that the library calls, on the host's memory. It has no devices.

#include <cuda_runtime_api.h>

#include <cstring>

cudaError_t cudaGetDeviceCount(int*) { return cudaErrorNoDevice; }
cudaError_t cudaDriverGetVersion(int* version) { return *version = 0, cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t) { return "the host build refused the call"; }

cudaError_t cudaMemsetAsync(void* out, int byte, size_t size, cudaStream_t) {
  std::memset(out, byte, size);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* out, const void* from, size_t size, cudaMemcpyKind,
                            cudaStream_t) {
  std::memcpy(out, from, size);
  return cudaSuccess;
}

// Work is done by the time it is queued, so there is nothing to wait for.
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return cudaSuccess; }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t*, unsigned) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
