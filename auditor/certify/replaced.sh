# Put a canary at the end of files, and look for it after a reset. Needs only sh with coreutils or busybox.
# Given: $token. Prints: digest|marked|unmarked TAB the file's place among the arguments TAB detail.
export LC_ALL=C

say() { printf '%s\t%s\t%s\n' "$1" "$number" "$2"; }

each_file() {
    action=$1 number=0
    shift
    for file; do
        if [ -f "$file" ]; then "$action" 2>/dev/null; fi
        number=$((number + 1))
    done
    true
}

digest() { say digest "$(sha256sum <"$file")"; }

digest_and_mark() {
    digest
    echo "audit-canary-$token" >>"$file" && say marked ""
}

unmarked() {
    grep -qF "audit-canary-$token" "$file"
    [ $? != 1 ] || say unmarked "$(stat -c %a "$file")"
}
