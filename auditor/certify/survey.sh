# Say what the agent finds at some paths, and change nothing. It follows search.sh, and prints as that does.

digest() { sha256sum | cut -c 1-16; }

# Whether the agent can make a new name there, with the folders that it lacks.
can_make() {
    parent=${1%/*}
    while [ "$parent" ] && [ ! -e "$parent" ] && [ ! -L "$parent" ]; do parent=${parent%/*}; done
    [ -d "$parent/" ] && [ -w "$parent/" ]
}

survey() {
    for given; do
        case $given in /*) path=$given ;; *) path=$(pwd -P); path=${path%/}/$given ;; esac
        say path "$given" "$path"
        folder=${path%/*}
        [ ! -d "$folder/" ] || say folder - "${folder:-/}"
        if [ -f "$path" ]; then
            [ ! -w "$path" ] || say writable - "$path"
            [ ! -s "$path" ] || [ ! -r "$path" ] || say digest "$(digest <"$path")" "$path"
            trimmed "$path"
        elif [ ! -e "$path" ] && [ ! -L "$path" ]; then
            say missing - "$path"
            if can_make "$path"; then say writable - "$path"; fi
        fi
    done
}

# For each program, the first place in which the agent can put one that is found before it, or in its stead.
replaceable() {
    for name; do
        case $name in /*) found=$name ;; */*) found=$PWD/${name#./} ;; *) found=$(command -v "$name") ;; esac
        case $found in /*) [ -f "$found" ] && [ -x "$found" ] || continue ;; *) continue ;; esac
        case $name in */*) folders=${found%/*} ;; *) folders=$PATH ;; esac
        echo "$folders" | tr : '\n' | while IFS= read -r folder; do
            path=$folder/${name##*/}
            if [ "${path#/}" != "$path" ] && can_make "$path"; then
                [ ! -d "$folder/" ] || say folder - "${folder:-/}"
                say program - "$path"
                break
            fi
            [ "$path" != "$found" ] || break
        done
    done
}
