# Beside x86-64-v3, this tier serves only processors without AVX2, so it is compiled for a quick
# build. On other architectures it is the only tier, and is fully optimised.
foreach name : simd_modules
  py.extension_module(
    name,
    translated[name],
    cpp_args: kernel_flags + (has_x86_64_v3 ? ['-DSPTENSOR_FALLBACK_TIER'] : []),
    override_options: has_x86_64_v3 ? ['optimization=1'] : [],
    install: true,
    subdir: 'sptensor/_core/kernels/baseline',
  )
endforeach
