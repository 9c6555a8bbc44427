#!/bin/sh
# Builds one half of a bench.cu for the paired path.
#   sh harness/build.sh server|module BENCH.cu ARCH OUT [more nvcc options]
# ARCH is a compute capability such as 80 or 90a.
set -eu
if [ $# -lt 4 ]; then
  echo "usage: $0 server|module BENCH.cu ARCH OUT [more nvcc options]" >&2
  exit 2
fi
half=$1 source=$2 arch=$3 out=$4
shift 4

compile() {
  nvcc -std=c++17 "-O$level" -I"$(dirname "$0")/.." -gencode="arch=compute_$arch,code=sm_$arch" \
    --cudart shared --no-device-link --threads 2 "$source" -o "$out" "$@"
}

case $half in
  module)
    level=3
    options=$(sh "$(dirname "$0")/options.sh" "$(dirname "$source")/kernel.cuh")
    # shellcheck disable=SC2086  # each is one word, of the few that options.sh lets through
    set -- $options "$@"
    # Hidden symbols and no unique ones: two versions in one process then share no static.
    # CUB's profiler ranges would import dlopen, which a layout may forbid.
    set -- -DAUTOCUDA_MODULE -DNVTX_DISABLE -shared -Xlinker -Bsymbolic \
      -Xcompiler -fPIC,-fvisibility=hidden,-fno-gnu-unique,-pipe "$@"
    # nvcc includes <cmath> in every file, and its Bessel functions and their kin take a quarter of
    # a small kernel's compile time. Defining their include guard skips them. A kernel that needs
    # them, or a header that they bring in, gets the ordinary build, as does one with an error.
    if said=$(compile -D_GLIBCXX_BITS_SPECFUN_H "$@" 2>&1); then
      printf '%s' "$said"
    else
      compile "$@"
    fi ;;
  server)
    level=0  # for the host's code, which only enqueues; optimising it takes a third of the build
    # The server finds the CUDA runtime, which the modules share, and cuBLAS in nvcc's own toolkit.
    top=$(nvcc --dryrun -c "$source" 2>&1 | sed -n 's/^#\$ TOP=//p')
    compile -DAUTOCUDA_SERVER -ldl -Xlinker "-rpath=$top/lib64:$top/lib" "$@" ;;
  *)
    echo "$0: the first argument must be server or module, not $half" >&2
    exit 2 ;;
esac
