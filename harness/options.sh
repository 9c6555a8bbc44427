#!/bin/sh
# Prints the nvcc options that a kernel asks for, in lines such as `// nvcc: -maxrregcount=96`.
#   sh harness/options.sh KERNEL.cuh
# Only options that steer the device code's generation pass. None can define a macro, include a
# file, link a library or loosen the arithmetic, which an nvbench program shares with its checks.
set -euf
grep -qs nvcc: "$1" || exit 0

allowed='-(maxrregcount=[0-9]{2,3}|extra-device-vectorization|Xptxas=(-O[0-3]'
allowed="$allowed|--register-usage-level=([0-9]|10)|--allow-expensive-optimizations=(true|false)"
allowed="$allowed|-dlcm=(ca|cg|cs|lu|cv)|-dscm=(wb|cg|cs|wt)))"

export LC_ALL=C
mark=$(printf '\357\273\277')  # which opens a file that some editors have saved
asked=$(sed -nE "1s/^$mark//; s|^[[:space:]]*//[[:space:]]*nvcc:||p" "$1" |
  sed -E 's|//.*||; s/[[:space:]]+/ /g; s/-Xptxas /-Xptxas=/g; s/ --/ -/g')
for option in $asked; do
  if ! printf '%s\n' "$option" | grep -Eqx -e "$allowed"; then
    echo "$1: error: the option $option is not allowed after \`// nvcc:\`. Choose from" \
      "-maxrregcount=N, -extra-device-vectorization, and -Xptxas with -ON, -dlcm=, -dscm=," \
      "--register-usage-level= or --allow-expensive-optimizations=" >&2
    exit 1
  fi
  printf '%s\n' "$option"
done
