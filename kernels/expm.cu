// matrix_exp by scaling and squaring. The 1-norm picks a degree and a number of squarings s; then
// Horner's rule sums the Taylor polynomial of A / 2^s, and the sum is squared s times. That is a
// list of steps, each of which must end before the next begins. `batched` gives a matrix to one
// block and puts barriers between them; `single` gives it to many blocks and takes one a launch.

constexpr u32 MOST_THREADS = 512;
// A thread computes this many rows by this many columns of a product.
constexpr u32 PATCH = 4;
// Column sums are kept this many binary places lower, so that none overflows.
constexpr i32 HEADROOM = 16;

struct Exponential {
    const void* a;
    void* result;
    u8* scratch;  // For each matrix: its column sums in f64, then room for two matrices.
    i64 order, batch_stride, row_stride, column_stride, in_tf32;
    i64 step;  // For `single`.
};

// The lowest degree whose first dropped term is below the unit roundoff, for a norm of at most 1.
template <class T> DEVICE u32 degree_for(f64 norm) {
    if (sizeof(T) == 4) return norm < 7.0e-3 ? 2 : norm < 9.3e-2 ? 4 : norm < 0.65 ? 8 : 10;
    return norm < 8.7e-6 ? 2 : norm < 1.6e-3 ? 4 : norm < 6.9e-2 ? 8 : norm < 0.33 ? 12 : 18;
}

DEVICE f64 power_of_two(i32 exponent) { return bit_cast<f64>((u64)(exponent + 1023) << 52); }

// In two factors, since 2^exponent itself may be out of range.
DEVICE f64 times_power_of_two(f64 value, i32 exponent) {
    return value * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2);
}

struct Schedule {
    u32 degree, squarings;

    // The steps after the column sums, which are step 0.
    DEVICE u32 steps() const { return degree + squarings; }
};

// to = left * right / divisor + diagonal * I, for dense row-major matrices.
template <class T> struct Product {
    const T *left, *right;
    T* to;
    T divisor, diagonal;
};

// One thread's view of one matrix. It is `worker` among the `workers` that share the matrix.
template <class T> struct Problem {
    const T* a;
    i64 row_stride, column_stride;
    u32 order, worker, workers;
    bool in_tf32;
    f64* column_sums;
    T *scaled, *spare, *result;

    DEVICE Problem(const Exponential& job, i64 matrix, Block block) {
        i64 elements = job.order * job.order;
        a = (const T*)job.a + matrix * job.batch_stride;
        row_stride = job.row_stride;
        column_stride = job.column_stride;
        order = job.order;
        worker = block.index * block_threads() + thread_id();
        workers = block.count * block_threads();
        in_tf32 = job.in_tf32;
        column_sums = (f64*)(job.scratch + matrix * (8 * job.order + 2 * sizeof(T) * elements));
        scaled = (T*)(column_sums + order);
        spare = scaled + elements;
        result = (T*)job.result + matrix * elements;
    }

    DEVICE f64 input(u32 row, u32 column) const {
        return a[row * row_stride + column * column_stride];
    }

    DEVICE void sum_columns() const {
        for (u32 column = worker; column < order; column += workers) {
            f64 sum = 0;
            for (u32 row = 0; row < order; row++) {
                sum += magnitude(input(row, column)) * power_of_two(-HEADROOM);
            }
            column_sums[column] = sum;
        }
    }

    // A NaN sum is passed over: the NaN reaches the result through the products.
    DEVICE Schedule schedule() const {
        f64 sum = 0;
        for (u32 column = 0; column < order; column++) sum = larger(sum, column_sums[column]);
        i32 exponent = (i32)(bit_cast<u64>(sum) >> 52) - 1023 + HEADROOM;
        i32 squarings = larger(0, exponent + 1);
        return {degree_for<T>(times_power_of_two(sum, HEADROOM - squarings)), (u32)squarings};
    }

    // Steps write to the two buffers in turn, so that the last writes the result.
    DEVICE T* output(Schedule schedule, u32 step) const {
        return (schedule.steps() - step) % 2 ? spare : result;
    }

    // Writes B = A / 2^s, and the innermost bracket of Horner's rule, I + B / degree.
    DEVICE void scale(Schedule schedule) const {
        T* to = output(schedule, 1);
        for (u32 at = worker; at < order * order; at += workers) {
            u32 row = at / order, column = at % order;
            T value = times_power_of_two(input(row, column), -(i32)schedule.squarings);
            scaled[at] = value;
            to[at] = value / schedule.degree + (row == column);
        }
    }

    DEVICE void store(const Product<T>& product, u32 row, u32 column, T sum) const {
        if (row >= order || column >= order) return;
        T value = sum / product.divisor + (row == column ? product.diagonal : 0);
        product.to[row * order + column] = value;
    }

    // A patch's columns lie apart, so that neighbouring threads read neighbouring cells.
    DEVICE void multiply(const Product<T>& product) const {
        u32 patches = (order + PATCH - 1) / PATCH;
        for (u32 patch = worker; patch < patches * patches; patch += workers) {
            u32 top = patch / patches * PATCH, first = patch % patches;
            T sums[PATCH][PATCH] = {};
            for (u32 k = 0; k < order; k++) {
                T left[PATCH], right[PATCH];
                UNROLL for (u32 i = 0; i < PATCH; i++) {
                    left[i] = product.left[smaller(top + i, order - 1) * order + k];
                    right[i] = product.right[k * order + smaller(first + i * patches, order - 1)];
                }
                UNROLL for (u32 i = 0; i < PATCH; i++) {
                    UNROLL for (u32 j = 0; j < PATCH; j++) sums[i][j] += left[i] * right[j];
                }
            }
            UNROLL for (u32 i = 0; i < PATCH; i++) {
                UNROLL for (u32 j = 0; j < PATCH; j++) {
                    store(product, top + i, first + j * patches, sums[i][j]);
                }
            }
        }
    }

    DEVICE tf32 padded(const T* matrix, u32 top, u32 first, Coordinate at) const {
        u32 row = top + at.row, column = first + at.column;
        return narrow<tf32>(row < order && column < order ? matrix[row * order + column] : 0);
    }

    // What a product becomes where TF32 is allowed: one tile of the matrix unit for each wave.
    DEVICE void multiply_in_tf32(const Product<T>& product) const {
        typedef Tile<tf32> Unit;
        u32 down = (order + Unit::M - 1) / Unit::M, across = (order + Unit::N - 1) / Unit::N;
        for (u32 tile = worker / LANES; tile < down * across; tile += workers / LANES) {
            u32 top = tile / across * Unit::M, first = tile % across * Unit::N;
            f32 sums[Unit::C] = {};
            for (u32 k = 0; k < order; k += Unit::K) {
                tf32 left[Unit::A], right[Unit::B];
                UNROLL for (u32 i = 0; i < Unit::A; i++) {
                    left[i] = padded(product.left, top, k, Unit::a_at(lane_id(), i));
                }
                UNROLL for (u32 i = 0; i < Unit::B; i++) {
                    right[i] = padded(product.right, k, first, Unit::b_at(lane_id(), i));
                }
                Unit::multiply_add(left, right, sums);
            }
            UNROLL for (u32 i = 0; i < Unit::C; i++) {
                Coordinate at = Unit::c_at(lane_id(), i);
                store(product, top + at.row, first + at.column, sums[i]);
            }
        }
    }

    // Step 1 scales. Up to the degree a step is X = I + B * X / term, and after it X = X * X.
    DEVICE void take(Schedule schedule, u32 step) const {
        if (step == 1) return scale(schedule);
        const T* last = output(schedule, step - 1);
        Product<T> product = {last, last, output(schedule, step), 1, 0};
        if (step <= schedule.degree) {
            T term = schedule.degree + 1 - step;
            product = {scaled, last, product.to, term, 1};
        }
        if (sizeof(T) == 4 && in_tf32) multiply_in_tf32(product);
        else multiply(product);
    }
};

template <class T> DEVICE void batched(const Exponential& job, Block block) {
    Problem<T> problem(job, block.index, {0, 1});
    problem.sum_columns();
    barrier();
    Schedule schedule = problem.schedule();
    for (u32 step = 1; step <= schedule.steps(); step++) {
        if (step > 1) barrier();
        problem.take(schedule, step);
    }
}

// The host queues enough launches for any schedule that the matrix could have.
template <class T> DEVICE void single(const Exponential& job, Block block) {
    Problem<T> problem(job, 0, block);
    if (job.step == 0) return problem.sum_columns();
    Schedule schedule = problem.schedule();
    if (job.step <= schedule.steps()) problem.take(schedule, job.step);
}

KERNEL(batched_f32, MOST_THREADS, Exponential, batched<f32>)
KERNEL(batched_f64, MOST_THREADS, Exponential, batched<f64>)
KERNEL(single_f32, MOST_THREADS, Exponential, single<f32>)
KERNEL(single_f64, MOST_THREADS, Exponential, single<f64>)
