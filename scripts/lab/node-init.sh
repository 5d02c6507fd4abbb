#!/bin/bash
# The first process of a Kubernetes node, which isolate.sh starts. When it ends, the kernel ends every server and container.
set -euo pipefail
[ $$ = 1 ]
state=$1

hostname "$2"
printf '127.0.0.1 localhost\n' >"$state/hosts"
mount --bind "$state/hosts" /etc/hosts
mount -t tmpfs tmpfs /run
for directory in lib log; do
  mkdir "$state/$directory"
  mount --bind "$state/$directory" "/var/$directory"
done

# kubelet needs its `cgroupRoot` in every hierarchy.
for leaf in /sys/fs/cgroup/{,*/}init.scope; do [ ! -d "$leaf" ] || mkdir -p "${leaf%/*}/pods"; done

# kubelet writes these machine-wide settings unless they already read as it wants, so it is shown copies.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  copy=$(mktemp -p "$state")
  echo "${setting#*=}" >"$copy"
  mount --bind "$copy" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

echo ready
# Waiting also reaps the orphans that are handed to this process.
while :; do
  sleep 86400 &
  wait $! || true
done
