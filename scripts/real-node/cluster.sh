# shellcheck shell=bash
# A cluster of one real node: a control plane in this network namespace, and the qemu guest `gpu-001`
# at 192.0.2.2. The functions work in the current folder, and need `checkout` and `base`, the guest's root.

# wait_for SECONDS COMMAND...
wait_for() {
  local end=$((SECONDS + $1))
  until "${@:2}" &>waited.log; do
    if ((SECONDS > end)); then
      echo "after $1 seconds, this still fails: ${*:2}" >&2
      cat waited.log >&2
      return 1
    fi
    sleep 2
  done
}

guest() {
  ssh -F none -i ssh.key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=error \
    -o ConnectTimeout=10 root@192.0.2.2 "$@"
}

start_network() {
  ip link set lo up
  ip tuntap add tap0 mode tap
  ip address add 192.0.2.1/24 dev tap0
  ip link set tap0 up
  # The API server reaches the webhooks' Service through the guest.
  for range in 10.96.0.0/24 10.244.0.0/24; do ip route add $range via 192.0.2.2; done
}

make_disk() {
  cp -a "${base:?}" root
  cp -r "${checkout:?}/scripts/real-node/guest/." root
  "$checkout/scripts/stand-in-host.sh" stand-in none <"$checkout/testdata/small-pool/gpu-02/nvidia-smi.xml"
  cp -r stand-in/{etc,gpus,usr} root
  cc -shared -fPIC -O -o root/usr/lib/x86_64-linux-gnu/libcuda.so.1 "$checkout/testdata/libcuda.c"
  mkdir -p root/stand-in root/root/.ssh
  cp -r stand-in/proc/driver root/stand-in
  cp -L "$(command -v kubelet)" "$(command -v kube-proxy)" "$(command -v coredns)" root/usr/local/bin
  cp plane/{kubelet,services} root/etc/kubernetes
  install -D plane/ca.crt "root/$PWD/plane/ca.crt"
  echo gpu-001 >root/etc/hostname
  echo '127.0.0.1 localhost gpu-001' >root/etc/hosts
  ssh-keygen -q -t ed25519 -N '' -f ssh.key
  cp ssh.key.pub root/root/.ssh/authorized_keys
  for unit in node-setup kubelet kube-proxy coredns device-plugin; do ln -s ../$unit.service root/etc/systemd/system/multi-user.target.wants; done
  mke2fs -q -t ext4 -d root disk.img 8G
  rm -rf root
}

start_cluster() {
  start_network
  "$checkout/scripts/control-plane.sh" . 2379 2380 6443 node >plane.log &
  wait_for 90 grep 'is up' plane.log
  make_disk
  mkdir tpm
  setpriv --pdeathsig KILL swtpm socket --tpm2 --tpmstate dir=tpm --ctrl type=unixio,path=tpm/socket &
  wait_for 10 test -e tpm/socket
  setpriv --pdeathsig KILL qemu-system-x86_64 -accel tcg,thread=multi -cpu Nehalem -smp 2 -m 4096 -nodefaults -display none \
    -kernel "$base"/boot/vmlinuz-* -initrd "$base"/boot/initrd.img-* -serial file:console.log \
    -append 'root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off apparmor=0' \
    -drive file=disk.img,format=raw,if=virtio,cache=unsafe -device virtio-rng-pci \
    -netdev tap,id=network,ifname=tap0,script=no,downscript=no -device virtio-net-pci,netdev=network,romfile= \
    -chardev socket,id=tpm,path=tpm/socket -tpmdev emulator,id=tpm,chardev=tpm -device tpm-tis,tpmdev=tpm &
  wait_for 300 guest ctr version
}

# import_image NAME TAG USER ENTRYPOINT...: imports the folder images/NAME, and prints its reference by digest.
import_image() {
  local name=registry.example.com/$1 digest
  digest=$("$checkout/scripts/real-node/image.py" "images/$1" image.tar "$name:$2" "${@:3}")
  guest ctr -n k8s.io images import --digests --base-name "$name" - <image.tar >&2
  echo "$name@$digest"
}

# For the pause container, and for tenants.
import_busybox() {
  install -D "$base/bin/busybox" images/busybox/bin/sleep
  import_image busybox 1 0 /bin/sleep inf
}

# The same files as deploy/Containerfile's image has, without its base image.
import_poolproof() {
  local program chroot library
  program=$(command -v poolproof) chroot=$(command -v chroot)
  install -D "$program" images/poolproof/usr/local/bin/poolproof
  cc -O2 -o images/poolproof/usr/local/bin/poolproof-scrub "$checkout/deploy/scrubber/scrub.c" -ldl
  install -D "$chroot" images/poolproof/usr/sbin/chroot
  for library in $(ldd "$program" "$chroot" | grep -o '/[^ ]*\.so[^ ]*'); do install -D "$library" "images/poolproof$library"; done
  install -d -m 1777 images/poolproof/tmp
  import_image poolproof "$(poolproof --version | cut -d' ' -f2)" 65532 /usr/local/bin/poolproof
}
