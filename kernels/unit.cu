// a * b + c by the matrix instruction and nothing else. A block is one wave, and takes every
// `count`-th tile. Operands reach the instruction with all their bits.

template <class T> struct Matrix {
    T* first;
    i64 row_stride, column_stride;

    // Beyond `end` lie zeros.
    DEVICE T at(u32 row, u32 column, Coordinate end) const {
        if (row >= end.row || column >= end.column) return T();
        return first[row * row_stride + column * column_stride];
    }
};

template <class T> struct MultiplyAdd {
    Matrix<T> a, b;
    Matrix<f32> c;
    f32* result;
    u64 m, n, k;
};

template <class T> DEVICE void multiply_add(const MultiplyAdd<T>& job, Block block) {
    typedef Tile<T> Unit;
    u32 m = job.m, n = job.n, k = job.k, lane = lane_id();
    u32 across = (n + Unit::N - 1) / Unit::N, down = (m + Unit::M - 1) / Unit::M;
    ROLLED for (u32 tile = block.index; tile < across * down; tile += block.count) {
        u32 top = tile / across * Unit::M, left = tile % across * Unit::N;
        f32 sums[Unit::C];
        UNROLL for (u32 i = 0; i < Unit::C; i++) {
            Coordinate at = Unit::c_at(lane, i);
            sums[i] = job.c.at(top + at.row, left + at.column, {m, n});
        }
        ROLLED for (u32 start = 0; start < k; start += Unit::K) {
            T rows[Unit::A], columns[Unit::B];
            UNROLL for (u32 i = 0; i < Unit::A; i++) {
                Coordinate at = Unit::a_at(lane, i);
                rows[i] = job.a.at(top + at.row, start + at.column, {m, k});
            }
            UNROLL for (u32 i = 0; i < Unit::B; i++) {
                Coordinate at = Unit::b_at(lane, i);
                columns[i] = job.b.at(start + at.row, left + at.column, {k, n});
            }
            Unit::multiply_add(rows, columns, sums);
        }
        UNROLL for (u32 i = 0; i < Unit::C; i++) {
            Coordinate at = Unit::c_at(lane, i);
            u32 row = top + at.row, column = left + at.column;
            if (row < m && column < n) job.result[(u64)row * n + column] = sums[i];
        }
    }
}

KERNEL(multiply_add_f16, LANES, MultiplyAdd<f16>, multiply_add<f16>)
KERNEL(multiply_add_bf16, LANES, MultiplyAdd<bf16>, multiply_add<bf16>)
KERNEL(multiply_add_f32, LANES, MultiplyAdd<tf32>, multiply_add<tf32>)
