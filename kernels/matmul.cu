// The matrix product.
