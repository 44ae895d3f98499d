foreach name : ['columns', 'parser', 'printer']
  py.extension_module(
    name,
    custom_target(
      input: name + '.pyx',
      output: name + '.cpp',
      depfile: name + '.cpp.dep',
      command: translate,
    ),
    cpp_args: cpp_flags,
    install: true,
    subdir: 'sptensor/_core/text',
  )
  py.install_sources(name + '.pyi', subdir: 'sptensor/_core/text')
endforeach

py.install_sources('__init__.py', subdir: 'sptensor/_core/text')
