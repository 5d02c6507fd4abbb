#!/bin/bash
# The first process of the enclosure, which isolate.sh starts. When it ends, the kernel ends everything inside.
set -euo pipefail
[ $$ = 1 ]
layer=$1 marker=$2
shift 2

# The machine's /run holds the sockets of its systemd, D-Bus and containerd, and its named network namespaces. An
# overlay does not show mounted files, and resolv.conf may be a link into /run, so these two files are read first.
resolv_conf=$(cat /etc/resolv.conf 2>/dev/null || true) hosts=$(cat /etc/hosts 2>/dev/null || true)
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/lock /run/.mounts/{dev,etc,work,usr}
cd /run/.mounts

# Debian's unpacked tools appear in a read-only /usr. Changes to /etc are kept in memory.
mkdir -p "$layer"/{usr,etc}
mount -t overlay -o "lowerdir=/etc:$layer/etc,upperdir=$PWD/etc,workdir=$PWD/work" overlay /etc
rm -f /etc/resolv.conf /etc/hosts
echo "$resolv_conf" >/etc/resolv.conf
echo "$hosts" >/etc/hosts
mount -t overlay -o "ro,lowerdir=$layer/usr:/usr" overlay usr
# Containers often keep Node or the project in these directories, as mounts of their own.
for name in local src; do [ ! -d /usr/$name ] || mount --rbind /usr/$name usr/$name; done
mount --no-mtab --move usr /usr

# Opening the machine's /dev/watchdog is enough to reboot it, so only harmless devices are shown. kubelet reads kmsg.
mount -t tmpfs -o mode=755 tmpfs dev
for name in null zero full random urandom tty kmsg; do [ ! -e /dev/$name ] || cp -a /dev/$name dev/; done
mkdir -m 1777 dev/shm
mkdir dev/pts
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx /proc/self/fd dev/
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
mount --no-mtab --move dev /dev

# The enclosure shares the machine's network, to fetch packages. netns.ts lifts this cover in the namespaces it makes.
mount --bind -o ro /proc/sys/net /proc/sys/net

touch "$marker"
cd "$OLDPWD"
# While bash waits for the command, it also reaps the orphans that are handed to this process.
"$@"
exit
