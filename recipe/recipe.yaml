schema_version: 1

context:
  version: "0.2.0"
  build_number: 0
  cuda: ${{ cuda_compiler_version != "None" }}
  device: ${{ "cuda" ~ (cuda_compiler_version | version_to_buildstring) if cuda else "cpu" }}

package:
  name: sptensor
  version: ${{ version }}

source:
  path: ..

build:
  number: ${{ build_number }}
  string: ${{ device }}_py${{ python | version_to_buildstring }}h${{ hash }}_${{ build_number }}
  skip:
    - cuda and not linux
    - match(python, "<3.11")
    - cuda and match(cuda_compiler_version, "<13")
  variant:
    # The solver takes the CUDA build where it finds a driver, and this one elsewhere.
    down_prioritize_variant: ${{ 0 if cuda else 1 }}
  script:
    file: build  # With .sh, or on Windows .bat.
    env:
      CUDA: ${{ "enabled" if cuda else "disabled" }}
      GPU_ARCHITECTURES: ${{ env.get("GPU_ARCHITECTURES", default="") }}

requirements:
  build:
    - if: win
      then:  # MinGW with the UCRT.
        - ${{ compiler("m2w64_cxx") }}
        - ${{ stdlib("m2w64_c") }}
      else:
        - ${{ compiler("cxx") }}
        - ${{ stdlib("c") }}
    - if: cuda
      then: ${{ compiler("cuda") }}
    - ninja
    - pkg-config
  host:
    - python
    - pip
    - meson-python >=0.19
    - cython >=3.1.2
    - numpy
    - if: cuda
      then: cuda-version ${{ cuda_compiler_version }}.*
  run:
    - python
    - numpy >=2.0
    - ml_dtypes >=0.5.4
    # It is optional, and speeds up large factorisations.
    - if: linux and x86_64
      then: pymetis >=2025.2.2
    - if: cuda
      then:
        - __cuda >=13
        - cupy >=14

tests:
  - package_contents:
      site_packages:
        - sptensor/py.typed
        - sptensor/_core/storage.pyi
  - python:
      imports:
        - sptensor
        - if: cuda
          then: sptensor._backend.cuda.binding
      pip_check: true
  - files:
      source:
        - examples/quickstart.py
    script:
      - python -c "import sptensor; sptensor.show_config()"
      - python -c "import sptensor; assert sptensor.__version__ == '${{ version }}'"
      - python examples/quickstart.py

about:
  summary: Fast, checked and reproducible sparse arrays of any rank
  license: BSD-3-Clause
  license_file: LICENSE
