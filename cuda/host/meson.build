# The same kernels and binding from the C++ compiler, which takes only headers from the toolkit.
host_sources = ['runtime.cpp']
foreach name : kernel_names
  host_sources += import('fs').copyfile('..' / name + '.cu', name + '.cu.cpp')
endforeach

host_binding = py.extension_module(
  'binding',
  binding,
  host_sources,
  cpp_args: binding_flags + [
    '-DSPTENSOR_CUDA_ARCHITECTURES="the host"',
    '-DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP',
    # A GPU faults on a load that is not aligned, where the host would carry on.
    '-fsanitize=alignment,float-cast-overflow,integer-divide-by-zero,shift',
    '-fsanitize-undefined-trap-on-error',
  ],
  dependencies: dependency('cuda').partial_dependency(compile_args: true),
  override_options: ['optimization=1'],
  install: false,
)
alias_target('host-kernels', host_binding)
