// As much of the CUDA runtime as an exported file's host code uses, over the emulator's threads.
// A test rewrites each `kernel<<<grid, block, 0, stream>>>(arguments)` as a call of `launch`.

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
typedef void* cudaStream_t;
struct dim3 { unsigned x, y, z; dim3(unsigned x, unsigned y, unsigned z) : x(x), y(y), z(z) {} };

extern "C" { int live_allocations; }
static int last_outcome;

static cudaError_t cudaMallocAsync(void** slot, long long bytes, cudaStream_t) {
  *slot = __builtin_memset(__builtin_malloc(bytes), 0xFF, bytes);
  ++live_allocations;
  return cudaSuccess;
}
static cudaError_t cudaFreeAsync(void* data, cudaStream_t) {
  __builtin_free(data);
  --live_allocations;
  return cudaSuccess;
}
static cudaError_t cudaMemcpyAsync(void* to, const void* from, long long bytes, cudaMemcpyKind, cudaStream_t) {
  __builtin_memcpy(to, from, bytes);
  return cudaSuccess;
}
static cudaError_t cudaMemsetAsync(void* to, int byte, long long bytes, cudaStream_t) {
  __builtin_memset(to, byte, bytes);
  return cudaSuccess;
}
static cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
static cudaError_t cudaGetLastError() { return (cudaError_t)(2 * last_outcome); }

template <class Call> static void launch(dim3 grid, dim3 block, Call call) {
  const unsigned sizes[] = {grid.x, grid.y, grid.z, block.x, block.y, block.z, 0};
  tw_entry entry = [](void** given) { (*(Call*)given)(); };
  last_outcome = tw_run(entry, sizes, (void**)&call, __start_tw_shared, __stop_tw_shared);
}
