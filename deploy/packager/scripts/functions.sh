# shellcheck shell=sh
# What the .deb and the .rpm do to a host. Trouble with the service never fails the package.
state=${CORPOCLAW_STATE_DIR:-/var/lib/corpoclaw}

say() {
	echo "corpoclaw: $*"
}

systemd_runs() {
	[ -d /run/systemd/system ]
}

# Through Debian's wrapper where there is one, so that policy-rc.d has its say.
service_do() {
	if command -v deb-systemd-invoke >/dev/null; then
		deb-systemd-invoke "$1" corpoclaw.service
	else
		systemctl "$1" corpoclaw.service
	fi || say "could not $1 the service; see 'journalctl -u corpoclaw' and 'corpoclaw doctor'" >&2
}

reload_units() {
	! systemd_runs || systemctl daemon-reload || true
}

add_group() {
	getent group corpoclaw >/dev/null || groupadd --system corpoclaw
}

# mark_unit preset|disable [UNIT]
mark_unit() {
	! command -v systemctl >/dev/null || systemctl --quiet "$1" "${2:-corpoclaw.service}" || true
}

# Only the agent is replaced. Supervisors keep their sandboxes, and the new agent adopts them.
start_agent() {
	if systemd_runs && systemctl --quiet is-active corpoclaw.service; then
		service_do restart
	elif systemd_runs && systemctl --quiet is-enabled corpoclaw.service; then
		service_do start
	elif [ -S "$state/agent.sock" ]; then
		say "an agent runs outside systemd; it is the old one until 'corpoclaw agent stop'"
	fi
}

# While the program is still there.
withdraw() {
	if ! corpoclaw cni uninstall; then
		say "not removed: a CNI chain or a hook that names a missing program stops every pod" >&2
		exit 1
	fi
	running=$(corpoclaw ps --json 2>/dev/null | grep -o '"sandbox": *"' | wc -l)
	if systemd_runs; then
		service_do stop
	fi
	corpoclaw agent stop --end-pools 2>/dev/null || say "could not stop the agent" >&2
	if [ "$running" -gt 0 ]; then
		say "$running running sandbox(es) go on, still filtered and still killed for a violation."
		say "Their events reach the log once CorpoClaw is installed again."
	fi
}

say_what_stays() {
	[ ! -d "$state" ] || say "the log, its keys and quarantined changes stay in $state"
}
