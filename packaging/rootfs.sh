#!/bin/sh
# Usage: rootfs.sh DIR BINARY
# Lays out in DIR all the files of the image: the binary, the libraries that it
# links, and CA and time-zone data. It needs Debian.
set -eu
root=$1 binary=$2
umask 022

# ldd prints "name => path (address)", or "path (address)" for the loader.
links=$(ldd "$binary")
case $links in *'not found'*) printf 'rootfs: a library is missing:\n%s\n' "$links" >&2 && exit 1 ;; esac
libraries=$(printf '%s\n' "$links" | grep -o '/[^ ]* (0x' | cut -d' ' -f1 | sort -u)

install -D -m 755 "$binary" "$root/usr/bin/sluice"
for file in $libraries; do
	install -D -m 755 "$file" "$root$file"
done
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
install -D -m 644 /etc/os-release "$root/etc/os-release"
install -d "$root/usr/share" "$root/proc" "$root/dev" "$root/var/lib/dpkg/status.d"
install -d -m 1777 "$root/tmp"
cp -a /usr/share/zoneinfo "$root/usr/share/"
rm -rf "$root/usr/share/zoneinfo/right" "$root/usr/share/zoneinfo/posix" "$root/usr/share/zoneinfo/localtime"
echo 'sluice:x:65532:65532::/nonexistent:/nonexistent' >"$root/etc/passwd"
echo 'sluice:x:65532:' >"$root/etc/group"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"

# Scanners read status.d to learn which packages' files are in an image. dpkg
# knows a file under /lib or under /usr/lib, which are one folder.
owners=$(for file in $libraries; do
	dpkg-query -S "$file" "/usr$file" "${file#/usr}" 2>/dev/null | grep -v '^diversion' | cut -d: -f1
done | sort -u)
for package in ca-certificates tzdata $owners; do
	dpkg-query -s "$package" >"$root/var/lib/dpkg/status.d/$package"
	install -D -m 644 "/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package/copyright"
done
cp -a /usr/share/common-licenses "$root/usr/share/"
