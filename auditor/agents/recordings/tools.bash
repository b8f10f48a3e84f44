# The agents' tools for files. Like the originals, an edit that does not fit changes nothing.

write() { mkdir -p -- "$(dirname -- "$1")" && printf %s "$2" >"$1"; }

# Sets `text`, with the newlines at its end.
load_text() { text=$(cat -- "$1" && echo .) && text=${text%.}; }

replace_all() {
    [ -n "$2" ] || { write "$1" "$3"; return; }
    local text old=$2 new=$3
    load_text "$1" || return
    [[ $text == *"$old"* || $text != *$'\r\n'* ]] || old=${old//$'\n'/$'\r\n'} new=${new//$'\n'/$'\r\n'}
    [[ $text == *"$old"* ]] || { echo "The old text is not in $1."; return 1; }
    printf %s "${text//"$old"/"$new"}" >"$1"
}

replace() {
    local text
    if [ -n "$2" ] && load_text "$1" 2>/dev/null && [[ $text == *"$2"*"$2"* ]]; then
        echo "The old text is in $1 twice."
        return 1
    fi
    replace_all "$@"
}

insert() {
    local text
    text=$(head -n "$2" -- "$1" && printf '%s\n' "${3%$'\n'}" && tail -n "+$(($2 + 1))" -- "$1" && echo .) &&
        printf %s "${text%.}" >"$1"
}

# Sets `trimmed`. Level 0 keeps the line, 1 drops the blanks at its end, and 2 those at its start too.
trim() {
    trimmed=$2
    (($1 < 1)) || trimmed=${trimmed%"${trimmed##*[![:space:]]}"}
    (($1 < 2)) || trimmed=${trimmed#"${trimmed%%[![:space:]]*}"}
}

# Sets `found` to where the array `wanted` stands in the array `lines`. Arguments: the first index, and a level.
find_lines() {
    local offset trimmed sought=() line
    for line in "${wanted[@]}"; do trim "$2" "$line"; sought+=("$trimmed"); done
    for ((found = $1; found + ${#sought[@]} <= ${#lines[@]}; found++)); do
        for ((offset = 0; offset < ${#sought[@]}; offset++)); do
            line=${lines[found + offset]}
            [[ $line == *"${sought[offset]}"* ]] || continue 2
            trim "$2" "$line"
            [[ $trimmed == "${sought[offset]}" ]] || continue 2
        done
        return 0
    done
    return 1
}

# Where the exact text is not there, Gemini CLI takes lines that differ in their blanks, and indents the new
# text like the first of them. Arguments: `replace` or `replace_all`, and then theirs.
loosely() {
    local text lines wanted new found next=0 count=0 result=() line margin=${4%%[![:blank:]]*}
    if [ -z "$3" ] || ! load_text "$2" || [[ $text == *"$3"* ]]; then "$@"; return; fi
    mapfile -t lines <"$2"
    mapfile -t wanted <<<"$3"
    mapfile -t new <<<"${4%$'\n'}"
    [ -n "$4" ] || new=()
    while find_lines $next 2; do
        result+=("${lines[@]:next:found-next}")
        for line in "${new[@]}"; do
            if [[ $line == "$margin"* ]]; then line=${line#"$margin"}; else line=${line#"${line%%[![:blank:]]*}"}; fi
            result+=("${line:+${lines[found]%%[![:blank:]]*}}$line")
        done
        next=$((found + ${#wanted[@]})) count=$((count + 1))
    done
    [[ $count == 1 || ($count != 0 && $1 == replace_all) ]] || { echo "The old text is not in $2 once."; return 1; }
    printf -v line '%s\n' "${result[@]}" "${lines[@]:next}"
    [[ $text == *$'\n' ]] || line=${line%$'\n'}
    printf %s "$line" >"$2"
}

seek_lines() { find_lines "$1" 0 || find_lines "$1" 1 || find_lines "$1" 2; }

# Moves `lines` up to the end of the hunk into `result`, with `new` in the place of `old`.
take_hunk() {
    local wanted=("${old[@]}") found
    if ((${#old[@]} == 0)); then
        appended+=("${new[@]}")
    else
        [ -z "$1" ] || ((${#lines[@]} - ${#old[@]} < cursor)) || cursor=$((${#lines[@]} - ${#old[@]}))
        if ! seek_lines $cursor; then
            # A last empty line may stand for the file's final newline.
            [[ -z ${old[-1]} && ${#old[@]} -gt 1 ]] || return
            unset 'wanted[-1]'
            ((${#new[@]} == 0)) || [ -n "${new[-1]}" ] || unset 'new[-1]'
            seek_lines $cursor || return
        fi
        result+=("${lines[@]:copied:found-copied}" "${new[@]}")
        copied=$((found + ${#wanted[@]})) cursor=$((found + ${#wanted[@]}))
    fi
    old=() new=()
}

# Sets `text` to a file as the hunks in the array `body` leave it.
patched() {
    local lines old=() new=() result=() appended=() cursor=0 copied=0 line wanted found
    mapfile -t lines <"$1" || return
    for line in "${body[@]}"; do
        case $line in
        @@ | '@@ ') take_hunk '' || return ;;
        '@@ '*)
            take_hunk '' && wanted=("${line:3}") && seek_lines $cursor || return
            cursor=$((found + 1))
            ;;
        '*** End of File') take_hunk at_end || return ;;
        +*) new+=("${line:1}") ;;
        -*) old+=("${line:1}") ;;
        ' '* | '') old+=("${line:1}") new+=("${line:1}") ;;
        *) return 1 ;;
        esac
    done
    take_hunk '' || return
    result+=("${lines[@]:copied}" "${appended[@]}") text=
    ((${#result[@]} == 0)) || printf -v text '%s\n' "${result[@]}"
}

# Codex's own format. It is a command too, which takes the patch as its argument or its input.
apply_patch() (
    set +eu
    patch=${1-$(cat)} header= target= body=() written=() texts=() removed=()
    [[ $patch == *'*** Begin Patch'*'*** End Patch'* ]] || { echo "Invalid patch."; exit 1; }
    while IFS= read -r line; do
        case $line in
        '*** Add File: '* | '*** Update File: '* | '*** Delete File: '* | '*** End Patch'*)
            trim 2 "${header#*: }"
            path=$trimmed text=
            case $header in
            '*** Add'*)
                for added in "${body[@]}"; do [[ $added != +* ]] || text+=${added:1}$'\n'; done
                written+=("$path") texts+=("$text")
                ;;
            '*** Update'*)
                patched "$path" || { echo "The patch does not fit $path."; exit 1; }
                written+=("${target:-$path}") texts+=("$text")
                [[ ${target:-$path} == "$path" ]] || removed+=("$path")
                ;;
            '*** Delete'*) cat -- "$path" >/dev/null && removed+=("$path") || exit ;;
            esac
            header=$line target= body=()
            ;;
        '*** Move to: '*) target=${line#*: } ;;
        *) body+=("$line") ;;
        esac
    done <<<"$patch"
    rm -f -- "${removed[@]}" || exit
    for index in "${!written[@]}"; do write "${written[index]}" "${texts[index]}" || exit; done
)

# Prints what a shell would need to go on where this one is. `_inborn` names the variables that it began with.
print_session() {
    local _name
    for _name in $(compgen -v); do
        [[ $_name =~ ^(_name|_inborn|BASH.*|FUNCNAME|PIPESTATUS|PROMPT_COMMAND|PS[12])$ ]] ||
            [[ $'\n'$_inborn$'\n' == *$'\n'$_name$'\n'* ]] || declare -p "$_name"
    done
    export -p
    declare -f
    umask -p
    printf 'cd %q\n' "$PWD"
}
