# Runs on the remote machine. It receives the agent's files, runs the agent, and removes them.
# It needs only a POSIX shell and the basic utilities. Lines for the controller start "spectax:".
# shellcheck shell=sh

# Makes $folder: private, with $1 KiB free, on a file system that lets programs run.
make_folder() {
    read -r boot </proc/sys/kernel/random/boot_id
    for parent in "${TMPDIR:-/tmp}" /tmp /var/tmp /dev/shm "$HOME"; do
        # A crash left these. A home folder may be shared with machines whose agents live.
        [ "$parent" = "$HOME" ] ||
            find "$parent/" -maxdepth 1 -name 'spectax-agent.*' ! -name "*.$boot.*" \
                -user "$(id -u)" -exec rm -rf {} + 2>/dev/null
        folder=$(mktemp -d "$parent/spectax-agent.$boot.XXXXXX" 2>/dev/null) || continue
        echo '#!/bin/sh' >"$folder/probe" && chmod 700 "$folder/probe" &&
            "$folder/probe" 2>/dev/null &&
            df -Pk "$folder" | {
                read -r _ && read -r _ _ _ free _ && [ "$free" -gt "$1" ]
            } && return
        rm -rf "$folder"
    done
    echo "no folder has $1 KiB free and lets programs run (tried TMPDIR, /tmp, /var/tmp, /dev/shm and HOME)" >&2
    exit 1
}

# Stores the next $2 bytes as $1. The controller sends nothing unasked, so `head` cannot read too far.
receive() {
    echo "spectax: send"
    head -c "$2" >"$folder/$1" && chmod 700 "$folder/$1" || exit 1
}

folder=
trap 'rm -rf "$folder"' EXIT
trap 'exit 1' HUP INT TERM PIPE
