# For builds outside conda-forge, whose own pinnings supply these keys.
python: ["3.11", "3.12", "3.13"]
numpy: ["2"]
cxx_compiler:
  - ${{ "clangxx" if osx else "gxx" }}
cxx_compiler_version:
  - ${{ "19" if osx else "14" }}
c_stdlib:
  - ${{ "macosx_deployment_target" if osx else "sysroot" }}
c_stdlib_version:
  - ${{ "13.3" if osx else "2.28" }}
m2w64_cxx_compiler: [gxx]
m2w64_cxx_compiler_version: ["14"]
m2w64_c_stdlib: [m2w64-sysroot]
m2w64_c_stdlib_version: ["12"]
cuda_compiler: [cuda-nvcc]
cuda_compiler_version: ["None", "13.0"]
