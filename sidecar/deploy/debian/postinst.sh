#!/bin/sh
set -e

if [ "$1" = configure ]; then
    getent passwd cdcproto >/dev/null ||
        useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin cdcproto
    # The files there hold passwords.
    [ -d /etc/cdcproto ] || install -d -m 750 -g cdcproto /etc/cdcproto
    if [ -d /run/systemd/system ]; then
        systemctl daemon-reload
        systemctl try-restart 'cdcproto@*.service'
    fi
fi
