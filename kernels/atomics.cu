// dst[index[i]] += values[i], in several ways and two memories. Each add stores the old value that
// it saw. Every address comes from an index that the lane loads: AMD's compiler merges a wave's
// adds to an address that it knows to be uniform, which is legal and would break the chain.

constexpr u32 THREADS = 128;

template <class T> struct Vector {
    T* first;
    i64 stride, length;

    DEVICE T* at(i64 position) const { return first + position * stride; }
};

template <class T> struct Adds {
    Vector<T> dst;
    Vector<const i64> index;
    Vector<const T> values;
    T* olds;
    i64 window;  // The cells that one block holds in shared memory.
};

// Rounding a 16-bit sum first to f32 is harmless: f32 has twice the precision, plus two bits.
template <class T> DEVICE T sum(T a, T b) {
    return narrow<T>(widen(a) + widen(b));
}

// The smallest aligned word that holds a cell and that an atomic instruction takes.
template <class T> using Word = typename Unsigned<sizeof(T) == 8 ? 8 : 4>::Type;

template <class T> DEVICE u32 byte_in_word(const T* cell) { return (u64)cell % sizeof(Word<T>); }

template <class T> DEVICE Word<T>* word_of(T* cell) {
    return (Word<T>*)((u8*)cell - byte_in_word(cell));
}

struct Native {
    template <Space space, class T> static DEVICE T add(Vector<T> dst, i64 position, T value) {
        return atomic_add<space>(dst.at(position), value);
    }
};

// A 16-bit cell is swapped with its whole word, whose other half keeps its bits.
struct CompareAndSwap {
    template <Space, class T> static DEVICE T add(Vector<T> dst, i64 position, T value) {
        Word<T>* word = word_of(dst.at(position));
        u32 shift = 8 * byte_in_word(dst.at(position));
        Word<T> mask = (Word<T>)(Bits<T>)~0ull << shift;
        Word<T> assumed = load_contended(word);
        while (true) {
            T old = bit_cast<T>((Bits<T>)(assumed >> shift));
            Word<T> next = (Word<T>)bit_cast<Bits<T>>(sum(old, value)) << shift;
            Word<T> found = compare_and_swap(word, assumed, (assumed & ~mask) | next);
            if (found == assumed) return old;
            assumed = found;
        }
    }
};

DEVICE bool has_native_add(f16) { return HAS_ADD_F16; }
DEVICE bool has_native_add(bf16) { return HAS_ADD_BF16; }

// Adds to both halves of a word. The half that is not meant gets -0, which changes no number.
// Where that half lies outside the view, a scalar add stands in.
template <class Form> struct Padded {
    template <Space space, class T> static DEVICE T add(Vector<T> dst, i64 position, T value) {
        T* cell = dst.at(position);
        bool high = byte_in_word(cell) != 0;
        i64 partner = high ? position - dst.stride : position + dst.stride;
        bool dense = dst.stride == 1 || dst.stride == -1;
        if (!dense || partner < 0 || partner >= dst.length) {
            return has_native_add(value) ? Native::add<space>(dst, position, value)
                                         : CompareAndSwap::add<space>(dst, position, value);
        }
        T padding = {0x8000};
        Pair<T> pair = high ? Pair<T>{padding, value} : Pair<T>{value, padding};
        Pair<T> old = Form::template add<space>((Pair<T>*)word_of(cell), pair);
        return high ? old.high : old.low;
    }
};

// A way to add to one cell, or to one pair.
#define FORM(Name, call)                                                                  \
    struct Name {                                                                         \
        template <Space space, class T> static DEVICE T add(T* cell, T value) {           \
            return call(cell, value);                                                     \
        }                                                                                 \
    };

template <class Form> struct Unpadded {
    template <Space space, class T> static DEVICE T add(Vector<T> dst, i64 position, T value) {
        return Form::template add<space>(dst.at(position), value);
    }
};

// What frameworks do on a chip that has no packed add.
template <class T> DEVICE Pair<T> swap_in_sum(Pair<T>* cell, Pair<T> value) {
    u32 expected, seen = load_contended((u32*)cell);
    do {
        Pair<T> before = bit_cast<Pair<T>>(expected = seen);
        Pair<T> after = {sum(before.low, value.low), sum(before.high, value.high)};
        seen = compare_and_swap((u32*)cell, expected, bit_cast<u32>(after));
    } while (seen != expected);
    return bit_cast<Pair<T>>(seen);
}

// The vendor's own functions. Its run-time compiler declares those for f32 and f64 by itself.
#if HAS_VENDOR_ADD_F16 && defined(__CUDACC_RTC__)
#include CUDA_FP16_HEADER
#endif
#if HAS_VENDOR_ADD_BF16 && defined(__CUDACC_RTC__)
#include CUDA_BF16_HEADER
#endif

template <class T> DEVICE T vendor_add(T* cell, T value) { return atomicAdd(cell, value); }

#define VENDOR_ADD(T, Theirs)                                                             \
    DEVICE T vendor_add(T* cell, T value) {                                               \
        Theirs old = atomicAdd((Theirs*)cell, Theirs(bit_cast<Theirs##_raw>(value)));     \
        return bit_cast<T>((Theirs##_raw)old);                                            \
    }

#if HAS_VENDOR_ADD_F16
VENDOR_ADD(f16, __half)
VENDOR_ADD(Pair<f16>, __half2)
#endif
#if HAS_VENDOR_ADD_BF16
VENDOR_ADD(bf16, __nv_bfloat16)
VENDOR_ADD(Pair<bf16>, __nv_bfloat162)
#endif

// Does the adds from `first` on, `step` apart, that name one of the cells in `cells`. The first of
// those is the cell numbered `start` of dst.
template <class Method, Space space, class T>
DEVICE void add_all(const Adds<T>& job, Vector<T> cells, i64 start, i64 first, i64 step) {
    for (i64 add = first; add < job.index.length; add += step) {
        i64 position = *job.index.at(add) - start;
        if (position < 0 || position >= cells.length) continue;
        T value = *job.values.at(add);
        job.olds[add] = Method::template add<space>(cells, position, value);
    }
}

template <class Method, class T> DEVICE void in_global(const Adds<T>& job, Block block) {
    i64 first = (i64)block.index * THREADS + thread_id();
    add_all<Method, GLOBAL>(job, job.dst, 0, first, (i64)block.count * THREADS);
}

// Each block copies one window of dst to shared memory, and picks that window's adds from them all.
template <class Method, class T> DEVICE void in_shared(const Adds<T>& job, Block block) {
    i64 start = block.index * job.window;
    // The copy starts in the same half of a word as the window does.
    T* copy = shared_memory<T>(byte_in_word(job.dst.at(start)));
    Vector<T> cells = {copy, 1, smaller(job.window, job.dst.length - start)};
    for (i64 i = thread_id(); i < cells.length; i += THREADS) copy[i] = *job.dst.at(start + i);
    barrier();
    add_all<Method, SHARED>(job, cells, start, thread_id(), THREADS);
    barrier();  // All adds are done.
    for (i64 i = thread_id(); i < cells.length; i += THREADS) *job.dst.at(start + i) = copy[i];
}

#define GLOBAL_KERNEL(name, Method, T) KERNEL(name##_##T, THREADS, Adds<T>, in_global<Method, T>)

#define KERNELS(name, Method, T)                                          \
    GLOBAL_KERNEL(name, Method, T)                                        \
    KERNEL(name##_shared_##T, THREADS, Adds<T>, in_shared<Method, T>)

#define SCALAR_KERNELS(T) KERNELS(native, Native, T) KERNELS(cas, CompareAndSwap, T)

SCALAR_KERNELS(f16)
SCALAR_KERNELS(bf16)
SCALAR_KERNELS(f32)
SCALAR_KERNELS(f64)

FORM(Instruction, atomic_add<space>)
typedef Padded<Instruction> Packed;
KERNELS(packed, Packed, f16)
KERNELS(packed, Packed, bf16)

#if AMD
FORM(Swap, swap_in_sum)
KERNELS(packed_cas, Padded<Swap>, f16)
KERNELS(packed_cas, Padded<Swap>, bf16)
#endif

#if HAS_FLAT_PACKED_ADD_F16
FORM(Flat, flat_add)
GLOBAL_KERNEL(packed_flat, Padded<Flat>, f16)
GLOBAL_KERNEL(packed_flat, Padded<Flat>, bf16)
#endif

#if HAS_VENDOR_ADD_F32
FORM(Vendor, vendor_add)
GLOBAL_KERNEL(vendor, Unpadded<Vendor>, f32)
GLOBAL_KERNEL(vendor, Unpadded<Vendor>, f64)
#endif
#if HAS_VENDOR_ADD_F16
GLOBAL_KERNEL(vendor, Unpadded<Vendor>, f16)
GLOBAL_KERNEL(packed_vendor, Padded<Vendor>, f16)
#endif
#if HAS_VENDOR_ADD_BF16
GLOBAL_KERNEL(vendor, Unpadded<Vendor>, bf16)
GLOBAL_KERNEL(packed_vendor, Padded<Vendor>, bf16)
#endif

#if HAS_VENDOR_ADD_F32 && AMD
FORM(Unsafe, unsafeAtomicAdd)
GLOBAL_KERNEL(vendor_unsafe, Unpadded<Unsafe>, f32)
GLOBAL_KERNEL(vendor_unsafe, Unpadded<Unsafe>, f64)
#endif
