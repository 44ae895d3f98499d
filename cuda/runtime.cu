// Devices, errors and streams.

#include "buffers.cuh"

namespace {

// The runtime remembers an error until it is read, and the next launch would report it.
sp_status clear_error(sp_status status) {
  if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
  return status;
}

}  // namespace

sp_status sp_device_count(int* count) { return clear_error(cudaGetDeviceCount(count)); }

sp_status sp_versions(int* runtime, int* driver) {
  *runtime = CUDART_VERSION;
  return clear_error(cudaDriverGetVersion(driver));
}

sp_status sp_probe(sp_stream stream) {
  TRY(sptensor::for_each_item(1, stream, LAMBDA(int64_t){}));
  return clear_error(cudaStreamSynchronize(cudaStream_t(stream)));
}

const char* sp_describe(sp_status status) {
  return cudaGetErrorString(cudaError_t(clear_error(status)));
}

int sp_is_out_of_memory(sp_status status) { return status == cudaErrorMemoryAllocation; }

int sp_is_no_device(sp_status status) { return status == cudaErrorNoDevice; }

sp_status sp_follow(sp_stream follower, sp_stream leader) {
  cudaEvent_t reached = nullptr;
  TRY(cudaEventCreateWithFlags(&reached, cudaEventDisableTiming));
  cudaError_t status = cudaEventRecord(reached, cudaStream_t(leader));
  if (status == cudaSuccess) status = cudaStreamWaitEvent(cudaStream_t(follower), reached, 0);
  const cudaError_t destroyed = cudaEventDestroy(reached);
  return status == cudaSuccess ? destroyed : status;
}
