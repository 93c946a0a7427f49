//! Network namespaces and the cables between them. Each starts with only loopback and is wired only
//! to others of its test, so no packet has a way out. One vanishes with its last user.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::panic::resume_unwind;
use std::process::{self, Command, Stdio};
use std::{env, thread};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

pub struct Namespace(File);

impl Namespace {
    pub fn new() -> Self {
        let mut founder = Command::new("unshare")
            .args(["--net", "sh", "-c", "echo; cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("unshare is installed");
        let is_inside = founder.stdout.as_mut().unwrap().read_exact(&mut [0]);
        let file = File::open(format!("/proc/{}/ns/net", founder.id()));
        founder.wait().unwrap();
        is_inside.expect("making a network namespace takes the privileges that tests/run gets");
        let namespace = Self(file.unwrap());
        namespace.ip("link set lo up");
        // These are inherited from the machine, and a frontend address has no route back.
        namespace.set("conf/all/rp_filter", "0");
        namespace.set("conf/default/rp_filter", "0");
        namespace
    }

    /// The sockets, threads and programs that `work` makes are in this namespace, and stay there.
    pub fn within<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let enter_and_work = || {
            move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            work()
        };
        thread::scope(|scope| scope.spawn(enter_and_work).join())
            .unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Plugs `host` in at `device`, with this namespace as its gateway.
    pub fn connect(&self, device: &str, gateway: &str, host: &Self, address: &str) {
        let far_end = format!("/proc/{}/fd/{}", process::id(), host.0.as_raw_fd());
        self.set("ip_forward", "1");
        self.ip(&format!(
            "link add {device} up type veth peer name eth0 netns {far_end}
             address add {gateway} peer {address} dev {device}"
        ));
        host.ip(&format!(
            "link set eth0 up
             address add {address} peer {gateway} dev eth0
             route add default via {gateway}"
        ));
    }

    /// A command of `ip` on each line.
    pub fn ip(&self, commands: &str) -> String {
        self.run("ip", &["-batch", "-"], commands)
    }

    /// All of the script takes effect at one instant.
    pub fn nft(&self, script: &str) -> String {
        self.run("nft", &["--file", "-"], script)
    }

    fn set(&self, setting: &str, value: &str) {
        self.within(|| fs::write(format!("/proc/sys/net/ipv4/{setting}"), value).unwrap());
    }

    fn run(&self, program: &str, arguments: &[&str], input: &str) -> String {
        let mut command = Command::new(program);
        command.args(arguments).env("PATH", system_path());
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = (self.within(|| command.spawn()))
            .unwrap_or_else(|e| panic!("cannot start {program}, which tests/run installs: {e}"));
        writeln!(child.stdin.as_mut().unwrap(), "{input}").unwrap();
        let output = child.wait_with_output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{program}: {complaint}\n{input}");
        String::from_utf8_lossy(&output.stdout).into()
    }
}

/// Debian keeps `ip`, `nft` and `iptables` out of an ordinary user's PATH.
pub fn system_path() -> String {
    env::var("PATH").unwrap_or_default() + ":/usr/sbin:/sbin"
}
