foreach name : simd_modules
  py.extension_module(
    name,
    translated[name],
    cpp_args: cpp_flags,
    install: true,
    subdir: 'sptensor/_core/kernels/baseline',
  )
endforeach
