// The types that every kernel file shares. A module is, in this order: the chip's macros, this
// file, one file of instructions/, device.h, and one operation's kernels. None includes a header.

#if defined(__CUDACC__) || defined(__HIP__)
#define DEVICE __device__ inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#else
#define DEVICE inline
#define UNROLL
#endif

// For a loop whose unrolling would cost more in compiling than it saves in running.
#define ROLLED _Pragma("unroll 1")

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;
typedef float f32;
typedef double f64;

struct f16 { u16 bits; };
struct bf16 { u16 bits; };
// An f32 of which a matrix unit reads only the top 19 bits.
struct tf32 { u32 bits; };

// Two 16-bit floats in one aligned word. `low` has the lower address.
template <class T> struct alignas(4) Pair { T low, high; };

// The registers that hold a value.
template <int N> struct Words { u32 word[N]; };

// The memory that a pointer is known to be in.
enum Space { GLOBAL, SHARED };

template <class To, class From> DEVICE To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From), "a bit cast keeps the size");
    union { From from; To to; } both = {from};
    return both.to;
}
