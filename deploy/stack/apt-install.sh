#!/bin/sh
# Install Debian packages without starting their services, now or at boot. Run as root.
set -eu
export DEBIAN_FRONTEND=noninteractive

# Package scripts ask this file before they start a service; status 101 refuses. An administrator's own is kept.
policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
    trap 'rm -f "$policy"' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' >"$policy"
    chmod 755 "$policy"
fi

apt-get update -qq
apt-get install -y -qq --no-install-recommends "$@"

for package in "$@"; do
    if [ -x "/etc/init.d/$package" ]; then
        update-rc.d "$package" disable
    fi
done
