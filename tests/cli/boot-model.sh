#!/bin/sh
# Plays the programs of a machine that reboots, inside a fake root, under each one's name.
# A line `N FAULT` in the file `faults` spoils the Nth boot.
set -eu
cd "$SPECTAX_ROOT"
variables=sys/firmware/efi/efivars
one_shot=$variables/LoaderEntryOneShot-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f
block=$(echo boot/grub*/grubenv)

# Prints the image and the parameters of the entry that is chosen for this boot, and clears the choice.
chosen() {
    if [ -e "$one_shot" ]; then
        entry=efi/loader/entries/$(tail -c +5 "$one_shot" | tr -d '\0')
        rm "$one_shot"
    elif [ -e "$block" ] && grep -q '^next_entry=.' "$block"; then
        id=$(sed -n 's/^next_entry=//p' "$block")
        entry=boot/loader/entries/$id.conf
        [ "$fault" = sticks ] || sed -i 's/^next_entry=.*/next_entry=/' "$block"
        [ -e "$entry" ] || {
            sed -n "/--id $id /,/^}/s/^\tlinux //p" boot/grub/custom.cfg | tr -d "'"
            return 0
        }
    else
        return 0
    fi
    echo "$(sed -n 's/^linux //p' "$entry") $(sed -n 's/^options //p' "$entry")"
}

boot() {
    number=$(($(wc -l <boots) + 1))
    fault=$(sed -n "s/^$number //p" faults)
    if [ "$fault" = refuses ]; then
        : >faults
        return 0
    fi
    line=$(chosen)
    case $fault in
    panics) line= ;;
    repeats) line=$(tail -n 1 boots) ;;
    hangs) touch down ;;
    esac
    : "${line:=$(cat default)}"
    echo "$line" >>boots
    image=${line%% *}
    echo "${image##*vmlinuz-}" >proc/sys/kernel/osrelease
    if [ -e "$block" ]; then echo "BOOT_IMAGE=$line"; else printf 'initrd=\\initrd %s\n' "${line#* }"; fi >proc/cmdline
    case $fault:$line in
    :*pti=off* | :*mitigations=off* | hangs:*pti=off*) meltdown=Vulnerable flag= ;;
    *) meltdown='Mitigation: PTI' flag=pti ;;
    esac
    echo "$meltdown" >sys/devices/system/cpu/vulnerabilities/meltdown
    printf 'processor\t: 0\nvendor_id\t: GenuineIntel\nmodel name\t: Model\nflags\t\t: fpu pcid %s\n' "$flag" >proc/cpuinfo
    rm -f run/spectax.present
    echo "boot-$number" >proc/sys/kernel/random/boot_id
}

for last; do :; done
case "${0##*/} $*" in
'systemctl start '*reboot.target) boot ;;
'systemctl show '*) echo SystemState=running ;;
*'-probe --target=abstraction '*) cat abstraction ;;
*'-probe --target=fs '*) cat file-system ;;
*'-editenv '*' set '*) echo "$3" >>"./$1" ;;
*'-editenv '*' unset '*) sed -i "/^$3=/d" "./$1" ;;
*'-editenv '*' list') cat "./$1" ;;
'bootctl --print-boot-path') echo /efi ;;
'bootctl list '*) cat menu ;;
'bootctl set-oneshot ') rm "$one_shot" ;;
'bootctl set-oneshot '*) { printf '\7\0\0\0' && printf %s "$2" | iconv -t UTF-16LE; } >"$one_shot" ;;
'ssh '*)
    [ ! -e down ] || { echo 'ssh: connect to host model: Connection refused' >&2 && exit 255; }
    cd .. && exec sh -c "$last"
    ;;
*) echo "the model has no \`${0##*/} $*\`" >&2 && exit 1 ;;
esac
