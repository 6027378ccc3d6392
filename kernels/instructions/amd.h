// AMD's per-lane primitives, one instruction each. simulator.h supplies the same names.

#define ENTRY(name, most_threads, table)                                                      \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, most_threads))) void     \
    name(const void* table)

extern __attribute__((shared, aligned(16))) u8 block_memory[];

DEVICE u8* shared_base() { return block_memory; }
DEVICE u32 thread_id() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE u32 block_threads() { return __builtin_amdgcn_workgroup_size_x(); }
DEVICE u32 launch_block() { return __builtin_amdgcn_workgroup_id_x(); }
DEVICE void trap() { __builtin_trap(); }

DEVICE void barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

DEVICE f32 fused(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
DEVICE f64 fused(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }
DEVICE u64 multiply_high(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }

template <class T> DEVICE T load_volatile(const T* cell) { return *(const volatile T*)cell; }
template <class T> DEVICE void store_volatile(T* cell, T value) { *(volatile T*)cell = value; }

template <class T> DEVICE T compare_and_swap(T* cell, T old, T next) {
    __hip_atomic_compare_exchange_strong(cell, &old, next, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                         __HIP_MEMORY_SCOPE_AGENT);
    return old;
}

DEVICE f32 convert_from_f16(u16 bits) { return bit_cast<_Float16>(bits); }
DEVICE u16 convert_to_f16(f32 value) { return bit_cast<u16>((_Float16)value); }

template <int N> DEVICE Words<N> amd_ds_bpermute(u32 source_byte, Words<N> value) {
    UNROLL for (int i = 0; i < N; i++) {
        value.word[i] = __builtin_amdgcn_ds_bpermute(source_byte, value.word[i]);
    }
    return value;
}

typedef _Float16 Halves2 __attribute__((ext_vector_type(2)));
typedef _Float16 Halves4 __attribute__((ext_vector_type(4)));
typedef short Shorts2 __attribute__((ext_vector_type(2)));
typedef short Shorts4 __attribute__((ext_vector_type(4)));
typedef f32 Floats2 __attribute__((ext_vector_type(2)));
typedef f32 Floats4 __attribute__((ext_vector_type(4)));

#define AMD_ATOMIC_ADD(T, Register, kind)                                                     \
    template <Space space> DEVICE T native_add(T* cell, T value) {                            \
        typedef __attribute__((address_space(1))) Register Global;                            \
        typedef __attribute__((address_space(3))) Register Shared;                            \
        Register operand = bit_cast<Register>(value);                                         \
        return bit_cast<T>(                                                                   \
            space == GLOBAL                                                                   \
                ? __builtin_amdgcn_global_atomic_fadd_##kind((Global*)cell, operand)          \
                : __builtin_amdgcn_ds_atomic_fadd_##kind((Shared*)cell, operand));            \
    }

#if HAS_ADD_F32
AMD_ATOMIC_ADD(f32, f32, f32)
#endif
#if HAS_ADD_F64
AMD_ATOMIC_ADD(f64, f64, f64)
#endif
#if HAS_PACKED_ADD_F16
AMD_ATOMIC_ADD(Pair<f16>, Halves2, v2f16)
#endif
#if HAS_PACKED_ADD_BF16
AMD_ATOMIC_ADD(Pair<bf16>, Shorts2, v2bf16)
#endif

#define AMD_MFMA(T, Operand, instruction)                                                     \
    DEVICE void native_mma(T, Words<2> a, Words<2> b, f32 (&c)[4]) {                          \
        Floats4 sum = {c[0], c[1], c[2], c[3]};                                               \
        sum = instruction(bit_cast<Operand>(a), bit_cast<Operand>(b), sum, 0, 0, 0);          \
        UNROLL for (int i = 0; i < 4; i++) c[i] = sum[i];                                     \
    }

#if HAS_MMA_F16
AMD_MFMA(f16, Halves4, __builtin_amdgcn_mfma_f32_16x16x16f16)
#endif
#if HAS_MMA_BF16
AMD_MFMA(bf16, Shorts4, __builtin_amdgcn_mfma_f32_16x16x16bf16_1k)
#endif
#if HAS_MMA_TF32
AMD_MFMA(tf32, Floats2, __builtin_amdgcn_mfma_f32_16x16x8_xf32)
#endif
