#!/bin/bash
# Copies what the image needs of the build stage's Debian into two trees: LAYERS/node and LAYERS/tools.
# Libraries are found by asking the loader, so nothing here names an architecture.
set -euo pipefail
layers=$1

NETWORK_TOOLS=(ip nft conntrack {iptables,ip6tables}{,-nft,-legacy})

# Copies files into the present layer, unless an earlier one has them. A link to a file becomes that file.
add_files() {
  local file path
  for file; do
    path=$(realpath "${file%/*}")/${file##*/}
    [[ -e $layers/node$path || -e $layer$path ]] || cp --parents --dereference --preserve=mode,timestamps "$path" "$layer"
  done
}

add_with_libraries() {
  local libraries
  libraries=$(ldd "$@" | grep -oP '/\S+(?= \(0x)' | sort -u)
  add_files "$@" $libraries
}

# Several names may lead to one program, as with iptables, so each name stays a link.
add_program() {
  local name=$1 directory=$2 program
  program=$(realpath "$(type -P "$name")")
  add_with_libraries "$program"
  mkdir -p "$layer$directory"
  [[ $program == "$directory/$name" ]] || ln -s "$program" "$layer$directory/$name"
}

# Scanners learn an image's packages from status.d, and each package's licence must travel with its files.
add_package_records() {
  local files package
  mapfile -t files < <(find "$layer" -type f -printf '/%P\n')
  mkdir -p "$layer/var/lib/dpkg/status.d"
  # dpkg fails for the files that no package owns, such as Node.
  for package in $({ dpkg-query --search "${files[@]}" 2>/dev/null || true; } | grep -oP '^[a-z0-9.+-]+(?=:)' | sort -u); do
    dpkg-query --status "$package" >"$layer/var/lib/dpkg/status.d/$package"
    install -D -m 644 "/usr/share/doc/$package/copyright" "$layer/usr/share/doc/$package/copyright"
  done
}

layer=$layers/node
mkdir -p "$layer"/{etc,run,usr/bin,usr/sbin,var/lib/neardns}
mkdir -m 1777 "$layer/tmp"
find / -maxdepth 1 -type l -lname 'usr/*' -exec cp --no-dereference {} "$layer" \;
add_program node /usr/local/bin
add_files /etc/{os-release,debian_version,nsswitch.conf} $(find "$(dirname "$(type -P node)")/.." -maxdepth 1 -name LICENSE)
printf '%s\n' root:x:0:0::/:/usr/sbin/nologin nonroot:x:65532:65532::/:/usr/sbin/nologin >"$layer/etc/passwd"
printf '%s\n' root:x:0: nonroot:x:65532: >"$layer/etc/group"
add_package_records

layer=$layers/tools
mkdir -p "$layer"
for name in "${NETWORK_TOOLS[@]}"; do add_program "$name" /usr/sbin; done
# The executable starts through env.
add_program env /usr/bin
# iptables loads an extension for each match and target that it lists, whoever wrote the rule.
add_with_libraries /usr/lib/*/xtables/lib{xt,ipt,ip6t}_*.so
add_files /etc/{protocols,services} $(find /usr/share/iproute2 -type f)
add_package_records
