//! Hosts in network namespaces of their own, which are killed, stopped, cut off and restarted.

use std::process::{Command, Stdio};

use rustix::process::Signal;

use crate::command::{Home, count};
use crate::process::{Process, home_with_key, traced};
use crate::rows::{take, write_rows};

/// A network namespace, which lasts as long as the process that holds it.
struct Host(Process);

impl Host {
    fn new() -> Self {
        let mut command = Command::new("unshare");
        command.args(["--net", "sh", "-c", "echo made >&2; exec cat"]);
        command.stdin(Stdio::piped()).stderr(Stdio::piped());
        let mut holder = Process::start(command);
        holder.hear(&["made"]);
        Self(holder)
    }

    /// `command`, to be run on this host.
    fn inside(&self, command: &Command) -> Command {
        let mut inside = Command::new("nsenter");
        inside.args(["--net", "--target", &self.0.id().to_string()]);
        inside.arg(command.get_program()).args(command.get_args());
        inside.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        inside.current_dir(command.get_current_dir().unwrap_or("/".as_ref()));
        inside.stdout(Stdio::piped()).stderr(Stdio::piped());
        inside
    }

    fn ip(&self, arguments: &str) {
        let ran = self.inside(Command::new("ip").args(arguments.split(' '))).output().unwrap();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    }
}

/// A client's host, with a cable to each of three workers' hosts.
struct Network {
    home: Home,
    client: Host,
    hosts: [Host; 3],
}

const DEVICES: &str = "--key key --devices tcp://10.0.0.2,tcp://10.0.1.2,tcp://10.0.2.2";

impl Network {
    fn new() -> Self {
        let client = Host::new();
        let hosts = [0, 1, 2].map(|n| {
            let host = Host::new();
            client.ip(&format!("link add to{n} type veth peer name eth0 netns {}", host.0.id()));
            for (end, name, last) in [(&client, format!("to{n}"), 1), (&host, "eth0".into(), 2)] {
                end.ip(&format!("address add 10.0.{n}.{last}/24 dev {name}"));
                end.ip(&format!("link set {name} up"));
            }
            host
        });
        Self { home: home_with_key(), client, hosts }
    }

    fn worker(&self, n: usize) -> Process {
        let serve = self.home.command("serve --key key --listen 0.0.0.0 --devices cpu@1");
        let mut worker = Process::start(self.hosts[n].inside(&serve));
        worker.entry();
        worker
    }

    fn client(&self, job: &str) -> Process {
        Process::start(self.client.inside(&traced(self.home.command(&format!("{job} {DEVICES}")))))
    }

    /// Has a worker's packets vanish without a word, or arrive again.
    fn partition(&self, n: usize, cut: bool) {
        self.hosts[n]
            .ip(&format!("route {} blackhole 10.0.{n}.1", if cut { "add" } else { "del" }));
    }
}

fn name(n: usize) -> String {
    format!("tcp://10.0.{n}.2/cpu@1")
}

/// Kills, stops and cuts off one worker each while all hold chunks, and waits for the client to notice.
fn harm(network: &Network, workers: &[Process; 3], client: &mut Process) {
    // A device gets its third chunk when its first is done.
    let mut chunks = [0; 3];
    while chunks.iter().any(|&count| count < 3) {
        let line = client.hear(&["chunk"]);
        (0..3).for_each(|n| chunks[n] += usize::from(line.contains(&name(n))));
    }
    workers[0].signal(Signal::KILL);
    workers[1].signal(Signal::STOP);
    network.partition(2, true);
    while !(0..3).all(|n| client.said.contains(&format!("{}: ", name(n)))) {
        client.hear(&["gpupool: "]);
    }
}

fn heal(network: &Network, workers: &mut [Process; 3]) {
    workers[1].signal(Signal::CONT);
    network.partition(2, false);
    workers[0] = network.worker(0);
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn an_encoding_gives_the_local_file_whatever_befalls_its_hosts() {
    let network = Network::new();
    write_rows(&network.home, 8192, 12);
    let encode = "encode rows.npy --qubits 12 --encoding zz-feature-map --reps 8 --json -o";
    network.home.run(&format!("{encode} local.npy")).json(0);

    let mut workers = [0, 1, 2].map(|n| network.worker(n));
    for client_dies in [false, true] {
        let job = format!("{encode} far.npy");
        let mut client = network.client(&job);
        harm(&network, &workers, &mut client);
        if client_dies {
            client.signal(Signal::KILL);
        }
        heal(&network, &mut workers);
        if client_dies {
            client.finish();
            client = network.client(&job);
        }
        let outcome = client.finish().json(0);
        assert_eq!(count(&outcome["run"]["resumed_units"]) > 0, client_dies);
        assert!(
            take(&network.home, "far.npy")
                == std::fs::read(network.home.path("local.npy")).unwrap()
        );
    }
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_search_gives_the_local_result_whatever_befalls_its_hosts() {
    let network = Network::new();
    // As many keys as this machine tries in ten seconds, so that the job outlasts its troubles.
    let search = "search labs --length 60 --top 50 --json";
    let trial = network.home.run(&format!("{search} --devices cpu@2 --time-limit 1s")).json(4);
    let search = format!("{search} --range 0..{}", 10 * count(&trial["run"]["units"]));

    let mut workers = [0, 1, 2].map(|n| network.worker(n));
    let mut client = network.client(&search);
    harm(&network, &workers, &mut client);
    heal(&network, &mut workers);
    while !(0..3).all(|n| client.said.contains(&format!("{} is back", name(n)))) {
        client.hear(&["is back"]);
    }
    assert!(client.is_running());
    drop(client);

    let outcome = network.client(&search).finish().json(0);
    assert!(count(&outcome["run"]["resumed_units"]) > 0);
    assert_eq!(outcome["result"], network.home.run(&search).json(0)["result"]);
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_worker_is_closed_to_other_hosts_until_told_otherwise() {
    let network = Network::new();
    network.hosts[0].ip("link set lo up");
    let mut worker =
        Process::start(network.hosts[0].inside(&network.home.command("serve --key key")));
    assert_eq!(worker.entry(), "tcp://127.0.0.1:8320");
    let devices = network.home.command("devices --key key --devices tcp://10.0.0.2");
    Process::start(network.client.inside(&devices)).finish().fails(3, "nothing listens there");
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn a_worker_drops_the_job_of_a_client_that_is_cut_off() {
    let network = Network::new();
    let mut serve = network.home.command("serve --key key --listen 0.0.0.0 --devices cpu@1");
    let mut worker =
        Process::start(network.hosts[0].inside(serve.env("RUST_LOG", "gpupool_mesh=info")));
    worker.entry();
    let search = network.home.command("search labs --length 60 --key key --devices tcp://10.0.0.2");
    let mut client = Process::start(network.client.inside(&traced(search)));
    client.hear(&["chunk"]);
    network.partition(0, true);
    worker.hear(&["closed", "session=1"]);
    client.finish().fails(3, "no device has come back");
}
