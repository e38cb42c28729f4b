#!/usr/bin/env bash
# Runs lutd-demo against a daemon of its own, and shows where the lookups were served.
#
#   demo.sh PROGRAMS_FOLDER PICTURES_FOLDER [LUTD_FLAG...]
#
# LUTD_DAEMON names a daemon to use in place of the folder's lutd.
set -euo pipefail
readonly bin=$1 pictures=$2

exec {daemon_output}< <(exec "${LUTD_DAEMON-$bin/lutd}" --listen 127.0.0.1:0 "${@:3}")
readonly daemon=$!
trap 'kill "$daemon" 2>/dev/null && wait "$daemon"' EXIT
read -r ready <&"$daemon_output"
echo "$ready"
export LUTD_SERVER=${ready##* }

"$bin/lutd-demo" "$LUTD_SERVER" "$pictures"
printf '\n$ lutctl status\n'
"$bin/lutctl" status
echo
