#!/bin/sh
# Usage: licences.sh DIR
# Copies into DIR the licences of all that is linked into the binary, for the
# GOOS and GOARCH of the environment. It fails if a module has none.
set -eu
out=$1
mkdir -p "$out"

copy() { # NAME FROM
	mkdir -p "$out/$1"
	find "$2" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' -o -iname 'patents*' \) \
		! -name '*.go' -exec install -m 644 {} "$out/$1/" \;
}

require() { # NAME
	[ -n "$(find "$out/$1" -maxdepth 1 -type f)" ] || { echo "licences: $1 has no licence file" >&2; exit 1; }
}

# Some distributions keep Go's licence apart from GOROOT. golang.org/x has the same one.
copy go "$(go list -m -f '{{.Dir}}' golang.org/x/sync)"
copy go "$(go env GOROOT)"
require go

# The bundled librdkafka has these linked in, and does not carry their licences.
cp -R packaging/bundled/. "$out/"
# OpenSSL 3 is under Apache-2.0, as sluice is.
mkdir -p "$out/openssl"
{
	printf 'Copyright The OpenSSL Project Authors.\n\n'
	sed '/END OF TERMS AND CONDITIONS/q' LICENSE
} >"$out/openssl/LICENSE"

linked=$(go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}} {{.Dir}}
{{$.ImportPath}} - {{$.Dir}}{{end}}{{end}}' .)
printf '%s\n' "$linked" | sort -u | while read -r name version dir; do
	# A package may carry a licence of its own, as the bundled librdkafka does.
	copy "$name" "$dir"
	if [ "$version" != - ]; then
		require "$name"
		echo "$name $version"
	fi
done >"$out/modules.txt"
find "$out" -depth -type d -empty -delete
