#!/usr/bin/env bash
# Checks the protos' style, and that they keep all that has been released. The released ones are
# recorded in a file, since a copy of the sources need not have any history.
#
#   check_protos.sh [--record]
set -euo pipefail
cd "$(dirname "$0")/.."
readonly released=proto/released.binpb

buf lint
buf breaking --against "$released"
if [[ ${1-} == --record ]]; then
  buf build --exclude-source-info --output "$released"
elif ! buf breaking "$released" --against . >/dev/null; then
  # Or a later change could take the addition away unnoticed.
  echo "the protos have additions; run tools/check_protos.sh --record, and commit $released" >&2
  exit 1
fi
