# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# What the scripts share. Progress goes to standard error.
set -euo pipefail

source_dir=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck disable=SC2034
case_results=$source_dir/build/containment

say() {
	printf '== %s\n' "$*" >&2
}

die() {
	printf '%s: %s\n' "$0" "$*" >&2
	exit 125
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		die "this needs root, and sudo is not installed: $*"
	fi
}

# Shows a command's output only if it fails.
quietly() {
	local output

	output=$("$@" 2>&1 </dev/null) && return
	printf '%s\n' "$output" >&2
	die "failed: $*"
}

# build_tree FOLDER TARGET [CMAKE OPTION]...
build_tree() {
	local tree=$source_dir/$1 target=$2

	shift 2
	if [[ ! -e $tree/Makefile && ! -e $tree/build.ninja ]]; then
		say "Building in $tree"
		quietly cmake -S "$source_dir" -B "$tree" -G Ninja "$@"
	fi
	quietly cmake --build "$tree" --parallel "$(nproc)" --target "$target"
}

seed_fuzzers() {
	PYTHONPATH=$source_dir/tests /usr/bin/python3 -B "$source_dir/tests/fuzz/seeds.py" "$1"
}

# Debian's own Python, whichever one is first on PATH, with tests/ to import from.
rig_python() {
	as_root env CI="${CI:-}" CORPOCLAW_TIMES="${CORPOCLAW_TIMES:-}" \
		CORPOCLAW_TEMPLATES="${CORPOCLAW_TEMPLATES:-}" CORPOCLAW_SOAK="${CORPOCLAW_SOAK:-}" \
		PYTHONPATH="$source_dir/tests" /usr/bin/python3 -B "$@"
}
