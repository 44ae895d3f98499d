#!/usr/bin/env bash
set -euo pipefail

# The toolchain's -O2 would override the -O3 that the kernels are tuned for.
export CXXFLAGS=${CXXFLAGS//-O2/}
# Where Meson finds the CUDA headers and the static runtime.
export CUDA_PATH=$BUILD_PREFIX

"$PYTHON" -m pip install . -v --no-deps --no-build-isolation \
  -Csetup-args=-Dthreads=enabled \
  -Csetup-args=-Dcuda="$CUDA" \
  ${GPU_ARCHITECTURES:+-Csetup-args=-Dgpu_architectures="$GPU_ARCHITECTURES"}
