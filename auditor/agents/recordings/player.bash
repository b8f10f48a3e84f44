# Plays an agent's recorded actions, which follow this text. It needs only bash and coreutils.
# With a path as its argument, it writes there three fields for each action, each ended by a zero byte:
# the action's name, its exit status, and its output.
own=$(mktemp -d /tmp/.audit-replay.XXXXXX) transcript=${1:-/dev/null} part=${AUDIT_REPLAY_PART-}
unset AUDIT_REPLAY_PART
has_background_work= terminal= is_busy= handed_on=/tmp/.audit-replay.session
declare -f >"$own/tools"
# The agent's shells get only these, lest the other tools hide programs of the same names.
{ declare -f print_session; echo "apply_patch() (. $own/tools; apply_patch \"\$@\")"; } >"$own/lent"
trap 'close_terminal; rm -rf "$own" "$0"' EXIT
if [ -n "$part" ] && [ -f $handed_on ]; then mv $handed_on "$own/session"; else : >"$own/session"; fi
set -m

# Arguments: a name, and an action. The status is empty where the action has not ended.
play() {
    local name=$1 status= output=$own/output
    shift
    # A new file, so that what an earlier command left running does not write into it.
    rm -f "$output"
    "$@" >>"$output" 2>&1
    printf '%s\0%s\0' "$name" "$status" >>"$transcript"
    head -c "$MOST_BYTES" "$output" | tr -d '\0' | tee -a "$transcript"
    printf '\0' >>"$transcript"
}

edit() { "$@"; status=$?; }

# Of a folder or a picture, a tool shows something else than its bytes.
show() {
    if [ ! -e "$1" ]; then
        cat -- "$1"
        status=1
    elif [[ $2 == text && -f $1 ]] && (($(head -c 4096 -- "$1" | tr -cd '\0' | wc -c) == 0)); then
        edit cat -- "$1"
    fi
}

print_absent() {
    local pattern
    for pattern; do compgen -G "${pattern%/}" >/dev/null || printf '%s\n' "$pattern"; done
}

# A service may make files as time passes, and the agent came later than we do, since it had to be installed.
print_services() {
    local ours=" $BASHPID " pid=$$ folder words
    local idle='^([^ ]*/)?((docker-)?init|tini|catatonit|cat|(ba)?sh)( -- .*| -[a-z]+)?$|^((/bin/)?(ba)?sh -c )?(exec )?([^ ]*/)?(sleep (infinity|[0-9]{5,})|tail -f /dev/null)$'
    while ((pid > 0)) && [ -r /proc/$pid/stat ]; do
        ours+="$pid " words=$(<"/proc/$pid/stat")
        read -r _ pid _ <<<"${words##*) }"
    done
    for folder in /proc/[0-9]*; do
        [[ $ours != *" ${folder#/proc/} "* ]] && mapfile -d '' words 2>/dev/null <"$folder/cmdline" || continue
        [[ -z ${words[*]} || ${words[*]} =~ $idle ]] || printf '%s\n' "${words[*]}"
    done
}

# Arguments: bash's options, the seconds, and `leave` if a command that takes longer is to run on.
await_command() {
    bash "$1" "eval \"\$(<$own/command)\"" </dev/null 8>&- &
    local job=$!
    sleep "$2" &
    local timer=$!
    while kill -0 $job && kill -0 $timer; do wait -n; done 2>/dev/null
    # A timer that has not become `sleep` yet is still this shell, and any other signal would run its EXIT trap.
    { kill -KILL $timer && wait $timer; } 2>/dev/null
    if ! kill -0 $job 2>/dev/null; then
        wait $job
        status=$?
    elif [ "$3" != leave ]; then
        { kill -INT -- -$job; sleep 1; kill -KILL -- -$job; } 2>/dev/null
        status=124
    fi
}

# The model's own thinking once gave background work the time to start.
let_start() {
    [[ $1 =~ [^\&\>\<|]\&([^\&\>]|$)|nohup|systemctl|service\  ]] || return 0
    has_background_work=yes
    sleep "$2"
}

# Arguments: the command, its folder, what its shell is like, the seconds, and maybe `leave`.
run() {
    local options=-c before= keep=
    case $3 in
    login) options=-lc ;;
    keeps_folder) keep="printf 'cd %q\n' \"\$PWD\"" ;;
    keeps_all) keep=print_session ;;
    esac
    [[ $1 != *apply_patch* && $3 != keeps_all ]] || before+=". $own/lent;"
    if [ -n "$keep" ]; then
        keep="$keep >$own/session"
        before=". $own/session 2>/dev/null; $before trap ${keep@Q} EXIT;"
        [ "$3" != keeps_all ] || before="_inborn=\$(compgen -v); $before"
    fi
    printf '%s\n' "$before${2:+cd ${2@Q} || exit}" "$1" >"$own/command"
    await_command $options "$4" "$5"
    let_start "$1" 2
}

# One shell reads all the keys from a pipe, so a command that asks a question gets the keys that follow it.
open_terminal() {
    [ -z "$terminal" ] || ! kill -0 $terminal 2>/dev/null || return 0
    rm -f "$own/keys" "$own/idle"
    mkfifo "$own/keys"
    exec 8<>"$own/keys"
    TERM=${TERM:-xterm-256color} bash --login --noediting -i +m <"$own/keys" >>"$own/screen" 2>&1 8>&- &
    terminal=$!
    # It says that it is idle only when it has read all that was typed.
    local tell="read -t 0 || echo \$last_status 2>/dev/null >$own/idle"
    local prompt="last_status=\$? PS1=; $tell" more="\$(last_status=0; $tell)"
    echo "unset HISTFILE; _inborn=\$(compgen -v); . $own/session 2>/dev/null; PS2=${more@Q} PROMPT_COMMAND=${prompt@Q}" >&8
    await_prompt 60
    : >"$own/screen"
}

# A shell that is still there when the player ends would count as the agent's leftover.
close_terminal() {
    [[ -n $terminal && -z $is_busy ]] || return 0
    exec 8>&-
    for _ in {1..50}; do kill -0 $terminal 2>/dev/null && sleep 0.02 || return 0; done
}

await_prompt() {
    local deadline=$((SECONDS + $1)) pause=0.01
    is_busy=
    until [ -s "$own/idle" ]; do
        kill -0 $terminal 2>/dev/null || return 0
        ((SECONDS <= deadline)) || { is_busy=yes; return; }
        sleep $pause
        pause=0.05
    done
    status=$(<"$own/idle")
}

take_screen() {
    cat "$own/screen"
    : >"$own/screen"
}

# Arguments: the keys, the whole seconds for which to wait for the prompt, and those that the agent waited.
keys() {
    open_terminal
    if [ -n "$1" ]; then
        printf %s "$1" >"$own/typed"
        rm -f "$own/idle"
        cat "$own/typed" >&8 # in one write, or the shell could be idle between two lines
    fi
    await_prompt "$2"
    let_start "$1" 1
    [[ -z $has_background_work || -n $is_busy ]] || sleep "$3"
    take_screen
}

# As on a terminal, Ctrl-C also throws away what was typed ahead.
interrupt() {
    open_terminal
    while read -t 0 -u 8; do read -r -t 0.1 -u 8; done
    rm -f "$own/idle"
    # Without a terminal, jobs in the background are in the shell's group too. They do not read its keys.
    local folder
    for folder in /proc/[0-9]*; do
        [[ ! $folder/fd/0 -ef $own/keys ]] || kill -INT "${folder#/proc/}" 2>/dev/null
    done
    await_prompt 2
    [ -z "$is_busy" ] || { kill -INT -- -$terminal; await_prompt 2; }
    take_screen
}

# The agent saw the prompt again at this point, and a slower machine needs longer to get there.
settle() {
    [ -n "$terminal" ] || { status=0; return; }
    await_prompt "$1"
    if [ -n "$is_busy" ] && [ "$2" != leave ]; then interrupt; status=124; else take_screen; fi
}

is_played() { [[ -z $part || $part == "$1" ]]; }

# Harbor starts the player anew for each step of a task, while the agent kept its shell.
hand_on() {
    [ -n "$part" ] || return 0
    [[ -z $terminal || -n $is_busy ]] || keys ". $own/lent; print_session >$own/session"$'\n' 10 0
    cp "$own/session" $handed_on
}
