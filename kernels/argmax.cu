// argmax and argmin over a blocked layout. The tensor is seen as a matrix: each of its columns
// gives one result, and is reduced over its rows. A block takes one tile's columns and one part of
// the rows. Where there are several parts, a second launch merges what their blocks found.

constexpr u32 MOST_THREADS = 512;
constexpr u32 MOST_ROWS_A_THREAD = 4;
constexpr i64 NO_INDEX = -1;

// Dimensions that are counted through as one, the slowest first.
struct Walk {
    i64 length, rank, extent[4], stride[4];

    DEVICE i64 offset(i64 position) const {
        i64 cells = 0;
        ROLLED for (i64 dim = rank - 1; dim > 0; dim--) {
            cells += position % extent[dim] * stride[dim];
            position /= extent[dim];
        }
        return cells + position * stride[0];
    }
};

struct Reduction {
    const void* x;
    i64* result;
    void* found;  // A candidate for each part and column, if there are several parts.
    i64 minimum, looped, parts, rows_a_part;
    Walk rows, columns;
    // The blocked layout, in powers of two: rows, then columns.
    i64 per_thread_log[2], threads_log[2], waves_log[2], fastest;
};

template <class Value> struct alignas(8) Candidate {
    i64 index;
    Value value;
};

// Where two candidates meet.
enum Stage { LOOP, THREAD, WAVE, BLOCK, GRID };

template <Stage stage, class Value>
DEVICE bool beats(Candidate<Value> a, Candidate<Value> b, bool minimum) {
    if (a.index == NO_INDEX || b.index == NO_INDEX) return b.index == NO_INDEX;
    auto mine = a.value, theirs = b.value;
    bool is_nan = mine != mine, meets_nan = theirs != theirs;
    if (is_nan != meets_nan) return is_nan;
    if (!is_nan && mine != theirs) return minimum ? mine < theirs : mine > theirs;
    return a.index < b.index;
}

template <Stage stage, class Value>
DEVICE void merge(Candidate<Value>& best, Candidate<Value> other, bool minimum) {
    if (beats<stage>(other, best, minimum)) best = other;
}

template <class T>
DEVICE Candidate<Wide<T>> element(const Reduction& job, const T* column, i64 row) {
    if (row >= job.rows.length) return {NO_INDEX, 0};
    return {row, widen(column[job.rows.offset(row)])};
}

// The best of a thread's own rows: its share of each tile from `first` up to `end`.
template <class T>
DEVICE Candidate<Wide<T>> reduce_in_thread(const Reduction& job, i64 column, i64 first, i64 end) {
    const T* cells = (const T*)job.x + job.columns.offset(column);
    u32 own_rows = 1u << job.per_thread_log[0];
    i64 tile_rows = (i64)own_rows << (job.threads_log[0] + job.waves_log[0]);
    Candidate<Wide<T>> best = {NO_INDEX, 0};
    if (!job.looped) {
        ROLLED for (i64 row = first; row < end; row += tile_rows) {
            ROLLED for (u32 i = 0; i < own_rows; i++) {
                merge<THREAD>(best, element(job, cells, row + i), job.minimum);
            }
        }
        return best;
    }
    // As a compiler's looped reduction does: one accumulator for each element of the tile.
    Candidate<Wide<T>> carried[MOST_ROWS_A_THREAD] = {best, best, best, best};
    ROLLED for (i64 row = first; row < end; row += tile_rows) {
        UNROLL for (u32 i = 0; i < MOST_ROWS_A_THREAD; i++) {
            if (i < own_rows) merge<LOOP>(carried[i], element(job, cells, row + i), job.minimum);
        }
    }
    UNROLL for (u32 i = 0; i < MOST_ROWS_A_THREAD; i++) merge<THREAD>(best, carried[i], job.minimum);
    return best;
}

template <class Value> DEVICE void reduce_in_wave(const Reduction& job, Candidate<Value>& best) {
    u32 nearest = job.fastest == 0 ? 1 : 1u << job.threads_log[1];
    ROLLED for (u32 mask = nearest; mask < nearest << job.threads_log[0]; mask *= 2) {
        merge<WAVE>(best, shuffle_xor(best, mask), job.minimum);
    }
}

// Where the lane or wave numbered `id` lies, among 2^log[0] by 2^log[1].
DEVICE Coordinate place(u32 id, const i64 (&log)[2], i64 fastest) {
    u32 fast = id & ((1u << log[fastest]) - 1), slow = id >> log[fastest];
    return fastest == 0 ? Coordinate{fast, slow} : Coordinate{slow, fast};
}

template <class Value>
DEVICE void publish(const Reduction& job, u32 part, i64 column, Candidate<Value> best) {
    if (job.parts == 1) job.result[column] = best.index;
    else ((Candidate<Value>*)job.found)[part * job.columns.length + column] = best;
}

template <class T> DEVICE void reduce(const Reduction& job, Block block) {
    typedef Candidate<Wide<T>> Best;
    Coordinate lane = place(lane_id(), job.threads_log, job.fastest);
    Coordinate wave = place(wave_id(), job.waves_log, job.fastest);
    u32 own_columns = 1u << job.per_thread_log[1], stacked_waves = 1u << job.waves_log[0];
    u32 wave_columns = own_columns << job.threads_log[1];
    u32 tile_columns = wave_columns << job.waves_log[1];
    u32 part = block.index % (u32)job.parts;
    i64 left = (i64)(block.index / (u32)job.parts) * tile_columns;
    i64 top = part * job.rows_a_part, end = top + job.rows_a_part;
    i64 first = top + (((wave.row << job.threads_log[0]) + lane.row) << job.per_thread_log[0]);
    // The last part ends with the tile that holds the last row.
    i64 tile_rows = 1ll << (job.per_thread_log[0] + job.threads_log[0] + job.waves_log[0]);
    end = smaller(end, (job.rows.length + tile_rows - 1) & -tile_rows);

    bool wave_has_work = left + wave.column * wave_columns < job.columns.length;
    ROLLED for (u32 i = 0; wave_has_work && i < own_columns; i++) {
        u32 slot = wave.column * wave_columns + lane.column * own_columns + i;
        bool inside = left + slot < job.columns.length;
        Best best = {NO_INDEX, 0};
        if (inside) best = reduce_in_thread<T>(job, left + slot, first, end);
        reduce_in_wave(job, best);
        if (!inside || lane.row != 0) continue;
        if (stacked_waves == 1) publish(job, part, left + slot, best);
        else shared_memory<Best>()[wave.row * tile_columns + slot] = best;
    }
    if (stacked_waves == 1) return;

    barrier();
    u32 columns = smaller<i64>(tile_columns, job.columns.length - left);
    ROLLED for (u32 slot = thread_id(); slot < columns; slot += block_threads()) {
        Best best = {NO_INDEX, 0};
        ROLLED for (u32 row = 0; row < stacked_waves; row++) {
            merge<BLOCK>(best, shared_memory<Best>()[row * tile_columns + slot], job.minimum);
        }
        publish(job, part, left + slot, best);
    }
}

// One thread for each column.
template <class T> DEVICE void merge_parts(const Reduction& job, Block block) {
    typedef Candidate<Wide<T>> Best;
    i64 column = (i64)block.index * block_threads() + thread_id();
    if (column >= job.columns.length) return;
    Best best = {NO_INDEX, 0};
    ROLLED for (i64 part = 0; part < job.parts; part++) {
        merge<GRID>(best, ((const Best*)job.found)[part * job.columns.length + column], job.minimum);
    }
    job.result[column] = best.index;
}

#define KERNELS(T)                                              \
    KERNEL(reduce_##T, MOST_THREADS, Reduction, reduce<T>)      \
    KERNEL(merge_parts_##T, MOST_THREADS, Reduction, merge_parts<T>)

KERNELS(f16)
KERNELS(bf16)
KERNELS(f32)
KERNELS(f64)
KERNELS(i32)
KERNELS(i64)

// A matrix too large to copy: a rule picks one of eight values for each place, and patches follow.
struct Fill {
    void* cells;
    u64 elements, size, patches, values[8];
    struct { u64 place, bits; } patch[8];
};

DEVICE void fill(const Fill& job, Block block) {
    u64 step = (u64)block.count * MOST_THREADS;
    ROLLED for (u64 at = (u64)block.index * MOST_THREADS + thread_id(); at < job.elements; at += step) {
        u64 bits = job.values[at * 0x9e3779b97f4a7c15ull >> 61];
        ROLLED for (u32 i = 0; i < job.patches; i++) {
            if (job.patch[i].place == at) bits = job.patch[i].bits;
        }
        if (job.size == 2) ((u16*)job.cells)[at] = bits;
        else if (job.size == 4) ((u32*)job.cells)[at] = bits;
        else ((u64*)job.cells)[at] = bits;
    }
}

KERNEL(fill_by_rule, MOST_THREADS, Fill, fill)
