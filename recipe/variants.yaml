# For builds outside conda-forge, whose own pinnings supply these keys.
python: ["3.11", "3.12", "3.13"]
numpy: ["2"]
cxx_compiler: [gxx]
cxx_compiler_version: ["14"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
cuda_compiler: [cuda-nvcc]
cuda_compiler_version: ["None", "13.0"]
