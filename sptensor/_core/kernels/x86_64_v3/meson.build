foreach name : simd_modules
  py.extension_module(
    name,
    translated[name],
    cpp_args: kernel_flags + x86_64_v3_flags,
    install: true,
    subdir: 'sptensor/_core/kernels/x86_64_v3',
  )
endforeach
