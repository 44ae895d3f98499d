"""Operations on storage: they settle shape and dtype, allocate, and call kernels."""
