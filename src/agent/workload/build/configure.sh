#!/bin/sh
# Probes the C library the way autoconf does: a compiler run and a few small tools for each answer.
set -eu
CC=${CC:-cc}
: >config.h

# probe NAME FLAG: compiles the standard input, and records in config.h whether that worked.
probe() {
    cat >conftest.c
    macro=$(echo "HAVE_$1" | tr '[:lower:]' '[:upper:]' | sed 's/[^A-Z0-9]/_/g')
    if $CC "$2" -o conftest.out conftest.c 2>>config.log; then
        echo "#define $macro 1" >>config.h
    fi
    echo "checking for $1... $(grep -c "$macro " config.h)"
    rm -f conftest.c conftest.out
}

echo '#include <stdio.h>
int main(void) { return 0; }' | probe compiler -O0
if ! grep -q HAVE_COMPILER config.h; then
    cat config.log
    echo "$CC cannot build a C program; apt install gcc libc6-dev, or gcc with dnf, zypper or pacman"
    exit 1
fi

for header in @HEADERS@; do
    echo "#include <$header>" | probe "$header" -c
done

for function in @FUNCTIONS@; do
    echo "char $function(void); int main(void) { return $function(); }" |
        probe "$function" -fno-builtin
done

sed "s|@CC@|$CC|" Makefile.in >Makefile
