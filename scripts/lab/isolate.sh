#!/bin/bash
# Usage: isolate.sh own-cgroup|no-cgroup COMMAND...
# Runs a command as the first process of new namespaces, from which the kernel's machine-wide controls are out of reach.
# The enclosure and every node start here. `own-cgroup` says that the caller has made a group for this process alone.
set -euo pipefail

# The group becomes the root of /sys/fs/cgroup. Version 2 gives controllers only to the children of a group that has no
# process itself, so this process moves to a leaf. systemd expects the leaf's name, and cgroup-home.ts looks for it.
mount_cgroups() {
  local root=/sys/fs/cgroup controllers options name
  if [ "$1" = unified ]; then
    mount -t cgroup2 cgroup2 $root
    mkdir $root/init.scope
    echo 0 >$root/init.scope/cgroup.procs
    for name in $(<$root/cgroup.controllers); do echo "+$name" >$root/cgroup.subtree_control; done
    return
  fi
  mount -t tmpfs -o mode=755 tmpfs $root
  for controllers; do
    options=$controllers name=${controllers#name=}
    [[ $controllers != name=* ]] || options=none,$controllers
    mkdir "$root/$name"
    mount -t cgroup -o "$options" cgroup "$root/$name"
    [[ $name != *,* ]] || for each in ${name//,/ }; do ln -s "$name" "$root/$each"; done
    mkdir "$root/$name/init.scope"
    echo 0 >"$root/$name/init.scope/cgroup.procs"
  done
  mount -o remount,bind,ro $root
}

mounted_hierarchies() {
  local controllers
  if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    echo unified
    return
  fi
  while IFS=: read -r _ controllers _; do
    [ ! -e "/sys/fs/cgroup/${controllers#name=}/cgroup.procs" ] || echo "$controllers"
  done </proc/self/cgroup
}

# A write to /sys can suspend the machine or unbind a device. The process that stays outside the PID namespace is in
# all the others, so the lab can open them through its own child.
replace_sys() {
  local hierarchies=
  [ "$1" != own-cgroup ] || hierarchies=$(mounted_hierarchies)
  shift
  umount --lazy /sys
  mount -t sysfs sysfs /sys
  mount -o remount,bind,ro /sys
  [ -z "$hierarchies" ] || mount_cgroups $hierarchies
  next_in guard_proc --pid --fork --kill-child -- "$@"
}

# The settings under /proc/sys/net belong to a network namespace, and all the others to the machine.
guard_proc() {
  mount -t proc -o nosuid,nodev,noexec proc /proc
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  for path in /proc/{acpi,bus,fs,irq,scsi}; do [ ! -e $path ] || mount --bind -o ro $path $path; done
  [ ! -e /proc/sysrq-trigger ] || mount --bind /dev/null /proc/sysrq-trigger
  # A process group reaches across PID namespaces, so the command gets a session of its own.
  local dropped=-sys_boot,-sys_module,-sys_time,-sys_rawio
  exec setsid setpriv --bounding-set $dropped --inh-caps $dropped "$@"
}

# Usage: next_in FUNCTION UNSHARE_FLAG... -- ARGUMENT...
# The steps above are reached only through `unshare`, so none of them can change the caller's mounts.
next_in() {
  local step=$1 flags=()
  shift
  while [ "$1" != -- ]; do flags+=("$1") && shift; done
  shift
  exec unshare "${flags[@]}" bash -euo pipefail -c "$(declare -f); $step \"\$@\"" isolate.sh "$@"
}

next_in replace_sys --mount --uts --ipc --cgroup -- "$@"
