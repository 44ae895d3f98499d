# shellcheck shell=bash
# Source this to have nvcc 13 on PATH. Where there is none, it installs NVIDIA's wheels in build/.

if [[ $(nvcc --version 2>/dev/null) != *"release 13."* ]]; then
  export CUDA_PATH=$PWD/build/toolkit/nvidia/cu13
  export PATH=$CUDA_PATH/bin:$PATH
  if [[ ! -e $CUDA_PATH/lib/libcudart.so ]]; then
    pip install --quiet --upgrade --target build/toolkit \
      "cuda-toolkit[nvcc,cudart,cccl,crt,nvvm,culibos]==13.0.*"
    # Meson and nvcc expect the layout of NVIDIA's own installer.
    mkdir -p "$CUDA_PATH/targets"
    ln -sfn .. "$CUDA_PATH/targets/x86_64-linux"
    ln -sfn lib "$CUDA_PATH/lib64"
    ln -sf libcudart.so.13 "$CUDA_PATH/lib/libcudart.so"
  fi
fi
