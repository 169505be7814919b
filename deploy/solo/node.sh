#!/usr/bin/env bash
# Reads one node's state, as root.
#   node.sh layout               its mounts and disks, and the QoS of its RoCE ports
#   node.sh counters [SECONDS]   its ports' counters every 5 min, for a little over 2 h of all-reduce
#   node.sh watch                its counters and traffic once, for production: run it every minute
set -euo pipefail
here=$(dirname "$(realpath "$0")")
# shellcheck source=deploy/solo/common.sh
source "$here/common.sh"

rdma=${SYSFS_ROOT:-}/sys/class/infiniband
shopt -s nullglob

roce_ports() {
  local port
  for port in "$rdma"/*/device/net/*; do
    if grep -qs Ethernet "${port%/device/*}"/ports/*/link_layer; then
      basename "$port"
    fi
  done
}

# each_roce_port COMMAND...: runs it with each port as its last argument.
each_roce_port() {
  local port
  for port in $(roce_ports); do
    echo "# port: $port"
    "$@" "$port"
  done
}

counters() {
  mark
  # Some of these files cannot be read on some cards, and that is no error.
  grep -Hs . "$rdma"/*/ports/*/{counters,hw_counters}/* /dev/null || true
  each_roce_port ethtool -S | grep -E '^# port|_phy:|discard|pause|out_of_buffer' || true
}

rdma_metrics() {
  awk -F'[/:]' '/infiniband/ { port = $(NF-5) "/" $(NF-3); name = $(NF-1) }
    !/infiniband/ { next }
    name == "port_xmit_packets" { total["packets", port] += $NF }
    name ~ /^(packet_seq_err|implied_nak_seq_err|local_ack_timeout_err|roce_adp_retrans)$/ { total["retransmits", port] += $NF }
    name ~ /^(np_cnp_sent|port_xmit_wait)$/ { total["congestion", port] += $NF }
    END { for (key in total) { split(key, part, SUBSEP); printf "poolproof_%s_total{port=\"%s\"} %.0f\n", part[1], part[2], total[key] } }' | sort
}

# traffic: turns the counters of traffic.nft into a row of rates each, and prints them as metrics.
traffic() {
  local state=$OUT/$NODE/watch/traffic.state now flow bytes was when file
  now=$(date +%s)
  touch "$state"
  nft list counters table inet poolproof |
    awk -v now="$now" '$1 == "counter" { flow = $2 } $3 == "bytes" { print flow, $4, now }' >"$state.new"
  while read -r flow bytes _; do
    echo "poolproof_traffic_bytes_total{flow=\"$flow\"} $bytes"
    read -r _ was when < <(grep "^$flow " "$state") || continue
    # After a reset, all that the counter shows is new.
    ((bytes >= was)) || was=0
    [[ $flow == foreign ]] && file=foreign || file=management
    file=$OUT/$NODE/watch/$file.$(date -u +%F).csv
    [[ -s $file ]] || echo 'time,node,flow,traffic (B/s)' >"$file"
    when=$((now > when ? now - when : 1))
    echo "$now,$NODE,$flow,$(((bytes - was + when - 1) / when))" >>"$file"
  done <"$state.new"
  mv "$state.new" "$state"
}

case ${1:-} in
  layout)
    { mark; findmnt -J -o TARGET,SOURCE,FSTYPE; lsblk -J -o NAME,TYPE,TRAN,MODEL; } >"$OUT/$NODE/storage.txt"
    if [[ $(roce_ports) ]]; then
      { mark; each_roce_port mlnx_qos -i; } >"$OUT/$NODE/qos.txt"
    fi
    ;;
  counters)
    every "${PAUSE:-300}" "${2:-8100}" counters >"$OUT/$NODE/counters.txt"
    ;;
  watch)
    mkdir -p "$OUT/$NODE/watch"
    { counters | tee -a "$OUT/$NODE/watch/counters.$(date -u +%F).txt" | rdma_metrics; traffic; } | publish node
    ;;
  *)
    sed -n '2,/^set/s/^# \{0,1\}//p' "$0" >&2
    exit 2
    ;;
esac
