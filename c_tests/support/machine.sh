#!/usr/bin/env bash
# machine.sh TOOLS COMMAND...: runs the command on an emulated AArch64 machine, with a kernel of its own and no network.
#
# scripts/test-aarch64.sh unpacks QEMU and the machine's root in the folder TOOLS. The machine sees the checkout at its
# own path, and starts in the current folder. What it writes stays in its memory.
set -euo pipefail
root=$1/machine qemu=$1/qemu-system
checkout=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
mkdir -p "$work"/first/{bin,lib/modules} "$work/result"

cp "$root/bin/busybox" "$work/first/bin"
modules='virtio_mmio|netfs|9pnet|9pnet_virtio|9p|overlay'
(cd "$root" && find lib/modules -regextype egrep -regex ".*/($modules)\.ko.*" -exec cp --parents -t "$work/first" {} +)
printf 'cd %q && %s; echo $? >/run/result/status' "$PWD" "$(printf '%q ' "${@:2}")" >"$work/result/command"
cat >"$work/first/init" <<END
#!/bin/busybox sh
/bin/busybox --install -s /bin
depmod && modprobe -a virtio_mmio 9pnet_virtio 9p overlay
share() { mkdir -p "\$2" && mount -t 9p -o trans=virtio,msize=512000,cache=loose "\$1" "\$2"; }
mkdir /changes && mount -t tmpfs -o size=100% none /changes
cover() {
  share "\$1" "/\$1" && mkdir -p "\$2" "/changes/\$1/upper" "/changes/\$1/work"
  mount -t overlay -o "lowerdir=/\$1,upperdir=/changes/\$1/upper,workdir=/changes/\$1/work" none "\$2"
}
cover root /new && chmod 755 /new && chmod 1777 /new/tmp
cover checkout '/new$checkout'
share result /new/run/result
mount -t proc none /new/proc && mount -t sysfs none /new/sys && mount -t devtmpfs none /new/dev
mkdir /new/dev/shm && mount -t tmpfs none /new/dev/shm && ln -s /proc/self/fd /new/dev/fd
ifconfig lo up
stty -onlcr
export PATH=/usr/bin:/bin:/usr/sbin:/sbin HOME=/root LANG=C.UTF-8 ON_EMULATED_MACHINE=1
chroot /new bash /run/result/command </new/dev/null 2>&1 | cat
sync && poweroff -f
END
chmod +x "$work/first/init"
(cd "$work/first" && find . | cpio --quiet --create --format=newc) >"$work/initrd"

share() { shares+=(-fsdev "local,id=$1,path=$2,security_model=none,multidevs=remap$3" -device "virtio-9p-device,fsdev=$1,mount_tag=$1"); }
share root "$root" ,readonly=on
share checkout "$checkout" ,readonly=on
share result "$work/result" ""
# Most of these save time. So does having one core, since QEMU makes each wait for the others to flush their TLBs.
settings=(console=ttyAMA0 loglevel=0 panic=-1 norandmaps mitigations=off cryptomgr.notests init_on_alloc=0
  transparent_hugepage=never apparmor=0 sysctl.kernel.kptr_restrict=2)
"$qemu"/lib/*/ld-linux* --library-path "$(printf '%s:' "$qemu"/{,usr/}lib/*-gnu{,/pulseaudio})" "$qemu/usr/bin/qemu-system-aarch64" \
  -machine virt -cpu neoverse-n1 -smp 1 -m 6G -nodefaults -display none -serial stdio -no-reboot \
  -kernel "$root"/boot/vmlinuz-* -initrd "$work/initrd" "${shares[@]}" \
  -append "${settings[*]}" </dev/null
exit "$(cat "$work/result/status")"
