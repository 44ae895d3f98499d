# shellcheck shell=bash
# Cross-compiling with Zig's Clang, which brings the system headers of Windows and macOS.
# It needs micromamba. The caller sets $work, a folder for the environments and the build.
# $TARGET_PYTHON chooses the version of Python; give each version a folder of its own.

version=${TARGET_PYTHON:-3.12}
target=${work:?}/python
unset PYTHONPATH PYTHONSAFEPATH

[[ -d $work/tools ]] || python3 -m venv "$work/tools"
export PATH=$work/tools/bin:$PATH
pip install --quiet "meson>=1.10" ninja "Cython>=3.1.2" numpy pyproject-metadata wheel ziglang

# install_python CONDA_PLATFORM
install_python() {
  [[ -d $target ]] || micromamba create --yes --quiet --prefix "$target" --platform "$1" \
    --override-channels --channel conda-forge "python=$version"
}

# install_wheels WHEEL_PLATFORM PIP_ARGUMENTS...  into $site
install_wheels() {
  pip install --quiet --no-compile --target "${site:?}" --platform "$1" --python-version "$version" \
    --only-binary :all: "${@:2}"
}

# build ZIG_TARGET SYSTEM CPU [MESON_OPTIONS...]
# It installs into $work/stage, for the Python that the options describe.
build() {
  cat >"$work/cross.ini" <<END
[binaries]
cpp = ['python-zig', 'c++', '-target', '$1']
ar = ['python-zig', 'ar']

[host_machine]
system = '$2'
cpu_family = '$3'
cpu = '$3'
endian = 'little'

[properties]
numpy-include-dir = '$site/numpy/_core/include'
END
  meson setup --reconfigure "$work/build" --cross-file "$work/cross.ini" \
    -Dpython.{plat,pure}libdir="$work/stage" \
    -Dpython.bytecompile=-1 -Dcuda=disabled -Dwerror=true -Db_ndebug=true "${@:4}" \
    >"$work/setup.log" || { cat "$work/setup.log" && exit 1; }
  # Zig warns of the -O1 that Meson gives every linker.
  ninja -C "$work/build" --quiet -k 0 -j "$(nproc)" | sed '/deprecated linker optimization/d'
  rm -rf "$work/stage"
  meson install -C "$work/build" --no-rebuild --quiet --tags runtime,python-runtime
}
