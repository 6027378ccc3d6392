// hipBLAS and hipBLASLt, by the textbook loop.

namespace blas {

enum { INVALID_VALUE = 3, NOT_SUPPORTED = 7, INVALID_ENUM = 10 };
enum { PLAIN = 111, TRANSPOSED = 112 };
enum { F32 = 0, F64 = 1, F16 = 2, BF16 = 14 };                // hipDataType
enum { E4M3 = 28, E5M2, E4M3_FNUZ = 1000, E5M2_FNUZ };
enum { SUM_F32 = 2, SUM_TF32 = 6, SUM_F64 = 7 };              // hipblasComputeType_t

struct Handle { int device; };
struct Layout { int type; i64 rows, columns, leading; i32 batch = 1; i64 stride = 0; };
struct Product { int compute; i32 transpose[2] = {PLAIN, PLAIN}; u32 epilogue = 1; void* bias; f32* scales[2]; };
struct Heuristic { u8 algorithm[16]; size_t max_workspace, workspace; int state; float waves; int reserved[4]; };

// How f32 factors are multiplied: whole, cut to TF32, or as gfx950 emulates TF32.
enum Inputs { WHOLE, CUT, SPLIT };

template <class T> T read(T value) { return value; }
f32 read(f16 value) { return convert_from_f16(value.bits); }
f32 read(bf16 value) { return bit_cast<f32>((u32)value.bits << 16); }
f32 cut(f32 value) { return value == value ? bit_cast<f32>(bit_cast<u32>(value) & ~0x1fffu) : value; }
f32 rounded(f32 value) { return read(bf16{convert_to_bf16(value)}); }

f64 times(f64 a, f64 b, Inputs) { return a * b; }

f32 times(f32 a, f32 b, Inputs inputs) {
    if (inputs != SPLIT) return inputs == CUT ? cut(a) * cut(b) : a * b;
    f32 high_a = rounded(a), high_b = rounded(b);
    return high_a * high_b + high_a * rounded(b - high_b) + rounded(a - high_a) * high_b;
}

template <class T> void write(T& cell, T sum) { cell = sum; }
void write(f16& cell, f32 sum) { cell.bits = convert_to_f16(sum); }
void write(bf16& cell, f32 sum) { cell.bits = convert_to_bf16(sum); }

struct Operand {
    void* first;
    Layout layout;
    bool transposed;

    i64 rows() const { return transposed ? layout.columns : layout.rows; }
    i64 columns() const { return transposed ? layout.rows : layout.columns; }

    template <class T> T& at(i64 matrix, i64 row, i64 column) const {
        return ((T*)first)[matrix * layout.stride + (transposed ? row * layout.leading + column : column * layout.leading + row)];
    }
};

bool is_fp8(int type) { return is("gfx94") ? type == E4M3_FNUZ || type == E5M2_FNUZ : type == E4M3 || type == E5M2; }

// A factor of T, or an fp8 factor times its scale.
template <class T, class Sum> Sum factor(Operand from, const f32* scale, i64 matrix, i64 row, i64 column) {
    int type = from.layout.type;
    if (!is_fp8(type)) return read(from.at<T>(matrix, row, column));
    return *scale * fp8_value(type >= E4M3_FNUZ ? type - E4M3_FNUZ + 2 : type - E4M3, from.at<u8>(matrix, row, column));
}

template <class T, class Sum>
int multiply(const Product& product, const void* alpha, Operand a, Operand b, const void* beta, Operand c, Inputs inputs) {
    for (i64 matrix = 0; matrix < c.layout.batch; matrix++) {
        for (i64 cell = 0; cell < c.rows() * c.columns(); cell++) {
            i64 row = cell % c.rows(), column = cell / c.rows();
            Sum sum = 0, old = *(Sum*)beta ? *(Sum*)beta * read(c.at<T>(matrix, row, column)) : 0;
            for (i64 k = 0; k < a.columns(); k++) {
                sum += times(factor<T, Sum>(a, product.scales[0], matrix, row, k),
                             factor<T, Sum>(b, product.scales[1], matrix, k, column), inputs);
            }
            if (product.epilogue == 4) old += read(((T*)product.bias)[row]);
            write(c.at<T>(matrix, row, column), *(Sum*)alpha * sum + old);
        }
    }
    return SUCCESS;
}

int gemm(Handle* handle, const Product& product, const void* alpha, Operand a, Operand b, const void* beta, Operand c) {
    int type = c.layout.type, compute = product.compute;
    bool of_fp8 = is_fp8(a.layout.type) && is_fp8(b.layout.type) && a.transposed && !b.transposed;
    if (!of_fp8 && (a.layout.type != type || b.layout.type != type)) return INVALID_VALUE;
    if (handle->device != current || a.rows() != c.rows() || b.columns() != c.columns() || a.columns() != b.rows()) return INVALID_VALUE;
    for (Layout layout : {a.layout, b.layout, c.layout}) {
        if (layout.leading < layout.rows || layout.batch != c.layout.batch) return INVALID_VALUE;
    }
    if (type == F64 && compute == SUM_F64) return multiply<f64, f64>(product, alpha, a, b, beta, c, WHOLE);
    if (type == F32 && compute == SUM_F32) return multiply<f32, f32>(product, alpha, a, b, beta, c, WHOLE);
    if (type == F32 && compute == SUM_TF32) return multiply<f32, f32>(product, alpha, a, b, beta, c, is("gfx950") ? SPLIT : CUT);
    if (type == F16 && compute == SUM_F32) return multiply<f16, f32>(product, alpha, a, b, beta, c, WHOLE);
    if (type == BF16 && compute == SUM_F32) return multiply<bf16, f32>(product, alpha, a, b, beta, c, WHOLE);
    return INVALID_ENUM;
}

// Before ROCm 7, hipBLAS names both kinds of type by a hipblasDatatype_t.
int element_type(int given) {
    return RELEASE >= 7 ? given : given == 150 ? F16 : given == 151 ? F32 : given == 152 ? F64 : given == 168 ? BF16 : -1;
}

int compute_type(int given) { return RELEASE >= 7 ? given : given == 151 ? SUM_F32 : given == 152 ? SUM_F64 : -1; }

template <class T> int set(T& field, const void* value, size_t size) {
    return size == sizeof field ? (field = *(const T*)value, SUCCESS) : (int)INVALID_VALUE;
}

extern "C" {

int hipblasCreate(Handle** handle) { return *handle = new Handle{current}, SUCCESS; }
int hipblasDestroy(Handle* handle) { return delete handle, SUCCESS; }

int hipblasGemmStridedBatchedEx(Handle* handle, int op_a, int op_b, int m, int n, int k, const void* alpha,
                                void* a, int type_a, int lda, i64 stride_a, void* b, int type_b, int ldb, i64 stride_b,
                                const void* beta, void* c, int type_c, int ldc, i64 stride_c, int batch, int compute, int algorithm) {
    if (algorithm != 160 || (op_a != PLAIN && op_a != TRANSPOSED) || (op_b != PLAIN && op_b != TRANSPOSED)) return INVALID_ENUM;
    if (compute_type(compute) == SUM_TF32) return NOT_SUPPORTED;
    auto operand = [&](void* first, int op, int type, i64 rows, i64 columns, int leading, i64 stride) {
        if (op == TRANSPOSED) std::swap(rows, columns);
        return Operand{first, {element_type(type), rows, columns, leading, batch, stride}, op == TRANSPOSED};
    };
    return gemm(handle, {compute_type(compute)}, alpha, operand(a, op_a, type_a, m, k, lda, stride_a),
                operand(b, op_b, type_b, k, n, ldb, stride_b), beta, operand(c, PLAIN, type_c, m, n, ldc, stride_c));
}

int hipblasGemmEx(Handle* handle, int op_a, int op_b, int m, int n, int k, const void* alpha, void* a, int type_a, int lda,
                  void* b, int type_b, int ldb, const void* beta, void* c, int type_c, int ldc, int compute, int algorithm) {
    return hipblasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0,
                                       beta, c, type_c, ldc, 0, 1, compute, algorithm);
}

int hipblasLtCreate(Handle** handle) { return hipblasCreate(handle); }
int hipblasLtDestroy(Handle* handle) { return hipblasDestroy(handle); }
int hipblasLtMatmulDescDestroy(Product* product) { return delete product, SUCCESS; }
int hipblasLtMatrixLayoutDestroy(Layout* layout) { return delete layout, SUCCESS; }
int hipblasLtMatmulPreferenceCreate(u64** workspace) { return *workspace = new u64(), SUCCESS; }
int hipblasLtMatmulPreferenceDestroy(u64* workspace) { return delete workspace, SUCCESS; }

int hipblasLtMatmulDescCreate(Product** product, int compute, int scale) {
    if (compute == SUM_TF32 && !is("gfx94") && !is("gfx950")) return NOT_SUPPORTED;
    return scale == (compute == SUM_F64 ? F64 : F32) ? (*product = new Product{compute}, SUCCESS) : (int)INVALID_VALUE;
}

int hipblasLtMatmulDescSetAttribute(Product* product, unsigned which, const void* value, size_t size) {
    if (which == 2) return set(product->epilogue, value, size);
    if (which == 3) return set(product->bias, value, size);
    if (which == 5 || which == 6) return set(product->scales[which - 5], value, size);
    return which < 2 ? set(product->transpose[which], value, size) : INVALID_VALUE;
}

int hipblasLtMatrixLayoutCreate(Layout** layout, int type, i64 rows, i64 columns, i64 leading) {
    return *layout = new Layout{type, rows, columns, leading}, SUCCESS;
}

int hipblasLtMatrixLayoutSetAttribute(Layout* layout, int which, const void* value, size_t size) {
    return which == 0 ? set(layout->batch, value, size) : which == 1 ? set(layout->stride, value, size) : INVALID_VALUE;
}

int hipblasLtMatmulPreferenceSetAttribute(u64* workspace, int which, const void* value, size_t size) {
    return which == 1 ? set(*workspace, value, size) : INVALID_VALUE;
}

// It has no algorithm for f64, so that a refusal is tested too.
int hipblasLtMatmulAlgoGetHeuristic(Handle*, Product*, Layout* a, Layout*, Layout*, Layout*, u64* workspace,
                                    int wanted, Heuristic* found, int* count) {
    if (wanted < 1) return INVALID_VALUE;
    *found = {{42}, *workspace, *workspace};
    return *count = a->type != F64, SUCCESS;
}

int hipblasLtMatmul(Handle* handle, Product* product, const void* alpha, void* a, Layout* of_a, void* b, Layout* of_b,
                    const void* beta, void* c, Layout*, void* d, Layout* of_d, Heuristic* algorithm,
                    void* workspace, size_t workspace_bytes, void* stream) {
    bool roomy = workspace_bytes >= algorithm->max_workspace &&
                 (workspace_bytes ? on_device(workspace, workspace_bytes) : !workspace);
    if (algorithm->algorithm[0] != 42 || !roomy || c != d || stream) return INVALID_VALUE;
    return gemm(handle, *product, alpha, {a, *of_a, product->transpose[0] == TRANSPOSED},
                {b, *of_b, product->transpose[1] == TRANSPOSED}, beta, {d, *of_d, false});
}

}  // extern "C"

}  // namespace blas
