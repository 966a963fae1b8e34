"""Small C++ definitions, each included only where it is used. They keep the rules of `ir.semantics`."""

import re

_TEMPLATE = "template <class T> static __host__ __device__ __forceinline__"
_WRAPPING = "{ return (T)((unsigned long long)a OP (unsigned long long)b); }"

# Each may use those before it.
DEVICE_HELPERS = {
    "tw_bits": """template <class T, class From> static __host__ __device__ __forceinline__ T tw_bits(From x) {
  T result;
  memcpy(&result, &x, sizeof result);
  return result;
}""",
    "tw_min": f"{_TEMPLATE} T tw_min(T a, T b) {{ return a < b || a != a ? a : b; }}",
    "tw_max": f"{_TEMPLATE} T tw_max(T a, T b) {{ return a > b || a != a ? a : b; }}",
    "tw_add": f"{_TEMPLATE} T tw_add(T a, T b) {_WRAPPING.replace('OP', '+')}",
    "tw_sub": f"{_TEMPLATE} T tw_sub(T a, T b) {_WRAPPING.replace('OP', '-')}",
    "tw_mul": f"{_TEMPLATE} T tw_mul(T a, T b) {_WRAPPING.replace('OP', '*')}",
    "tw_neg": f"{_TEMPLATE} T tw_neg(T a) {{ return tw_sub((T)0, a); }}",
    "tw_abs": f"{_TEMPLATE} T tw_abs(T a) {{ return a > 0 ? a : tw_neg(a); }}",
    "tw_shl": f"{_TEMPLATE} T tw_shl(T a, T b) {{ return (T)((unsigned long long)a << (b & (8 * sizeof(T) - 1))); }}",
    "tw_shr": f"{_TEMPLATE} T tw_shr(T a, T b) {{ return (T)(a >> (b & (8 * sizeof(T) - 1))); }}",
    "tw_div": f"{_TEMPLATE} T tw_div(T a, T b) {{ return b ? a / b : 0; }}",
    "tw_rem": f"{_TEMPLATE} T tw_rem(T a, T b) {{ return b ? a % b : 0; }}",
    "tw_truncdiv": f"{_TEMPLATE} T tw_truncdiv(T a, T b) {{ return b == -1 ? tw_neg(a) : tw_div(a, b); }}",
    "tw_truncmod": f"{_TEMPLATE} T tw_truncmod(T a, T b) {{ return b == -1 ? 0 : tw_rem(a, b); }}",
    "tw_floordiv": f"""{_TEMPLATE} T tw_floordiv(T a, T b) {{
  const T rest = tw_truncmod(a, b);
  return tw_truncdiv(a, b) - (rest != 0 && (rest < 0) != (b < 0));
}}""",
    "tw_mod": f"""{_TEMPLATE} T tw_mod(T a, T b) {{
  const T rest = tw_truncmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}}""",
    "tw_scale": f"""// A zero in a constant table cancels even an infinity.
{_TEMPLATE} T tw_scale(T entry, T x) {{ return entry == 0 ? (T)-0.0 : entry * x; }}""",
    "tw_saturate": """template <class T, class From>
static __host__ __device__ __forceinline__ T tw_saturate(From x, T least, T most) {
  return x != x ? 0 : x <= (From)least ? least : x >= (From)most ? most : (T)x;
}""",
    "tw_fail": f"""// Notes that an index is out of range, and gives a value with which the run can end safely.
{_TEMPLATE} T tw_fail(int* status, int error) {{
  *status = error;
  return 0;
}}""",
}

HOST_HELPERS = {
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


def needed(helpers: dict[str, str], text: str) -> list[str]:
    """The definitions that `text` uses, directly or not."""
    found: list[str] = []
    words = set(re.findall(r"\w+", text))
    for name, definition in reversed(helpers.items()):
        if name in words:
            found.insert(0, definition)
            words.update(re.findall(r"\w+", definition))
    return found
