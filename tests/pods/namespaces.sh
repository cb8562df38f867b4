# The first process of the node's namespaces. It prepares them, and lives until its input is closed.
# When it exits, the kernel ends every other process in them, and drops the mounts and the network.
set -eu
folder=$1 address=$2
test $$ = 1

# unshare has cut these mounts off from the machine's. The kubelet needs them shared among themselves.
mount --make-rshared /
for path in /run /var/lib /var/log; do
    mkdir -p "$folder$path"
    mount --bind "$folder$path" $path
done

# The kubelet sets these for the whole kernel. It gets copies to write to.
for setting in /proc/sys/vm/{overcommit_memory,panic_on_oom} /proc/sys/kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}; do
    copy=$(mktemp --tmpdir="$folder/run")
    cat $setting > "$copy"
    mount --bind "$copy" $setting
done

# The machine's /sys lists the machine's network devices.
mount --types sysfs none /sys
hierarchies=$(cut --delimiter=: --fields=2 /proc/self/cgroup | grep --invert-match ^name= || true)
if [ -z "$hierarchies" ]; then
    mount --types cgroup2 none /sys/fs/cgroup
else
    mount --types tmpfs none /sys/fs/cgroup
    for controllers in $hierarchies; do
        mount --mkdir --types cgroup --options "$controllers" none "/sys/fs/cgroup/$controllers"
    done
fi

# A packet for a Service needs a route before kube-proxy's rules see it. This bridge has no port, so it leads nowhere.
hostname node
ip -batch - <<END
link set lo up
link add nowhere up type bridge
address add $address/32 dev nowhere
route add default dev nowhere
END

echo prepared
read -r || true
