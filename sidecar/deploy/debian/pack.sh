#!/bin/bash
# pack.sh sidecar|plugin VERSION STAGE OUTPUT [POSTGRES_MAJOR]: makes a Debian package of what is installed in STAGE.
set -euo pipefail
umask 022

part=$1 version=$2 stage=$3 output=$4 major=${5:-}
here=$(cd "$(dirname "$0")" && pwd)
binary=$(find "$stage" -type f \( -path '*/bin/cdcproto' -o -name cdcproto.so \))

# dpkg-shlibdeps runs only in a source package, and an empty one will do.
library_dependencies() (
    folder=$(mktemp -d)
    trap 'rm -r "$folder"' EXIT
    cd "$folder"
    mkdir debian
    touch debian/control
    dpkg-shlibdeps -O --warnings=0 "$binary" | sed 's/^shlibs:Depends=//'
)

strip --strip-unneeded "$binary"
libraries=$(library_dependencies)
mkdir "$stage/DEBIAN"
sed -e "s#@VERSION@#$version#; s#@MAJOR@#$major#; s#@ARCHITECTURE@#$(dpkg --print-architecture)#" \
    -e "s#@MAINTAINER@#${DEBFULLNAME:-Local build} <${DEBEMAIL:-root@localhost}>#" \
    -e "s#@SIZE@#$(du -sk "$stage" | cut -f1)#; s#@LIBRARIES@#$libraries#" \
    "$here/$part.control" >"$stage/DEBIAN/control"

package=$(sed -n 's/^Package: //p' "$stage/DEBIAN/control")
install -D -m 644 "$here/../../../LICENSE" "$stage/usr/share/doc/$package/copyright"
if [ "$part" = sidecar ]; then
    gzip -9n "$stage"/usr/share/man/man1/*.1
    install "$here/postinst.sh" "$stage/DEBIAN/postinst"
    install "$here/prerm.sh" "$stage/DEBIAN/prerm"
fi

chmod -R u+rwX,go=rX "$stage"
mkdir -p "$output"
dpkg-deb --root-owner-group --build "$stage" "$output"
