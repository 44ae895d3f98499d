"""Operations: storage in, storage out. They settle shape and dtype, and call kernels."""
