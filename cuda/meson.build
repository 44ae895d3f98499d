kernel_names = ['extrema', 'indices', 'products', 'runtime', 'sort', 'sums', 'totals', 'values']

has_cuda = add_languages('cuda', required: get_option('cuda'), native: false)
if has_cuda
  cudart = dependency(
    'cuda',
    version: '>=13.0',
    modules: ['cudart_static'],
    required: get_option('cuda'),
    static: true,
  )
  has_cuda = cudart.found()
endif
if not has_cuda and not get_option('gpu_host_tests')
  subdir_done()
endif

binding = custom_target(
  input: 'binding.pyx',
  output: 'binding.cpp',
  depfile: 'binding.cpp.dep',
  command: [
    cython, cython_flags, '--module-name', 'sptensor._backend.cuda.binding',
    '@INPUT@', '--output-file', '@OUTPUT@',
  ],
)
binding_flags = cpp_flags + ['-I' + meson.current_source_dir()]

if has_cuda
  architectures = get_option('gpu_architectures')
  assert(architectures.length() > 0, 'gpu_architectures is empty')
  # The CPU's bits need every multiply and add rounded by itself, and subnormals kept.
  nvcc_flags = ['--fmad=false', '--ftz=false', '--extended-lambda', '-DCCCL_DISABLE_NVTX']
  foreach name : architectures
    nvcc_flags += '-gencode=arch=@0@,code=@1@'.format(name.replace('sm_', 'compute_'), name)
  endforeach
  sources = []
  foreach name : kernel_names
    sources += name + '.cu'
  endforeach

  kernels = static_library(
    'sptensor_cuda',
    sources,
    cuda_args: nvcc_flags,
    gnu_symbol_visibility: 'hidden',
    override_options: ['cuda_std=c++17'],
    pic: true,
  )
  py.extension_module(
    'binding',
    binding,
    cpp_args: [
      binding_flags,
      '-DSPTENSOR_CUDA_ARCHITECTURES="@0@"'.format(' '.join(architectures)),
    ],
    dependencies: cudart,
    link_args: cpp.get_supported_link_arguments('-Wl,--exclude-libs,ALL'),
    link_language: 'cpp',
    link_with: kernels,
    install: true,
    subdir: 'sptensor/_backend/cuda',
  )
endif

if get_option('gpu_host_tests')
  subdir('host')
endif
