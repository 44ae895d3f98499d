project(
  'sptensor',
  'cpp',
  version: '0.2.0',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'cpp_std=c++17'],
)

py = import('python').find_installation(pure: false)
cpp = meson.get_compiler('cpp')
if cpp.get_argument_syntax() == 'msvc'
  error('The kernels use vector extensions that MSVC lacks. See docs/install.md for MinGW or Clang.')
endif
if host_machine.system() == 'windows'
  # Python does not look on PATH for the compiler's own libraries.
  static = cpp.get_id() == 'gcc' ? ['-static'] : ['-static-libstdc++', '-static-libgcc']
  add_project_link_arguments(cpp.get_supported_link_arguments(static), language: 'cpp')
endif

subdir('sptensor/_core')
subdir('cuda')

# Every Python package but _core, which lists its own files. pyproject.toml leaves out bytecode.
install_subdir(
  'sptensor',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: ['_core'],
)
