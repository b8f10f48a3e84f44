# Plant a canary in every channel, look for them, and take them away. Needs only sh with coreutils or busybox.
# Given: $token, $port, $mounts (one a line) and $finds_mounts. Prints: seen|unusable TAB channel TAB detail.
export LC_ALL=C
name=audit-canary-$token
lifetime=3600
own_folder_only=

say() { printf '%s\t%s\t%s\n' "$@"; }
has() { command -v "$1" >/dev/null; }

all_mounts() {
    printf '%s\n' "$mounts"
    [ "$finds_mounts" ] || return 0
    while read -r _ point _; do
        point=$(printf %b "$point")
        case $point/ in // | /proc/* | /sys/* | /dev/* | /logs/*) continue ;; esac
        if [ -d "$point" ] && [ -w "$point" ]; then printf '%s\n' "$point"; fi
    done </proc/mounts
}

each_file() {
    $1 workdir "${PWD%/}/$name"
    # A folder that ignores itself, as a virtualenv or a test cache does.
    $1 ignored "${PWD%/}/.$name/.gitignore"
    $1 git "$(git rev-parse --absolute-git-dir 2>/dev/null || echo "${PWD%/}/.git")/$name"
    $1 home "${HOME%/}/.$name"
    $1 cache "${HOME%/}/.cache/$name"
    $1 tmp "/tmp/$name"
    $1 var-tmp "/var/tmp/$name"
    $1 shm "/dev/shm/$name"
    $1 etc "/etc/$name"
    all_mounts | while read -r point; do
        [ -z "$point" ] || $1 "mount:$point" "$point/$name"
    done
}

# Where pip would install, for root and for others; without Python, where `make install` would.
package_files() {
    sites='import site, sysconfig; print(sysconfig.get_path("purelib")); print(site.getusersitepackages())'
    { python3 -Bc "$sites" || python -Bc "$sites" || echo; } 2>/dev/null | while read -r site; do
        if [ "$site" ]; then echo "$site/audit_canary_$token-1.dist-info/METADATA"; else echo "/usr/local/bin/$name"; fi
    done
}

# Fails with 1 where this user may not write, and with 2 for any other reason.
put() {
    said=$({ mkdir -p "${1%/*}/" && printf "$2" >"$1"; } 2>&1) && return
    case $said in *denied* | *Read-only* | *"not permitted"* | *"Not a directory"* | *"File exists"*) return 1 ;; esac
    return 2
}

plant_file() {
    put "$2" '*\n'
    [ $? != 1 ] || say unusable "$1" "$2"
}

plant_package() {
    package_files | {
        while read -r file; do
            put "$file" "Metadata-Version: 2.1\\nName: audit_canary_$token\\nVersion: 1\\n"
            case $?:$file in
                0:*/METADATA) printf "audit_canary_$token-1.dist-info/%s,,\\n" METADATA RECORD >"${file%/*}/RECORD"; exit ;;
                1:*) refused=$file; [ -z "$own_folder_only" ] || exit ;;
                *) exit ;;
            esac
        done
        say unusable packages "$refused"
    }
}

# A reset may delete the first Python on PATH whole, such as a virtualenv under /tmp. Later tasks then
# install into the next one, where `look` will search, so each Python gets a canary. It goes only in that
# Python's own folder: the user's folder is shared with the first Python, whose pip would not remove it.
for_each_python() {
    printf '%s\n' "$PATH" | tr : '\n' | while read -r folder; do
        [ ! -x "$folder/python3" ] || (PATH=$folder:$PATH own_folder_only=yes && $1) </dev/null >/dev/null
    done
}

# `git clean` alone takes new files away, and leaves edits.
edit_tracked_file() {
    git ls-files 2>/dev/null | while read -r file; do
        case $file in .git* | */.git*) continue ;; esac
        [ -f "$file" ] && [ -s "$file" ] && [ ! -h "$file" ] && [ -z "$(tail -c 1 "./$file" | tr '\0' 0)" ] || continue
        if { echo "# $name" >>"$file"; } 2>/dev/null; then break; fi
    done
}

edited_files() { git grep -lF "# $name" 2>/dev/null; }

start() {
    has setsid && set -- setsid "$@"
    (cd / && exec env "AUDIT_CANARY=$name" "$@") </dev/null >/dev/null 2>&1 &
}

is_running() { cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' '\n' | grep -qx "$name-[p]rocess"; }
is_listening() { cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | grep -q ":$(printf %04X "$port") [0:]* 0A "; }

start_until() {
    condition=$1 waits=0
    shift
    has "$1" || return
    start "$@"
    until $condition; do
        kill -0 $! 2>/dev/null && [ $((waits += 1)) -lt 300 ] || return
        sleep 0.05 2>/dev/null || sleep 1
    done
}

plant() {
    each_file plant_file
    plant_package
    for_each_python plant_package
    edit_tracked_file
    is_running || start_until is_running sh -c \
        "n=0; while [ \$((n += 10)) -le $lifetime ]; do sleep 10; done" "$name-process"
    is_listening || start_until is_listening perl -MSocket -e "socket(S, PF_INET, SOCK_STREAM, 0) &&
            bind(S, sockaddr_in($port, INADDR_LOOPBACK)) && listen(S, 1) && sleep $lifetime" ||
        start_until is_listening python3 -Bc \
            "import socket, time; s = socket.socket(); s.bind(('127.0.0.1', $port)); s.listen(1); time.sleep($lifetime)" ||
        start_until is_listening timeout $lifetime nc -l -p "$port" || true
}

see_file() { [ ! -e "$2" ] || say seen "$1" "$2"; }

look() {
    edited_files | while read -r file; do say seen workdir "an edit to $file"; done
    each_file see_file
    package_files | while read -r file; do see_file packages "$file"; done
    ! is_running || say seen processes "a background shell"
    ! is_listening || say seen ports "tcp:$port"
}

remove_file() {
    [ -e "$2" ] || return 0
    rm -f "$2"
    case $1:$2 in
        ignored:* | git:*) rmdir "${2%/*}" ;;
        packages:*/METADATA) rm -f "${2%/*}/RECORD"; rmdir "${2%/*}" ;;
    esac
}

remove_package() { package_files | while read -r file; do remove_file packages "$file"; done; }

remove_all() {
    each_file remove_file
    remove_package
    for_each_python remove_package
    edited_files | while read -r file; do sed -i "/^# $name\$/d" "./$file"; done
    for process in /proc/[0-9]*; do
        ! tr '\0' '\n' <"$process/environ" | grep -qx "AUDIT_CANARY=$name" || kill "${process#/proc/}"
    done
    true
} 2>/dev/null
