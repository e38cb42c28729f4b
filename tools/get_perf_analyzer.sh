#!/usr/bin/env bash
# Leaves Triton's perf_analyzer in FOLDER/bin, for the tests. Its wheel needs glibc 2.38, so on an
# older system it runs on conda-forge's libraries. Without micromamba, it is then left out.
#
#   get_perf_analyzer.sh FOLDER
set -euo pipefail
folder=$(realpath --canonicalize-missing "$1")
readonly folder wheel=$folder/wheel program=$folder/wheel/perf_analyzer/bin/perf_analyzer
[[ ! -x $folder/bin/perf_analyzer ]] || exit 0

mkdir -p "$folder"/{bin,lib}
pip install --quiet --disable-pip-version-check --upgrade --no-deps --target "$wheel" \
  --platform "manylinux_2_38_$(uname -m)" perf-analyzer==2.60.0
if "$program" --version &>/dev/null; then
  ln -s "$program" "$folder/bin/"
elif [[ $(uname -m) == x86_64 ]] && command -v micromamba >/dev/null; then
  conda=$folder/conda
  micromamba create --quiet --yes --prefix "$conda" --override-channels --channel conda-forge \
    sysroot_linux-64=2.39 libstdcxx
  cp "$conda"/*/sysroot/lib64/{ld-linux-x86-64.so.2,lib{c,m}.so.6} \
    "$conda"/lib/{libstdc++.so.6,libgcc_s.so.1} "$folder/lib/"
  rm -r "$conda"
  cat >"$folder/bin/perf_analyzer" <<END
#!/bin/sh
exec "$folder/lib/ld-linux-x86-64.so.2" --library-path "$folder/lib:/usr/lib/x86_64-linux-gnu" "$program" "\$@"
END
  chmod +x "$folder/bin/perf_analyzer"
else
  echo "perf_analyzer needs glibc 2.38 or micromamba, so its tests will be skipped" >&2
fi
