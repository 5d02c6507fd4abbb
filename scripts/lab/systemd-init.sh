#!/bin/bash
# The first process of a node that boots systemd. isolate.sh starts it, without CAP_SYS_BOOT and with a masked
# /proc/sysrq-trigger. The node's root is in memory, and shares only /usr with the enclosure.
set -euo pipefail
[ $$ = 1 ]
state=$1 project=$2 node=$3
root=$state/root

mkdir -p "$root"
mount -t tmpfs -o mode=755 tmpfs "$root"
cd "$root"
mkdir -p dev etc proc run sys tmp usr var opt/{node,neardns}
find / -maxdepth 1 -type l -lname 'usr/*' -exec cp --no-dereference {} . \;
mount --bind -o ro /usr usr
mount --bind "$state/etc" etc
mount --bind -o ro "$node" opt/node
mount --bind -o ro "$project" opt/neardns
mount -t tmpfs -o mode=755 tmpfs usr/local
mkdir usr/local/bin
ln -s /opt/node/bin/node /opt/neardns/dist/bin/neardns.cjs usr/local/bin/
mv usr/local/bin/neardns{.cjs,}

# The guards of isolate.sh come along with /proc and /sys. systemd would also change the lab's network settings.
mount --rbind /proc proc
mount -o remount,bind,ro proc/sys/net
mount --rbind /sys sys
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/{null,zero,full,random,urandom,tty} dev/
mkdir dev/pts
mount -t devpts -o newinstance devpts dev/pts
ln -s pts/ptmx dev/ptmx

mkdir .old
pivot_root . .old
umount --lazy /.old
mount --make-rshared /
echo ready
exec setpriv --bounding-set -syslog,-audit_control,-audit_read env -i container=lab /lib/systemd/systemd
