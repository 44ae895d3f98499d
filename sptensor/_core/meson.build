fs = import('fs')
cython = find_program('cython', version: '>=3.1.2')
threads = declare_dependency(
  compile_args: '-DSPTENSOR_THREADS=' + get_option('threads').allowed().to_string('1', '0'),
  dependencies: dependency('threads'),
)
# They give the sizes of C's types, so a cross build names the target's own.
numpy_headers = meson.get_external_property('numpy-include-dir', '')
if numpy_headers == ''
  numpy_headers = run_command(
    py, '-c', 'import numpy; print(numpy.get_include())', check: true,
  ).stdout().strip()
endif

cython_flags = [
  '-3',
  '--cplus',
  '--depfile',
  '--shared=sptensor._core.memoryviews',
  '--include-dir', meson.project_source_root(),
  '-Xauto_pickle=False',
  '-Xbinding=False',
  '-Xboundscheck=' + get_option('boundscheck').to_string('True', 'False'),
  '-Xcdivision=True',
  '-Xfreethreading_compatible=True',
  '-Xinitializedcheck=False',
  '-Xwraparound=False',
]
if get_option('b_coverage')
  cython_flags += '--line-directives' # So that gcov counts the lines of the Cython source.
endif
cpp_flags = [
  '-I' + meson.current_source_dir() / 'include',
  '-I' + meson.current_source_dir() / 'direct',
  '-isystem' + numpy_headers,
  '-DSPTENSOR_VERSION="@0@"'.format(meson.project_version()),
  '-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION',
  '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION',
  # A multiply and an add fuse only where the source says so.
  '-ffp-contract=off',
  # As on x86-64. Linux on ARM would make it unsigned.
  '-fsigned-char',
  # GCC would copy short runs with `rep movs`, which is slow to start.
  cpp.get_supported_arguments('-mstringop-strategy=libcall'),
  cpp.get_supported_arguments('-fno-strict-aliasing', '-Wno-psabi', '-Wno-unused-function'),
  # Kernels join conditions with & and | on purpose, to avoid branches.
  cpp.get_supported_arguments('-Wno-bitwise-instead-of-logical'),
]

x86_64_v3_flags = ['-mavx2', '-mbmi', '-mbmi2', '-mf16c', '-mfma']
if host_machine.system() == 'windows' and cpp.get_id() == 'gcc'
  # GCC cannot align the stack for AVX there, yet spills vectors as if it had.
  x86_64_v3_flags += '-Wa,-muse-unaligned-vector-move'
endif
has_x86_64_v3 = host_machine.cpu_family() == 'x86_64' and cpp.has_multi_arguments(x86_64_v3_flags)
if has_x86_64_v3
  cpp_flags += '-DSPTENSOR_HAS_X86_64_V3'
endif
if get_option('boundscheck')
  cpp_flags += '-DSPTENSOR_BOUNDSCHECK'
endif
# Kernels pass constants to their inline functions to get specialised loops.
kernel_flags = cpp_flags + '-DCYTHON_INLINE=inline __attribute__((always_inline))'

# Cython's memoryview support, shared so that the other modules are small and quick to build.
py.extension_module(
  'memoryviews',
  custom_target(
    output: 'memoryviews.cpp',
    command: [cython, '-3', '--cplus', '--generate-shared=@OUTPUT@'],
  ),
  # A macro, since not every Cython applies directives to this module.
  cpp_args: '-DCYTHON_FREETHREADING_COMPATIBLE=1',
  override_options: ['optimization=2'],
  install: true,
  subdir: 'sptensor/_core',
)

# These mostly call Python's C API, and gain nothing from the costlier optimisations.
glue_modules = [
  'buffers',
  'builders',
  'checks',
  'dtypes',
  'foreign_csr',
  'foreign_lil',
  'interceptor',
  'scalars',
  'storage',
  'direct/rounds',
  'runtime/cpu',
  'runtime/pages',
  'runtime/threads',
  'text/columns',
  'text/files',
]
# These are compiled once.
kernel_modules = [
  'small_scatter',
  'direct/band',
  'direct/glance',
  'direct/minimum_degree',
  'direct/residual',
  'direct/survey',
  'direct/symbolic',
  'direct/triangular',
  'graph/algorithms',
  'kernels/blocks',
  'kernels/compress',
  'kernels/csr',
  'kernels/gather',
  'kernels/indices',
  'kernels/matching',
  'kernels/spgemm',
  'kernels/transpose',
  'kernels/unsorted',
  'kernels/ungroup',
  'runtime/numpy_loops',
  'text/parser',
  'text/printer',
]
# These are in kernels/simd, and are compiled once for each SIMD tier.
simd_modules = [
  'argminmax',
  'axis_reduce',
  'binning',
  'dense_semiring',
  'densify',
  'edges',
  'grouped',
  'guarded',
  'merge_path',
  'messages',
  'mttkrp',
  'radix_sort',
  'ranges',
  'scatter',
  'scatter_product',
  'sddmm',
  'segments',
  'selection',
  'spmm',
  'structured',
  'sweep',
  'totals',
]

simd_paths = ['direct/numeric']
foreach name : simd_modules
  simd_paths += 'kernels/simd' / name
endforeach
simd_modules += 'numeric'

translated = {}
foreach batch, paths : {'plain': glue_modules + kernel_modules, 'simd': simd_paths}
  inputs = []
  outputs = []
  foreach path : paths
    inputs += path + '.pyx'
    outputs += fs.name(path) + '.cpp'
    py.install_sources(path + '.pyi', subdir: 'sptensor/_core', preserve_path: true)
  endforeach
  sources = custom_target(
    batch,
    input: inputs,
    output: outputs,
    depfile: batch + '.dep',
    command: [py, files('translate.py'), batch, '@OUTDIR@', '@INPUT@', '--', cython, cython_flags],
  )
  foreach k : range(paths.length())
    translated += {fs.name(paths[k]): sources[k]}
  endforeach
endforeach

foreach path : glue_modules + kernel_modules
  py.extension_module(
    fs.name(path),
    translated[fs.name(path)],
    cpp_args: path in glue_modules ? cpp_flags : kernel_flags,
    dependencies: path == 'runtime/threads' ? threads : [],
    include_directories: fs.parent(path) in ['graph', 'text'] ? [fs.parent(path)] : [],
    override_options: path in glue_modules ? ['optimization=2'] : [],
    install: true,
    subdir: fs.parent('sptensor/_core' / path),
  )
endforeach

py.install_sources(
  '__init__.py',
  'direct/__init__.py',
  'graph/__init__.py',
  'kernels/__init__.py',
  'kernels/simd/__init__.py',
  'runtime/__init__.py',
  'runtime/quota.py',
  'runtime/system.py',
  'runtime/tier.py',
  'text/__init__.py',
  subdir: 'sptensor/_core',
  preserve_path: true,
)

# Meson needs a folder for each tier, since their modules have the same names.
subdir('kernels/baseline')
if has_x86_64_v3
  subdir('kernels/x86_64_v3')
  subdir('kernels/x86_64_v4')
endif
