// Sweeps: each 32-bit operand of a range goes to an instruction, and to a reference that uses only
// integers. This file follows atomics.cu, whose ways to add it sweeps.

constexpr u32 SWEEPERS = 256;

struct Findings { u64 tried, wrong, first, got; };

struct Sweep {
    u64* result;  // The findings, then the samples.
    Findings* of_blocks;
    u32* words;  // One for each thread.
    u64 first, count, blocks, samples;
};

// ---- The reference ----

template <int exponent_bits, int fraction_bits> struct Integers {
    static constexpr i32 FRACTION = fraction_bits, BIAS = (1 << (exponent_bits - 1)) - 1;
    static constexpr u32 SIGN = 1u << (exponent_bits + FRACTION), INF = SIGN - (1u << FRACTION);
    // The exponent of the smallest subnormal.
    static constexpr i32 LOWEST = 1 - BIAS - FRACTION;

    // A finite magnitude is its significand times 2 to its scale.
    static DEVICE i32 scale(u32 bits) { return LOWEST + larger<i32>(bits >> FRACTION, 1) - 1; }
    static DEVICE u32 significand(u32 bits) { return bits - ((u32)(scale(bits) - LOWEST) << FRACTION); }

    // The magnitude nearest to `value` times 2 to the `exponent`, for a value below 2^30.
    static DEVICE u32 rounded(u32 value, i32 exponent, bool ties_away) {
        if (value == 0) return 0;
        i32 top = 0;
        UNROLL for (i32 step = 16; step > 0; step /= 2) top += value >> (top + step) ? step : 0;
        i32 last = larger(exponent + top - FRACTION, +LOWEST), shift = smaller(last - exponent, 31);
        u32 kept = shift > 0 ? value >> shift : value << -shift;
        if (shift > 0) {
            u32 rest = value - (kept << shift), half = 1u << (shift - 1);
            kept += rest > half || (rest == half && (ties_away || kept % 2 == 1));
        }
        return smaller(((u32)(last - LOWEST) << FRACTION) + kept, +INF);
    }

    static DEVICE u32 add(u32 a, u32 b) {
        u32 large = larger(a & ~SIGN, b & ~SIGN), small = smaller(a & ~SIGN, b & ~SIGN);
        u32 sign = (large == (a & ~SIGN) ? a : b) & SIGN;
        bool opposed = (a ^ b) & SIGN;
        if (large > INF || (small == INF && opposed)) return INF | 1;
        if (large == INF) return sign | INF;
        // 16 more bits below, the last of which stands for all that is shifted out.
        u32 gap = smaller(scale(large) - scale(small), 31), whole = significand(small) << 16;
        u32 term = whole >> gap | (whole >> gap << gap != whole), base = significand(large) << 16;
        return sign | rounded(opposed ? base - term : base + term, scale(large) - 16, false);
    }

    static DEVICE u32 from_f32(u32 bits, bool ties_away) {
        typedef Integers<8, 23> Single;
        u32 sign = bits & Single::SIGN ? SIGN : 0, size = bits & ~Single::SIGN;
        if (size >= Single::INF) return sign | INF | (size > Single::INF);
        return sign | rounded(Single::significand(size), Single::scale(size), ties_away);
    }

    // Any NaN stands for any other, and -0 for +0.
    static DEVICE bool same(u32 a, u32 b) {
        return a == b || smaller(a & ~SIGN, b & ~SIGN) > INF || ((a | b) & ~SIGN) == 0;
    }
};

template <class T> struct Reference;
template <> struct Reference<f16> : Integers<5, 10> {};
template <> struct Reference<bf16> : Integers<8, 7> {};
template <> struct Reference<tf32> : Integers<8, 10> {};

// ---- What is swept. `got` gives the result, and a wrong one if there are several. ----

template <class Method, Space space, class T> struct Addition : Reference<T> {
    static DEVICE u32 due(u32 operand) { return Reference<T>::add(operand >> 16, operand & 0xffff); }

    static DEVICE u32 got(u32 operand, u32 due, u32* global_word, u32* shared_word) {
        u32* word = space == GLOBAL ? global_word : shared_word;
        store_contended(word, (operand >> 16) * 0x10001);
        T value = {(u16)operand};
        UNROLL for (i64 half = 0; half < 2; half++) {
            Method::template add<space>(Vector<T>{(T*)word, 1, 2}, half, value);
        }
        u32 both = load_contended(word);
        return Reference<T>::same(both >> 16, due) ? both & 0xffff : both >> 16;
    }
};

template <bool ties_away> DEVICE u32 converted(f16, f32 value) { return narrow<f16>(value).bits; }
template <bool ties_away> DEVICE u32 converted(bf16, f32 value) { return narrow<bf16>(value).bits; }

// The 19 bits that a matrix unit reads.
template <bool ties_away> DEVICE u32 converted(tf32, f32 value) {
    u32 bits = bit_cast<u32>(value);
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if (ties_away) {
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
        return bits >> 13;
    }
#endif
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
    return bits >> 13;
#else
    // What a kernel does on a chip with no such instruction.
    if (value != value) return 0x3ffff;
    return (bits + (ties_away ? 0x1000 : 0xfff + (bits >> 13 & 1))) >> 13;
#endif
}

template <class T, bool ties_away> struct Conversion : Reference<T> {
    static DEVICE u32 due(u32 operand) { return Reference<T>::from_f32(operand, ties_away); }

    static DEVICE u32 got(u32 operand, u32, u32*, u32*) {
        return converted<ties_away>(T(), bit_cast<f32>(operand));
    }
};

// ---- The sweep ----

DEVICE void join(Findings& all, Findings more) {
    if (more.wrong > 0 && (all.wrong == 0 || more.first < all.first)) {
        all.first = more.first, all.got = more.got;
    }
    all.tried += more.tried, all.wrong += more.wrong;
}

// Joins the findings of a block's threads into `all`.
DEVICE void join_block(Findings* all, Findings own) {
    Findings* each = shared_memory<Findings>();
    each[thread_id()] = own;
    barrier();
    if (thread_id() != 0) return;
    ROLLED for (u32 thread = 1; thread < SWEEPERS; thread++) join(own, each[thread]);
    *all = own;
}

template <class Swept> DEVICE void sweep(const Sweep& job, Block block) {
    u32 thread = block.index * SWEEPERS + thread_id(), threads = block.count * SWEEPERS;
    u32* global_word = job.words + thread;
    u32* shared_word = shared_memory<u32>(SWEEPERS * sizeof(Findings)) + thread_id();
    u64 end = job.first + job.count;
    Findings own = {};
    ROLLED for (u64 operand = job.first + thread; operand < end; operand += threads) {
        u32 due = Swept::due(operand), got = Swept::got(operand, due, global_word, shared_word);
        if (!Swept::same(got, due) && own.wrong++ == 0) own.first = operand, own.got = got;
        own.tried++;
    }
    ROLLED for (u64 sample = thread; sample < job.samples; sample += threads) {
        u64 operand = job.first + sample * 2654435761ull % job.count;
        job.result[sizeof(Findings) / 8 + sample] = Swept::due(operand);
    }
    join_block(job.of_blocks + block.index, own);
}

DEVICE void conclude(const Sweep& job, Block) {
    Findings own = {};
    for (u64 block = thread_id(); block < job.blocks; block += SWEEPERS) join(own, job.of_blocks[block]);
    join_block((Findings*)job.result, own);
}

#define SWEEP(name, Method, space, T) \
    KERNEL(sweep_##name##_##T, SWEEPERS, Sweep, sweep<Addition<Method, space, T>>)
#define IN_HALVES(name, Method, space) SWEEP(name, Method, space, f16) SWEEP(name, Method, space, bf16)
#define IN_BOTH_MEMORIES(name, Method) IN_HALVES(name, Method, GLOBAL) IN_HALVES(name##_shared, Method, SHARED)

IN_BOTH_MEMORIES(native, Native)
IN_BOTH_MEMORIES(packed, Packed)
IN_BOTH_MEMORIES(cas, CompareAndSwap)
#if AMD
IN_BOTH_MEMORIES(packed_cas, Padded<Swap>)
#endif
#if HAS_FLAT_PACKED_ADD_F16
IN_HALVES(packed_flat, Padded<Flat>, GLOBAL)
#endif
#if HAS_VENDOR_ADD_F16
SWEEP(vendor, Unpadded<Vendor>, GLOBAL, f16)
SWEEP(packed_vendor, Padded<Vendor>, GLOBAL, f16)
#endif
#if HAS_VENDOR_ADD_BF16
SWEEP(vendor, Unpadded<Vendor>, GLOBAL, bf16)
SWEEP(packed_vendor, Padded<Vendor>, GLOBAL, bf16)
#endif

KERNEL(sweep_convert_f16, SWEEPERS, Sweep, sweep<Conversion<f16, false>>)
KERNEL(sweep_convert_bf16, SWEEPERS, Sweep, sweep<Conversion<bf16, false>>)
KERNEL(sweep_convert_f32, SWEEPERS, Sweep, sweep<Conversion<tf32, false>>)
KERNEL(sweep_convert_away_f32, SWEEPERS, Sweep, sweep<Conversion<tf32, true>>)
KERNEL(conclude_sweep, SWEEPERS, Sweep, conclude)
