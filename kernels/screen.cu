// Makes the cases of a lot on the device, and screens their outputs (src/call/lot.rs).
//
// A slot is the memory of one copy of every template. A job serves one template in all slots. The
// last slot repeats the first, and gets a wrong output that the screen must flag.
//
// Nothing here uses the conversions or the arithmetic of the kernels under test: elements are
// decoded with integers, and sums are in f64.

constexpr u32 THREADS = 128, MAX_TENSORS = 8;

// An operand or a result.
struct Buffer {
    u64 offset;        // In bytes, from the start of a slot.
    const u32* cells;  // Those of its elements in row-major order, and then its guards.
    u64 elements, listed, size;
    u64 fraction_bits;  // 0 for integers and fp8.
    u64 is_operand, is_written;

    DEVICE u64 sign() const { return 1ull << (8 * size - 1); }
    DEVICE u64 infinity() const { return sign() - (1ull << fraction_bits); }
    DEVICE i32 bias() const { return (i32)(infinity() >> (fraction_bits + 1)); }
    DEVICE bool is_nan(u64 bits) const { return fraction_bits && (bits & ~sign()) > infinity(); }
};

// What one block found. A case is flagged unless its blocks' balances add up to zero.
struct Sums { u64 balance, digest; };

struct Template {
    const u64* first_case;  // The number of the case that the first template has in the first slot.
    const u8* original;     // A slot as the host made it.
    u8* slots;
    Sums* sums;
    u64 slot_bytes, planted_slot, blocks_a_slot, position, templates, first_resampled;
    u64 test[8];  // The numbers that its screen takes.
    u64 buffers;
    Buffer buffer[MAX_TENSORS];
};

// ---- Cases ----

DEVICE u64 mix(u64 bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
    return bits ^ bits >> 31;
}

DEVICE u64 hash(u64 place, u64 bits) { return mix((place + 1) * 0x9e3779b97f4a7c15ull + bits); }

DEVICE u64 load(const u8* slot, const Buffer& buffer, u32 cell) {
    const u8* first = slot + buffer.offset;
    if (buffer.size == 4) return ((const u32*)first)[cell];
    if (buffer.size == 2) return ((const u16*)first)[cell];
    return buffer.size == 8 ? ((const u64*)first)[cell] : first[cell];
}

DEVICE void store(u8* slot, const Buffer& buffer, u32 cell, u64 bits) {
    u8* first = slot + buffer.offset;
    if (buffer.size == 4) ((u32*)first)[cell] = bits;
    else if (buffer.size == 2) ((u16*)first)[cell] = bits;
    else if (buffer.size == 8) ((u64*)first)[cell] = bits;
    else first[cell] = bits;
}

// One case, as a thread sees it.
struct Case {
    const Template& job;
    u8* slot;
    u64 number;
    u32 thread, threads;

    template <class Visit> DEVICE void for_each(u32 count, Visit visit) const {
        ROLLED for (u32 at = thread; at < count; at += threads) visit(at);
    }

    // The element at a row-major `position` of a buffer, as it is now.
    DEVICE u64 at(const Buffer& buffer, u32 position) const {
        return load(slot, buffer, buffer.cells[position]);
    }

    // What the cell at `position` of a buffer's list holds before the call.
    DEVICE u64 initial(const Buffer& buffer, u32 position) const {
        u32 cell = buffer.cells[position];
        if (buffer.is_operand && position < buffer.elements && number >= job.first_resampled) {
            u64 key = mix(number * MAX_TENSORS + (&buffer - job.buffer) + 1);
            cell = buffer.cells[(mix(key + cell) >> 32) * buffer.elements >> 32];
        }
        return load(job.original, buffer, cell);
    }
};

DEVICE Case case_in(const Template& job, u32 slot, u32 block, u32 blocks) {
    u64 number = *job.first_case + (slot == job.planted_slot ? 0 : slot) * job.templates + job.position;
    return {job, job.slots + slot * job.slot_bytes, number, block * THREADS + thread_id(), blocks * THREADS};
}

DEVICE Case case_of(const Template& job, Block block) {
    u32 blocks = job.blocks_a_slot;
    return case_in(job, block.index / blocks, block.index % blocks, blocks);
}

DEVICE void fill_case(const Template& job, Block block) {
    Case own = case_of(job, block);
    ROLLED for (u32 i = 0; i < job.buffers; i++) {
        const Buffer buffer = job.buffer[i];
        own.for_each(buffer.listed, [&](u32 position) {
            store(own.slot, buffer, buffer.cells[position], own.initial(job.buffer[i], position));
        });
    }
}

// Spoils an element or a guard cell of the first output, by turns.
DEVICE void plant_error(const Template& job, Block) {
    if (thread_id() != 0) return;
    Case own = case_in(job, job.planted_slot, 0, 1);
    const Buffer* output = job.buffer;
    while (!output->is_written) output++;
    u64 random = hash(own.number, 0), guards = output->listed - output->elements;
    bool in_guard = output->elements == 0 || (guards > 0 && random >> 63);
    u32 cell = output->cells[in_guard ? output->elements + random % guards : random % output->elements];
    u64 bits = load(own.slot, *output, cell);
    // Any NaN stands for any other, so a float becomes a NaN only if it is none.
    bool is_number = !in_guard && output->fraction_bits;
    store(own.slot, *output, cell, !is_number ? bits ^ 1 : output->is_nan(bits) ? 0 : ~0ull);
}

// ---- Numbers, for formats up to f32 ----

DEVICE f64 power_of_two(i32 exponent) { return bit_cast<f64>((u64)(exponent + 1023) << 52); }
DEVICE i32 exponent_of(f64 value) { return (i32)(bit_cast<u64>(value) >> 52 & 0x7ff) - 1023; }

DEVICE f64 decoded(const Buffer& format, u64 bits) {
    u32 size = bits & ~format.sign();
    i32 binade = larger<i32>(size >> format.fraction_bits, 1);
    u32 significand = size - ((u32)(binade - 1) << format.fraction_bits);
    f64 value = significand * power_of_two(binade - format.bias() - (i32)format.fraction_bits);
    if (size >= format.infinity()) value = bit_cast<f64>((format.is_nan(bits) ? 0xfffull : 0xffeull) << 51);
    return bits & format.sign() ? -value : value;
}

// The multiple of 2^exponent that is nearest to `value`, the even one of two.
DEVICE f64 nearest_multiple(f64 value, i32 exponent) {
    f64 shift = 1.5 * power_of_two(exponent + 52);
    return (value + shift) - shift;
}

DEVICE f64 rounded(const Buffer& format, f64 value) {
    i32 exponent = exponent_of(value), bias = format.bias();
    if (value == 0 || exponent == 1024) return value;
    f64 nearest = nearest_multiple(value, larger(exponent, 1 - bias) - (i32)format.fraction_bits);
    return exponent_of(nearest) > bias ? nearest * power_of_two(1023) : nearest;
}

// ---- The screens. Each returns one thread's share of the balance. ----

// The host compares the digests.
DEVICE u64 same_bits(const Case&) { return 0; }

// Rises with the value, or falls if the `minimum` is sought. A NaN is above all.
DEVICE i64 rank_of(const Buffer& x, u64 bits, bool minimum) {
    if (x.is_nan(bits)) return 0x7fffffffffffffffll;
    i64 size = bits & ~x.sign();
    i64 rank = !(bits & x.sign()) ? size : x.fraction_bits ? -size : (i64)(size - x.sign());
    return minimum ? ~rank : rank;
}

DEVICE u64 extreme(const Case& own) {
    const Buffer x = own.job.buffer[0], result = own.job.buffer[1];
    u32 minimum = own.job.test[0], length = own.job.test[1], inner = own.job.test[2];
    u64 wrong = 0;
    own.for_each(x.elements, [&](u32 position) {
        u32 index = position / inner % length, first = position - index * inner;
        u64 chosen = own.at(result, first / (length * inner) * inner + first % inner);
        if (chosen >= length) return (void)wrong++;
        i64 rank = rank_of(x, own.at(x, position), minimum);
        i64 best = rank_of(x, own.at(x, first + chosen * inner), minimum);
        wrong += rank > best || (rank == best && index < chosen);
    });
    return wrong;
}

// Each value that comes into a cell adds its hash, and each that leaves it takes that away.
DEVICE u64 chain(const Case& own) {
    const Buffer &dst = own.job.buffer[0], &index = own.job.buffer[1];
    const Buffer &values = own.job.buffer[2], &olds = own.job.buffer[3];
    auto mark = [](u64 cell, f64 value) { return hash(cell, value != value ? 1 : bit_cast<u64>(value)); };
    u64 balance = 0, keeps_payloads = own.job.test[0];
    own.for_each(index.elements, [&](u32 add) {
        u64 cell = own.at(index, add);
        f64 old = decoded(dst, own.at(olds, add));
        balance += mark(cell, rounded(dst, old + decoded(dst, own.at(values, add)))) - mark(cell, old);
        // An add that saw a NaN or an infinity balances itself, so its cell must show that it got there.
        if (exponent_of(old) < 1024 || cell >= dst.elements) return;
        f64 last = decoded(dst, own.at(dst, cell));
        balance += last == last && last != old;
    });
    own.for_each(dst.elements, [&](u32 cell) {
        u64 first = own.initial(dst, cell), last = own.at(dst, cell);
        balance += mark(cell, decoded(dst, first)) - mark(cell, decoded(dst, last));
        if (!keeps_payloads || !dst.is_nan(first) || first == last) return;
        bool is_named = false;
        ROLLED for (u32 add = 0; !is_named && add < index.elements; add++) is_named = own.at(index, add) == cell;
        balance += !is_named;
    });
    return balance;
}

// A row of a and a column of b, in shared memory.
struct Dot {
    const f32 *a, *b;
    u32 depth, pitch;

    // Whether every order of summation gives the exact sum, whose terms come to `magnitude`.
    DEVICE bool is_exact(f64 magnitude, u32 cut_bits, i32 exact_bits) const {
        // The smallest power of two that is no less.
        i32 top = exponent_of(bit_cast<f64>(bit_cast<u64>(magnitude) - 1)) + 1;
        // A lone product needs no spare bit, and may be subnormal.
        i32 quantum = larger(top - exact_bits, -126), lone_quantum = larger(top - 24, -149);
        u32 terms = 0;
        bool all_fit = true;
        ROLLED for (u32 k = 0; k < depth; k++) {
            f64 term = (f64)a[k] * b[k * pitch];
            if (term == 0) continue;
            bool is_cut = (bit_cast<u32>(a[k]) | bit_cast<u32>(b[k * pitch])) & ((1u << cut_bits) - 1);
            if (is_cut || nearest_multiple(term, lone_quantum) != term) return false;
            all_fit &= nearest_multiple(term, quantum) == term;
            terms++;
        }
        return all_fit || terms == 1;
    }
};

DEVICE u64 product(const Case& own) {
    const Template& job = own.job;
    const Buffer result = job.buffer[2];
    u32 rows = job.test[0], depth = job.test[1], columns = job.test[2];
    f32 *a = shared_memory<f32>(THREADS * sizeof(Sums)), *b = a + rows * depth;
    ROLLED for (u32 i = 0; i < 2; i++) {
        ROLLED for (u32 at = thread_id(); at < job.buffer[i].elements; at += THREADS) {
            (i == 0 ? a : b)[at] = decoded(result, own.at(job.buffer[i], at));
        }
    }
    barrier();
    f64 min_normal = power_of_two(1 - result.bias());
    // A matrix unit aligns a subnormal factor as it would the smallest normal.
    auto counted = [&](f64 factor) { return factor == 0 ? 0 : larger(magnitude(factor), min_normal); };
    u64 wrong = 0;
    own.for_each(result.elements, [&](u32 position) {
        Dot dot = {a + position / columns * depth, b + position % columns, depth, columns};
        f64 sum = 0, size = 0, got = decoded(result, own.at(result, position));
        for (u32 k = 0; k < depth; k++) {
            f64 left = dot.a[k], right = dot.b[k * columns];
            sum += left * right;
            size += counted(left) * counted(right);
        }
        if (got == rounded(result, sum) || (got != got && sum != sum)) return;
        const f64* share = (const f64*)job.test + 5;
        bool is_near = magnitude(got - sum) < share[0] * size + share[1] * magnitude(sum) + share[2];
        wrong += !is_near || size == 0 || dot.is_exact(size, job.test[3], job.test[4]);
    });
    return wrong;
}

template <u64 (*screen)(const Case&)> DEVICE void screen_case(const Template& job, Block block) {
    Case own = case_of(job, block);
    Sums sums = {screen(own), 0};
    ROLLED for (u32 i = 0; i < job.buffers; i++) {
        const Buffer buffer = job.buffer[i];
        own.for_each(buffer.listed, [&](u32 position) {
            u64 bits = own.at(buffer, position);
            if (buffer.is_written && position < buffer.elements) {
                sums.digest += hash((u64)position * MAX_TENSORS + i, bits);
            } else {
                sums.balance += bits != own.initial(job.buffer[i], position);
            }
        });
    }
    Sums* all = shared_memory<Sums>();
    all[thread_id()] = sums;
    barrier();
    if (thread_id() != 0) return;
    for (u32 i = 1; i < THREADS; i++) sums.balance += all[i].balance, sums.digest += all[i].digest;
    job.sums[block.index] = sums;
}

KERNEL(fill, THREADS, Template, fill_case)
KERNEL(plant, THREADS, Template, plant_error)
KERNEL(screen_same_bits, THREADS, Template, screen_case<same_bits>)
KERNEL(screen_extreme, THREADS, Template, screen_case<extreme>)
KERNEL(screen_chain, THREADS, Template, screen_case<chain>)
KERNEL(screen_product, THREADS, Template, screen_case<product>)
