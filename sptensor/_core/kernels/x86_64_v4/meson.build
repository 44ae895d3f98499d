py.extension_module(
  'numeric',
  translated['numeric'],
  cpp_args: [
    kernel_flags,
    x86_64_v3_flags,
    ['-mavx512f', '-mavx512dq', '-mavx512vl', '-DSPTENSOR_X86_64_V4'],
  ],
  install: true,
  subdir: 'sptensor/_core/kernels/x86_64_v4',
)
