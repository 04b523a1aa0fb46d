#!/bin/bash
# hosts.sh COUNT MEGABITS COMMAND...
# Makes COUNT hosts, each a network namespace with one link to a bridge, and runs a command whose
# Open MPI then puts one process on each. All this happens in new namespaces, so no host has a
# route to anything else, and all vanish with the command.
set -euo pipefail
PATH=$PATH:/usr/sbin
network=10.77.0

# Open MPI calls this script in place of ssh.
if [[ $1 == "$network".* ]]; then
    host=$1
    shift
    exec nsenter --net="/run/netns/$host" unshare --uts sh -c "hostname host${host##*.}; $*"
fi

if [[ $1 != --unshared ]]; then
    exec unshare --map-root-user --net --mount "$0" --unshared "$@"
fi
count=$2 megabits=$3
shift 3
mount -t tmpfs none /run
ip link set lo up
ip link add switch up type bridge
ip address add $network.254/24 dev switch
for ((i = 1; i <= count; i++)); do
    host=$network.$i
    ip netns add "$host"
    ip link add "port$i" master switch up type veth peer name wire netns "$host"
    inside=(nsenter --net="/run/netns/$host")
    "${inside[@]}" ip -batch - <<<"link set lo up
        address add $host/24 dev wire
        link set wire up"
    if ((megabits)); then
        limit=(root tbf rate "${megabits}mbit" burst $((megabits * 500)) latency 200ms) # 4 ms
        "${inside[@]}" tc qdisc add dev wire "${limit[@]}"
        tc qdisc add dev "port$i" "${limit[@]}"
    fi
    echo "$host slots=1" >>/run/hosts
done

export OMPI_MCA_orte_default_hostfile=/run/hosts OMPI_MCA_btl=self,tcp
export OMPI_MCA_plm=rsh OMPI_MCA_plm_rsh_agent=$0 OMPI_MCA_plm_rsh_no_tree_spawn=1
export OMPI_MCA_oob_tcp_if_include=$network.0/24 OMPI_MCA_btl_tcp_if_include=$network.0/24
export OMPI_MCA_rtc=^hwloc # whose shared topology the daemons of one kernel would contend for
exec "$@"
