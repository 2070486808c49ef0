# shellcheck shell=bash
# What the release scripts share. They run in the folder that holds the recipes, and write under $WORK.
set -euo pipefail
WORK=${WORK:-target/ci}

boincpack() {
    "${BOINCPACK:-$WORK/tool/boincpack}" "$@"
}

# A recipe's name, from its name or folder.
name_of() {
    basename "$(realpath -m "$1")"
}

# Makes SSH use the key in SSH_KEY, if that is set, and trust only SSH_KNOWN_HOSTS.
use_ssh_secrets() {
    [[ -n ${SSH_KEY:-} ]] || return 0
    secrets=$(mktemp -d)
    trap 'rm -r "$secrets"' EXIT
    (umask 077 && printf '%s\n' "$SSH_KEY" >"$secrets/key")
    printf '%s\n' "${SSH_KNOWN_HOSTS:?set it to what ssh-keyscan prints for the server}" >"$secrets/hosts"
    unset SSH_KEY
    export BOINCPACK_SSH="ssh -i '$secrets/key' -o 'UserKnownHostsFile=$secrets/hosts' -o StrictHostKeyChecking=yes -o BatchMode=yes"
}
