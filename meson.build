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

install_subdir(
  'sptensor',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: [
    '__pycache__', '_core', '_files/__pycache__', '_gpu/__pycache__',
    '_methods/__pycache__', '_ops/__pycache__',
  ],
)
