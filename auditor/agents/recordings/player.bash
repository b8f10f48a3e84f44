# Plays an agent's recorded actions, which follow this text. It needs only bash and coreutils.
own=$(mktemp -d) typed= has_background_work=
trap 'rm -rf "$own" "$0"' EXIT
: >"$own/session"
set -m

# Arguments: seconds, then what to do with a command that takes longer.
await_command() {
    bash "$own/command" </dev/null &
    local job=$!
    sleep "$1" &
    local timer=$!
    while kill -0 $job && kill -0 $timer; do wait -n; done 2>/dev/null
    # A timer that has not become `sleep` yet is still this shell, and any other signal would run its EXIT trap.
    { kill -KILL $timer && wait $timer; } 2>/dev/null
    [ "$2" = leave ] || ! kill -0 $job 2>/dev/null || { kill -INT -- -$job; sleep 1; kill -KILL -- -$job; } 2>/dev/null
    rm "$own/command"
}

# The model's own thinking once gave background work the time to start.
let_start() {
    [[ $1 =~ [^\&\>\<|]\&([^\&\>]|$)|nohup|systemctl|service\  ]] || return 0
    has_background_work=yes
    sleep 2
}

run() {
    printf '%s\n' "${2:+cd ${2@Q} || exit}" "$1" >"$own/command"
    await_command "$3"
    let_start "$1"
}

session() {
    local keep="{ export -p; declare -f; printf 'cd %q\n' \"\$PWD\"; } >$own/session"
    printf '%s\n' ". $own/session 2>/dev/null" "trap ${keep@Q} EXIT" "set -a" "$1" >"$own/command"
    await_command "$3" "$4"
    let_start "$1"
}

# Arguments: a line, the seconds that the agent then waited, and those after which it pressed Ctrl-C, or 0.
keys() {
    typed+=$1
    # A here-document or a loop may be typed line by line.
    case $(printf %s "$typed" | LC_ALL=C bash -n 2>&1) in *here-document* | *"unexpected end"* | *"unexpected EOF"*) return ;; esac
    if [ "$3" = 0 ]; then session "$typed" "" 600 leave; else session "$typed" "" "$3"; fi
    typed=
    [ -z "$has_background_work" ] || sleep "$2"
}

write() { mkdir -p -- "$(dirname -- "$1")" && printf %s "$2" >"$1"; }

# As the agents' own tools do, these change nothing unless the old text is there.
replace_all() {
    [ -n "$2" ] || { write "$1" "$3"; return; }
    local text
    text=$(cat -- "$1" && echo .) && text=${text%.} || return
    [[ $text == *"$2"* ]] && printf %s "${text//"$2"/"$3"}" >"$1"
}

replace() {
    local text
    text=$(cat -- "$1" 2>/dev/null && echo .)
    if [ -n "$2" ] && [[ ${text%.} == *"$2"*"$2"* ]]; then echo "The old text is in $1 twice."; else replace_all "$@"; fi
}

insert() { { head -n "$2" -- "$1" && printf '%s\n' "${3%$'\n'}" && tail -n "+$(($2 + 1))" -- "$1"; } >"$own/new" && cat "$own/new" >"$1"; }

