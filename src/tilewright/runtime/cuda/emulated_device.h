// As much of CUDA C++ as generated kernels use, for the host's compiler. See emulated_threads.cpp.

#define __CUDACC_RTC__  // Like NVRTC, the emulator compiles only a file's kernels.
#define __global__
#define __host__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Blocks run one at a time, so one copy will do. It has a section of its own, to be poisoned for each.
#define __shared__ static __attribute__((section("tw_shared")))

struct uint3 { unsigned x, y, z; };
typedef void (*tw_entry)(void** parameters);

extern "C" {
extern uint3 tw_thread, tw_block;
extern char __start_tw_shared[] __attribute__((visibility("hidden")));
extern char __stop_tw_shared[] __attribute__((visibility("hidden")));
void tw_barrier(int line);
unsigned long long tw_exchange(unsigned long long bits, int distance, int line);
int tw_run(tw_entry entry, const unsigned* sizes, void** parameters, char* shared, char* shared_end);

void* memcpy(void*, const void*, __SIZE_TYPE__);
#define TW_UNARY(name) float name##f(float); double name(double);
TW_UNARY(exp) TW_UNARY(expm1) TW_UNARY(log) TW_UNARY(log1p) TW_UNARY(sqrt) TW_UNARY(erf) TW_UNARY(fabs)
TW_UNARY(sin) TW_UNARY(cos) TW_UNARY(tan) TW_UNARY(asin) TW_UNARY(acos) TW_UNARY(atan)
TW_UNARY(sinh) TW_UNARY(cosh) TW_UNARY(tanh) TW_UNARY(asinh) TW_UNARY(acosh) TW_UNARY(atanh)
TW_UNARY(floor) TW_UNARY(ceil) TW_UNARY(trunc) TW_UNARY(rint)
float powf(float, float), fmodf(float, float);
double pow(double, double), fmod(double, double);
}

#define threadIdx tw_thread
#define blockIdx tw_block
#define __syncthreads() tw_barrier(__LINE__)
#define __shfl_xor_sync(mask, value, distance) tw_shuffle(value, distance, __LINE__)

template <class T> static T tw_shuffle(T value, int distance, int line) {
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = tw_exchange(bits, distance, line);
  memcpy(&value, &bits, sizeof value);
  return value;
}

#define TW_PAIR(name, T)                              \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };  \
  static inline name##2 make_##name##2(T x, T y) { return {x, y}; }
#define TW_VECTORS(name, T)                                 \
  TW_PAIR(name, T)                                          \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };  \
  static inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
TW_VECTORS(float, float) TW_VECTORS(int, int) TW_VECTORS(uint, unsigned)
TW_PAIR(double, double) TW_PAIR(longlong, long long)

// Calls a kernel with the parameters that the driver was given.
template <class Call, class... Taken> static void tw_unpack(void (*)(), Call call, void**, Taken... taken) {
  call(taken...);
}
template <class Call, class Next, class... Rest, class... Taken>
static void tw_unpack(void (*)(Next, Rest...), Call call, void** parameters, Taken... taken) {
  tw_unpack((void (*)(Rest...))nullptr, call, parameters + 1, taken..., *(Next*)*parameters);
}

template <class... Parameters> static int tw_count(void (*)(Parameters...)) { return sizeof...(Parameters); }

// With no sizes, a launcher tells how many parameters its kernel has.
#define TW_LAUNCHER(kernel)                                                                     \
  extern "C" int tw_launch_##kernel(const unsigned* sizes, void** parameters) {                 \
    if (!sizes) return tw_count(kernel);                                                        \
    tw_entry entry = [](void** given) { tw_unpack(kernel, kernel, given); };                    \
    return tw_run(entry, sizes, parameters, __start_tw_shared, __stop_tw_shared);               \
  }

__shared__ __attribute__((used)) char tw_section_is_never_empty;
