// Random numbers from Philox4x32-10. A value depends only on the seed, the number of its draw and
// its place there, so any launch gives the same bits. docs/checks/rng.md has the layout.

constexpr u32 MOST_THREADS = 1024;
constexpr u32 ROUNDS = 10;

struct Draw {
    void* result;
    u64 n, high;
    u64 seed, number;  // `number` counts the draws since the seeding.
};

DEVICE Words<4> philox(const Draw& job, u32 group, u32 attempt) {
    u32 c0 = group, c1 = attempt, c2 = (u32)job.number, c3 = (u32)(job.number >> 32);
    u32 k0 = (u32)job.seed, k1 = (u32)(job.seed >> 32);
    UNROLL for (u32 round = 0; round < ROUNDS; round++) {
        u64 p0 = (u64)c0 * 0xD2511F53u, p1 = (u64)c2 * 0xCD9E8D57u;
        c0 = (u32)(p1 >> 32) ^ c1 ^ k0;
        c1 = (u32)p1;
        c2 = (u32)(p0 >> 32) ^ c3 ^ k1;
        c3 = (u32)p0;
        k0 += 0x9E3779B9u;
        k1 += 0xBB67AE85u;
    }
    return {{c0, c1, c2, c3}};
}

DEVICE u64 joined(Words<4> words, u32 slot) {
    return (u64)words.word[2 * slot] << 32 | words.word[2 * slot + 1];
}

// No more bits than T holds, so that nothing rounds, and nothing becomes 1.
template <class T, u32 bits> DEVICE T fraction(u32 word) {
    return narrow<T>((f32)(word >> (32 - bits)) * (1.0f / (1u << bits)));
}

// One value from the words of its group, which serve 4 values, or 2 of 8 bytes.
DEVICE void make(f16& value, const Draw&, u32, Words<4> words, u32 slot) {
    value = fraction<f16, 11>(words.word[slot]);
}

DEVICE void make(bf16& value, const Draw&, u32, Words<4> words, u32 slot) {
    value = fraction<bf16, 8>(words.word[slot]);
}

DEVICE void make(f32& value, const Draw&, u32, Words<4> words, u32 slot) {
    value = fraction<f32, 24>(words.word[slot]);
}

DEVICE void make(f64& value, const Draw&, u32, Words<4> words, u32 slot) {
    value = (f64)(joined(words, slot) >> 11) * (1.0 / (1ull << 53));
}

// Rejection leaves no bias, and each attempt succeeds more often than not.
DEVICE void make(i64& value, const Draw& job, u32 group, Words<4> words, u32 slot) {
    u64 mask = job.high - 1;
    UNROLL for (u32 step = 0; step < 6; step++) mask |= mask >> (1u << step);
    u64 drawn = joined(words, slot) & mask;
    for (u32 attempt = 1; drawn >= job.high; attempt++) {
        drawn = joined(philox(job, group, attempt), slot) & mask;
    }
    value = drawn;
}

template <class T> DEVICE void fill(const Draw& job, Block block) {
    constexpr u32 SLOTS = sizeof(T) == 8 ? 2 : 4;
    u32 thread = block.index * block_threads() + thread_id(), threads = block.count * block_threads();
    for (u32 group = thread; (u64)group * SLOTS < job.n; group += threads) {
        Words<4> words = philox(job, group, 0);
        UNROLL for (u32 slot = 0; slot < SLOTS; slot++) {
            u64 at = (u64)group * SLOTS + slot;
            if (at < job.n) make(((T*)job.result)[at], job, group, words, slot);
        }
    }
}

KERNEL(fill_f16, MOST_THREADS, Draw, fill<f16>)
KERNEL(fill_bf16, MOST_THREADS, Draw, fill<bf16>)
KERNEL(fill_f32, MOST_THREADS, Draw, fill<f32>)
KERNEL(fill_f64, MOST_THREADS, Draw, fill<f64>)
KERNEL(fill_i64, MOST_THREADS, Draw, fill<i64>)
