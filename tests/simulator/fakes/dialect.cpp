// What CUDA C++ has built in, as far as our kernels use it, written for the host's compiler.
#include <fmt/core.h>

#include <sstream>

#include "simulator/fakes/kernel_abi.h"

namespace impel::simulator {
namespace {

constexpr std::string_view kBuiltIns = R"(
Host* simulator_host;
#define threadIdx (simulator_host->thread)
#define blockIdx (simulator_host->group)
#define blockDim (simulator_host->threads)
#define gridDim (simulator_host->groups)
#define warpSize 32
#define __global__ __attribute__((visibility("hidden")))
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __shared__ static __attribute__((section("shared_memory")))
#define __syncthreads() simulator_host->barrier(__LINE__)
#define __threadfence() ((void)0)

__shared__ __attribute__((used)) char simulator_never_empty;
extern "C" __attribute__((visibility("hidden"))) char __start_shared_memory[], __stop_shared_memory[];
extern "C" void simulator_soil_shared_memory() {
  __builtin_memset(__start_shared_memory, 0xff, __stop_shared_memory - __start_shared_memory);
}

struct SimulatorPlace { const char* file; unsigned line; };
extern "C" __attribute__((visibility("hidden"), no_sanitize("alignment")))
void __ubsan_handle_type_mismatch_v1_abort(void* place, void*) {
  simulator_host->misaligned(((SimulatorPlace*)place)->line);
}

#ifdef SIMULATOR_WATCH
#define SIMULATOR_HOOK extern "C" __attribute__((visibility("hidden"), no_sanitize("thread", "alignment"))) void
#define SIMULATOR_ACCESS(name, parameters, bytes, written) SIMULATOR_HOOK name parameters { \
  if (simulator_host->access) simulator_host->access(at, bytes, written); }
#define SIMULATOR_ACCESSES(n) SIMULATOR_ACCESS(__tsan_read##n, (void* at), n, false) \
  SIMULATOR_ACCESS(__tsan_write##n, (void* at), n, true)
SIMULATOR_ACCESSES(1) SIMULATOR_ACCESSES(2) SIMULATOR_ACCESSES(4) SIMULATOR_ACCESSES(8)
SIMULATOR_ACCESSES(16)
SIMULATOR_ACCESS(__tsan_read_range, (void* at, long n), n, false)
SIMULATOR_ACCESS(__tsan_write_range, (void* at, long n), n, true)
SIMULATOR_HOOK __tsan_init() {}
SIMULATOR_HOOK __tsan_func_entry(void*) {}
SIMULATOR_HOOK __tsan_func_exit(void*) {}
#endif

#define SIMULATOR_VECTORS(T, name) \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; }; \
  struct __align__(4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  static inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  static inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
SIMULATOR_VECTORS(float, float) SIMULATOR_VECTORS(int, int) SIMULATOR_VECTORS(unsigned, uint)
SIMULATOR_VECTORS(unsigned short, ushort) SIMULATOR_VECTORS(unsigned char, uchar)

#define SIMULATOR_MATH(name, ...) \
  float name(__VA_ARGS__) __asm__(#name "f"); float name##f(__VA_ARGS__) __asm__(#name "f");
#define SIMULATOR_UNARY(name) SIMULATOR_MATH(name, float)
#define SIMULATOR_BINARY(name) SIMULATOR_MATH(name, float, float)
SIMULATOR_UNARY(exp) SIMULATOR_UNARY(exp2) SIMULATOR_UNARY(expm1) SIMULATOR_UNARY(log)
SIMULATOR_UNARY(log2) SIMULATOR_UNARY(log1p) SIMULATOR_UNARY(sqrt) SIMULATOR_UNARY(sin)
SIMULATOR_UNARY(cos) SIMULATOR_UNARY(tan) SIMULATOR_UNARY(tanh) SIMULATOR_UNARY(erf)
SIMULATOR_UNARY(erfc) SIMULATOR_UNARY(fabs) SIMULATOR_UNARY(floor) SIMULATOR_UNARY(ceil)
SIMULATOR_UNARY(trunc) SIMULATOR_UNARY(rint) SIMULATOR_UNARY(round) SIMULATOR_BINARY(pow)
SIMULATOR_BINARY(fmod) SIMULATOR_BINARY(fmax) SIMULATOR_BINARY(fmin) SIMULATOR_BINARY(copysign)
SIMULATOR_BINARY(atan2) SIMULATOR_MATH(fma, float, float, float)
static inline float rsqrt(float x) { return 1 / sqrt(x); }
#define rsqrtf rsqrt
#define __fmul_rn(a, b) ((float)(a) * (float)(b))
#define __expf expf
#define __logf logf
static inline bool isnan(float x) { return __builtin_isnan(x); }
static inline bool isinf(float x) { return __builtin_isinf(x); }
static inline bool isfinite(float x) { return __builtin_isfinite(x); }
static inline float min(float a, float b) { return fmin(a, b); }
static inline float max(float a, float b) { return fmax(a, b); }
template <class T> static T min(T a, T b) { return a < b ? a : b; }
template <class T> static T max(T a, T b) { return a < b ? b : a; }
template <class T> static T abs(T x) { return x < 0 ? -x : x; }

#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __int_as_float(x) __builtin_bit_cast(float, (int)(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __float_as_int(x) __builtin_bit_cast(int, (float)(x))
#define __umulhi(a, b) ((unsigned)((unsigned long long)(unsigned)(a) * (unsigned)(b) >> 32))
#define __popc __builtin_popcount
#define __ldg(address) (*(address))

// One thread runs at a time, so these need nothing more.
#define SIMULATOR_ATOMIC(name, next) \
  template <class T, class V> static T name(T* at, V given) { \
    const T old = *at, value = given; *at = next; return old; }
SIMULATOR_ATOMIC(atomicAdd, old + value) SIMULATOR_ATOMIC(atomicExch, value)
SIMULATOR_ATOMIC(atomicMax, max(old, value)) SIMULATOR_ATOMIC(atomicMin, min(old, value))
SIMULATOR_ATOMIC(atomicOr, old | value)
template <class T, class U, class V> static T atomicCAS(T* at, U expected, V value) {
  const T old = *at;
  if (old == (T)expected) *at = value;
  return old;
}

template <class T> static T simulator_from_lane(unsigned mask, T value, int lane) {
  unsigned long long word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  __builtin_memcpy(&value, simulator_host->exchange(mask, word) + lane, sizeof value);
  return value;
}
#define SIMULATOR_SHUFFLE(name, source) \
  template <class T> static T name(unsigned mask, T value, int n, int width = 32) { \
    const int lane = threadIdx.x % 32, first = lane / width * width; \
    return simulator_from_lane(mask, value, source); }
SIMULATOR_SHUFFLE(__shfl_sync, first + (n & (width - 1)))
SIMULATOR_SHUFFLE(__shfl_xor_sync, (lane ^ n) < first + width ? lane ^ n : lane)
SIMULATOR_SHUFFLE(__shfl_down_sync, lane + n < first + width ? lane + n : lane)
SIMULATOR_SHUFFLE(__shfl_up_sync, lane - n >= first ? lane - n : lane)
static inline void __syncwarp(unsigned mask = ~0u) { simulator_host->exchange(mask, 0); }
static inline unsigned __ballot_sync(unsigned mask, int vote) {
  const unsigned long long* votes = simulator_host->exchange(mask, vote != 0);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= (unsigned)(votes[lane] == 1) << lane;
  return bits & mask;
}

template <int... I> struct SimulatorList {};
template <int N, int... I> struct SimulatorCount : SimulatorCount<N - 1, N - 1, I...> {};
template <int... I> struct SimulatorCount<0, I...> { using List = SimulatorList<I...>; };
template <class T> constexpr int kSimulatorSize = sizeof(T);
template <class T> constexpr int kSimulatorSize<T*> = 0;
template <auto Kernel, class Type, class List = void> struct SimulatorEntry;
template <auto Kernel, class... P> struct SimulatorEntry<Kernel, void(P...)>
    : SimulatorEntry<Kernel, void(P...), typename SimulatorCount<sizeof...(P)>::List> {};
template <auto Kernel, class... P, int... I>
struct SimulatorEntry<Kernel, void(P...), SimulatorList<I...>> {
  static_assert(((sizeof(P) <= 8) && ...), "larger arguments are not simulated");
  __attribute__((no_sanitize("alignment")))
  static void run(const unsigned long long* words) { Kernel(*(const P*)(words + I)...); }
  static constexpr int sizes[] = {kSimulatorSize<P>..., 0};
  static constexpr Entry entry(int threads) { return {run, sizeof...(P), sizes, threads}; }
};
#line 1 "kernels.cu"
)";

// Impel's kernels have THREADS as their launch bound.
constexpr std::string_view kBound = "\n#ifndef THREADS\n#define THREADS 1024\n#endif\n";

constexpr std::string_view kEntry =
    "extern \"C\" const Entry {0}_entry = SimulatorEntry<{0}, decltype({0})>::entry(THREADS);\n";

}  // namespace

uint64_t dialect_version() {
  static const uint64_t version = std::hash<std::string>()(as_host_code("KERNEL any("));
  return version;
}

std::string as_host_code(const std::string& source) {
  std::string code = fmt::format("{}{}{}{}", kSharedTypes, kBuiltIns, source, kBound);
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) {
    for (const std::string_view head : {"KERNEL ", "extern \"C\" __global__ void "}) {
      if (!line.starts_with(head)) continue;
      code += fmt::format(kEntry, line.substr(head.size(), line.find('(') - head.size()));
    }
  }
  return code;
}

}  // namespace impel::simulator
