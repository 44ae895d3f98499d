project(
  'sptensor',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'cpp_std=c++17'],
)

py = import('python').find_installation(pure: false)
cpp = meson.get_compiler('cpp')

subdir('sptensor/_core')
subdir('cuda')

# Every Python package but _core, which lists its own files. pyproject.toml leaves out bytecode.
install_subdir(
  'sptensor',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: ['_core'],
)
