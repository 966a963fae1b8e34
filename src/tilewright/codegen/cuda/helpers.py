"""What the host's part of a `.cu` file may need. Each may use those before it."""

import re

_HELPERS = {
    "TW_TRY": "#define TW_TRY(call) do { if (cudaError_t tw_error = (call)) return tw_error; } while (0)",
    "tw_scratch": """// Memory on the GPU, which is given back in the order of the stream.
struct tw_scratch {
  cudaStream_t stream;
  void* data = nullptr;
  explicit tw_scratch(cudaStream_t stream) : stream(stream) {}
  ~tw_scratch() { if (data) cudaFreeAsync(data, stream); }
  cudaError_t allocate(long long bytes) { return cudaMallocAsync(&data, bytes > 0 ? bytes : 1, stream); }
};""",
    "tw_download": """static cudaError_t tw_download(void* to, const void* from, long long bytes, cudaStream_t stream) {
  TW_TRY(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream));
  return cudaStreamSynchronize(stream);
}""",
    "tw_upload": """static cudaError_t tw_upload(void* to, const void* from, long long bytes, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream);
}""",
    "tw_memory": """// The memory of one run. What it still holds at the end is freed, so a failure leaks nothing.
struct tw_memory {
  cudaStream_t stream;
  std::map<void*, long long> held;
  ~tw_memory() { for (auto& block : held) cudaFreeAsync(block.first, stream); }
  cudaError_t acquire(void** slot, long long bytes) {
    TW_TRY(cudaMallocAsync(slot, bytes > 0 ? bytes : 1, stream));
    held[*slot] = bytes;
    return cudaSuccess;
  }
  cudaError_t release(void* block) {
    held.erase(block);
    return cudaFreeAsync(block, stream);
  }
  cudaError_t append(void** slot, long long used, const void* from, long long added, long long room) {
    if (void* old = *slot; used + added > held[old]) {
      TW_TRY(acquire(slot, room));
      TW_TRY(cudaMemcpyAsync(*slot, old, used, cudaMemcpyDeviceToDevice, stream));
      TW_TRY(release(old));
    }
    return cudaMemcpyAsync((char*)*slot + used, from, added, cudaMemcpyDeviceToDevice, stream);
  }
};""",
}


def needed(text: str) -> list[str]:
    """The definitions that `text` uses, directly or not."""
    found: list[str] = []
    words = set(re.findall(r"\w+", text))
    for name, definition in reversed(_HELPERS.items()):
        if name in words:
            found.insert(0, definition)
            words.update(re.findall(r"\w+", definition))
    return found
