# shellcheck shell=bash
# `start FUNCTION` runs it in the background. `finish` prints what each said, and fails if one did.

started=()
mkdir -p build/logs

start() {
  set -m # A process group of its own, so that its children can be stopped too.
  "$1" >"build/logs/$1" 2>&1 </dev/null &
  set +m
  started+=("$!:$1")
}

finish() {
  local job status=0
  for job in "${started[@]}"; do
    echo "== ${job#*:}"
    wait "${job%:*}" || { status=1 && echo "FAILED: ${job#*:}" >>"build/logs/${job#*:}"; }
    cat "build/logs/${job#*:}"
  done
  started=()
  return $status
}

trap 'for job in "${started[@]}"; do kill -- "-${job%:*}" 2>/dev/null || true; done' EXIT
